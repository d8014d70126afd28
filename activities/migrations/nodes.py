"""The activities of an evacuation: the cordon, the node's guests, and the limits on moves."""

from temporalio.client import WorkflowFailureError
from temporalio.service import RPCError

from activities.common.context import ActivityContext
from activities.common.implementation import implements
from activities.migrations.migrate import backends
from wherry.contracts import migrations as contracts
from wherry.contracts.base import Owned
from wherry.contracts.migrations import (
    AwaitRunInput,
    AwaitRunResult,
    EarlierEvacuation,
    EvacuationLimits,
    MigrationResult,
    MigrationSlotInput,
    NodeInput,
    NodeVms,
    lock_id_of,
)
from wherry.errors import Permanent
from wherry.kube.locks import Lock
from wherry.resources.external import NODE
from wherry.resources.migrations import is_finished
from wherry.resources.objects import Object, annotations, dig
from wherry.temporal.status import is_open
from wherry.util.waiting import Waiting

# Written together with the cordon, so a cordon without it is somebody else's.
_CORDONED_BY = "wherry.dev/cordoned-by"


@implements(contracts.RECOVER_EVACUATION)
async def recover(ctx: ActivityContext, given: Owned) -> EarlierEvacuation:
    if given.owner is None:
        return EarlierEvacuation()
    obj = await ctx.kube.resolve(given.owner)
    return EarlierEvacuation(
        finished=obj is None or is_finished(obj),
        node=dig(obj, "status", "nodeName"),
        vms=dig(obj, "status", "vms", default=[]),
    )


@implements(contracts.CORDON_NODE)
async def cordon(ctx: ActivityContext, order: NodeInput) -> None:
    await ctx.require_unfinished()
    if others := await _claim(ctx, order).acquire(ctx.lock_owner):
        raise Permanent("NodeBusy", f"{order.node} is already being evacuated by {others[0]}")

    def edit(node: Object) -> None:
        if not dig(node, "spec", "unschedulable"):
            node["spec"]["unschedulable"] = True
            mark = {_CORDONED_BY: lock_id_of(order.owner, ctx.lock_owner.workflow_id)}
            node["metadata"]["annotations"] = annotations(node) | mark

    if not await ctx.kube.change(NODE, None, order.node, edit):
        raise Permanent("NodeNotFound", f"there is no node {order.node}")


@implements(contracts.RELEASE_NODE)
async def release(ctx: ActivityContext, order: NodeInput) -> None:
    def edit(node: Object) -> None:
        if annotations(node).get(_CORDONED_BY) == lock_id_of(
            order.owner, ctx.lock_owner.workflow_id
        ):
            del node["metadata"]["annotations"][_CORDONED_BY]
            if order.uncordon:
                node["spec"].pop("unschedulable", None)

    await ctx.kube.change(NODE, None, order.node, edit)
    await _claim(ctx, order).release(ctx.lock_owner)


@implements(contracts.LIST_RESIDENTS)
async def vms_on_node(ctx: ActivityContext, order: NodeInput) -> NodeVms:
    await ctx.require_unfinished()
    installed = await backends(ctx).installed()
    return NodeVms(
        guests=[guest for each in installed for guest in await each.vms_on_node(order.node)]
    )


@implements(contracts.AWAIT_RUN)
async def await_run(ctx: ActivityContext, given: AwaitRunInput) -> AwaitRunResult:
    async def closed() -> Waiting | None:
        is_running = await is_open(ctx.env.temporal, given.workflow_id)
        return Waiting(given.workflow_id) if is_running else None

    await ctx.wait_until(closed, seconds=None)
    run = ctx.env.temporal.get_workflow_handle(given.workflow_id, result_type=MigrationResult)
    try:
        return AwaitRunResult(result=await run.result())
    except (WorkflowFailureError, RPCError):
        return AwaitRunResult()


@implements(contracts.TAKE_MIGRATION_TURN)
async def take_turn(ctx: ActivityContext, turn: MigrationSlotInput) -> None:
    places = _places(ctx, turn.evacuation)

    async def check() -> Waiting | None:
        for lock, limit in places:
            if others := await lock.acquire(ctx.lock_owner, limit):
                return Waiting(f"one of {len(others)} other moves to end")
        return None

    # No deadline of its own: each of the moves ahead has one.
    await ctx.wait_until(check, seconds=None, on=[lock.changes for lock, _ in places])


@implements(contracts.END_MIGRATION_TURN)
async def end_turn(ctx: ActivityContext, turn: MigrationSlotInput) -> None:
    for lock, _ in _places(ctx, turn.evacuation):
        await lock.release(ctx.lock_owner)


def _claim(ctx: ActivityContext, order: NodeInput) -> Lock:
    return ctx.lock(f"evacuation of {order.node}")


def _places(ctx: ActivityContext, evacuation: EvacuationLimits) -> list[tuple[Lock, int]]:
    """Always taken in this order, so that no two moves wait for each other."""
    return [
        (ctx.lock(f"moves off {evacuation.node}"), evacuation.max_parallel_per_node),
        (ctx.lock("moves of all evacuations"), evacuation.max_parallel),
    ]

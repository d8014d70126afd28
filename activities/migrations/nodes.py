"""The steps of an evacuation: the cordon, the node's guests, and the limits on moves."""

from temporalio.client import WorkflowFailureError
from temporalio.service import RPCError

from activities.common.context import Attempt, Waiting
from activities.common.implementation import implements
from activities.migrations.migrate import backends
from wherry.contracts import migrations as steps
from wherry.contracts.base import Owned
from wherry.contracts.migrations import (
    Departure,
    EarlierEvacuation,
    MigrationResult,
    NodeOrder,
    OtherOutcome,
    OtherRun,
    Residents,
    Turn,
    ticket_of,
)
from wherry.errors import Permanent
from wherry.kube.locks import Lock
from wherry.resources.external import NODE
from wherry.resources.migrations import is_over
from wherry.resources.objects import Object, annotations, dig
from wherry.temporal.status import is_open

# Written together with the cordon, so a cordon without it is somebody else's.
_CORDONED_BY = "wherry.dev/cordoned-by"


@implements(steps.RECOVER_EVACUATION)
async def recover(at: Attempt, given: Owned) -> EarlierEvacuation:
    if given.owner is None:
        return EarlierEvacuation()
    obj = await at.kube.resolve(given.owner)
    return EarlierEvacuation(
        finished=obj is None or is_over(obj),
        node=dig(obj, "status", "nodeName"),
        vms=dig(obj, "status", "vms", default=[]),
    )


@implements(steps.CORDON_NODE)
async def cordon(at: Attempt, order: NodeOrder) -> None:
    await at.require_unfinished()
    if others := await _claim(at, order).acquire(at.holder):
        raise Permanent("NodeBusy", f"{order.node} is already being evacuated by {others[0]}")

    def edit(node: Object) -> None:
        if not dig(node, "spec", "unschedulable"):
            node["spec"]["unschedulable"] = True
            mark = {_CORDONED_BY: ticket_of(order.owner, at.holder.workflow_id)}
            node["metadata"]["annotations"] = annotations(node) | mark

    if not await at.kube.change(NODE, None, order.node, edit):
        raise Permanent("NodeNotFound", f"there is no node {order.node}")


@implements(steps.RELEASE_NODE)
async def release(at: Attempt, order: NodeOrder) -> None:
    def edit(node: Object) -> None:
        if annotations(node).get(_CORDONED_BY) == ticket_of(order.owner, at.holder.workflow_id):
            del node["metadata"]["annotations"][_CORDONED_BY]
            if order.uncordon:
                node["spec"].pop("unschedulable", None)

    await at.kube.change(NODE, None, order.node, edit)
    await _claim(at, order).release(at.holder)


@implements(steps.LIST_RESIDENTS)
async def residents(at: Attempt, order: NodeOrder) -> Residents:
    await at.require_unfinished()
    installed = await backends(at).installed()
    return Residents(guests=[one for each in installed for one in await each.residents(order.node)])


@implements(steps.AWAIT_RUN)
async def await_run(at: Attempt, given: OtherRun) -> OtherOutcome:
    async def closed() -> Waiting | None:
        is_running = await is_open(at.env.temporal, given.workflow_id)
        return Waiting(given.workflow_id) if is_running else None

    await at.until(closed, seconds=None)
    run = at.env.temporal.get_workflow_handle(given.workflow_id, result_type=MigrationResult)
    try:
        return OtherOutcome(result=await run.result())
    except (WorkflowFailureError, RPCError):
        return OtherOutcome()


@implements(steps.TAKE_TURN)
async def take_turn(at: Attempt, turn: Turn) -> None:
    places = _places(at, turn.departure)

    async def check() -> Waiting | None:
        for lock, limit in places:
            if others := await lock.acquire(at.holder, limit):
                return Waiting(f"one of {len(others)} other moves to end")
        return None

    # No deadline of its own: each of the moves ahead has one.
    await at.until(check, seconds=None, on=[lock.changes for lock, _ in places])


@implements(steps.END_TURN)
async def end_turn(at: Attempt, turn: Turn) -> None:
    for lock, _ in _places(at, turn.departure):
        await lock.release(at.holder)


def _claim(at: Attempt, order: NodeOrder) -> Lock:
    return at.lock(f"evacuation of {order.node}")


def _places(at: Attempt, departure: Departure) -> list[tuple[Lock, int]]:
    """Always taken in this order, so that no two moves wait for each other."""
    return [
        (at.lock(f"moves off {departure.node}"), departure.max_parallel_per_node),
        (at.lock("moves of all evacuations"), departure.max_parallel),
    ]

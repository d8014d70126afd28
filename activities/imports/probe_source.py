"""Probing a source until it works."""

from activities.common.context import ActivityContext
from activities.common.implementation import implements
from wherry.contracts.base import StatusUpdate
from wherry.contracts.sources import PROBE_UNTIL_READY, ProbeRequest, SourceAddress
from wherry.errors import WherryError
from wherry.imports.probe import Prober
from wherry.imports.source import SourceContext, credentials_of
from wherry.kube.status import write_status
from wherry.kube.wakeups import WatchTarget
from wherry.resources.conditions import condition, find_condition
from wherry.resources.kind import ObjectRef
from wherry.resources.objects import Object, is_deleting
from wherry.resources.registry import source_kind_named
from wherry.util.waiting import Waiting
from wherry.vendors.registry import open_source

_LONGEST_PAUSE = 60


@implements(PROBE_UNTIL_READY)
async def probe_until_ready(ctx: ActivityContext, request: ProbeRequest) -> None:
    prober = Prober(open_source, first_pause=1, longest_pause=_LONGEST_PAUSE)

    async def check() -> Waiting | None:
        obj = await ctx.kube.resolve(request.owner)
        if obj is None or is_deleting(obj):
            return None
        address = SourceAddress.of(obj)
        try:
            credentials = await credentials_of(ctx.kube, ctx.settings, address)
            problem = await prober.problem_with(SourceContext(address, credentials, ctx.settings))
        except WherryError as error:
            problem = error
        await _report(ctx, obj, problem, ctx.lock_owner.workflow_id)
        return Waiting(f"a fix: {problem.message}") if problem else None

    # Polls as well: watching Secrets would need the right to list them all.
    await ctx.wait_until(
        check,
        seconds=None,
        on=WatchTarget.owner(request.owner),
        poll=ctx.settings.poll_seconds,
        quiet=True,
    )


async def mark_if_broken(ctx: ActivityContext, context: SourceContext) -> None:
    """For an activity that a ready source has failed. The fault may lie with that one request."""
    address = context.address
    try:
        async with open_source(context) as source:
            await source.probe()
    except WherryError as problem:
        kind = source_kind_named(address.kind)
        if obj := await ctx.kube.get(kind, address.namespace, address.name):
            # The starter then has it probed again.
            await _report(ctx, obj, problem)


async def _report(
    ctx: ActivityContext, obj: Object, problem: WherryError | None, probe_id: str | None = None
) -> None:
    reason, message = (problem.reason, problem.message) if problem else ("Probed", "ready")
    update = StatusUpdate(
        owner=ObjectRef.of(obj),
        state="Stalled" if problem else "Ready",
        reason=reason,
        message=message,
        generation=obj["metadata"]["generation"],
        fields={
            "status": "clusterNotReady" if problem else "clusterReady",
            "conditions": [
                condition("ClusterReady", not problem, reason, message),
                condition("ClusterError", bool(problem), reason, message),
            ],
        },
    )
    if find_condition(obj, "Ready").get("message") != message:
        update = update.model_copy(update={"event": "Warning" if problem else "Normal"})
    await write_status(ctx.kube, update, probe_id)

"""Where an import waits for people: at the gate, and with its new VM held."""

from datetime import UTC, datetime

from activities.common.context import ActivityContext
from activities.common.implementation import implements
from activities.imports.common import journal_of
from wherry.contracts import imports as contracts
from wherry.contracts.imports import HoldInput, ImportInput, ResolvedImport
from wherry.errors import Permanent
from wherry.kube.wakeups import WatchTarget
from wherry.resources.gates import UNPAUSING, WINDOW_CLOSED
from wherry.resources.imports import ImportControls, wants_cancel
from wherry.resources.models import parse
from wherry.util.waiting import Waiting


@implements(contracts.WAIT_AT_GATE)
async def await_gate(ctx: ActivityContext, request: ImportInput) -> bool:
    """Returns whether it may have had to wait."""
    await journal_of(ctx).update_unless_failed()
    # An activity that began late, as after a worker's outage, has in effect waited.
    waited = ctx.info.attempt > 1 or ctx.has_waited

    async def check() -> bool | Waiting:
        nonlocal waited
        waiting = await at_the_gate(ctx, request.resolved)
        waited |= waiting is not None
        return waiting or waited

    # No watch fires when a time comes.
    poll = ctx.settings.poll_seconds if request.resolved.spec.gate.not_before else None
    return await ctx.wait_until(check, seconds=None, on=WatchTarget.owner(ctx.owner), poll=poll)


async def at_the_gate(ctx: ActivityContext, resolved: ResolvedImport) -> Waiting | None:
    """What keeps the source from being shut down now. Raises once the window has ended."""
    return gate_awaits(await live_controls(ctx, resolved), resolved)


def gate_awaits(controls: ImportControls | Waiting, resolved: ResolvedImport) -> Waiting | None:
    now = datetime.now(UTC)
    if isinstance(controls, Waiting):
        return controls
    if ended := controls.gate.ended(now):
        raise Permanent(WINDOW_CLOSED, f"{ended}; move gate.notAfter to import {resolved.vm.name}")
    awaited = UNPAUSING if controls.paused else controls.gate.awaits(now)
    return Waiting(awaited) if awaited else None


@implements(contracts.WAIT_FOR_RELEASE)
async def await_release(ctx: ActivityContext, request: HoldInput) -> bool:
    """Returns whether a later hold is still to come."""

    async def check() -> bool | Waiting:
        controls = await live_controls(ctx, request.resolved)
        if isinstance(controls, Waiting):
            return controls
        if controls.holds(request.point):
            return Waiting(f"the hold on {request.resolved.target} to be lifted")
        return controls.hold is not None

    await journal_of(ctx).update_unless_failed()
    seconds = request.resolved.spec.timeouts.hold_seconds
    return await ctx.wait_until(check, seconds=seconds, on=WatchTarget.owner(ctx.owner))


async def live_controls(ctx: ActivityContext, resolved: ResolvedImport) -> ImportControls | Waiting:
    """The fields that stay live after preflight. When in doubt, nothing goes ahead."""
    if ctx.owner is None:
        return resolved.spec
    obj = await ctx.kube.resolve(ctx.owner)
    if obj is None or wants_cancel(obj):
        return Waiting("the cancel to arrive")
    live = {name: obj["spec"].get(name) for name in ImportControls.model_fields}
    try:
        return parse(ImportControls, live, "spec")
    except Permanent as error:
        return Waiting(f"a fix: {error.message}")

"""Where a warm import spends its weeks: between two passes."""

import time
from datetime import UTC, datetime

from activities.common.context import ActivityContext
from activities.common.implementation import implements
from activities.imports.common import journal_of
from activities.imports.gates import gate_awaits, live_controls
from activities.imports.queue import wait_in_queue
from activities.imports.warm.common import show, standing_of
from wherry.contracts import warm as contracts
from wherry.contracts.imports import ResolvedImport
from wherry.contracts.warm import NextStep, NextStepInput, SignalInput
from wherry.errors import Permanent
from wherry.imports.warm.schedule import Schedule
from wherry.kube.specs import amend_spec
from wherry.kube.wakeups import WatchTarget
from wherry.resources.imports import ImportControls
from wherry.util.waiting import Waiting

_LAG_SECONDS = 60
# A step begins at most this share of the interval late.
_LOOKS_IN_AN_INTERVAL = 30


@implements(contracts.WAIT_FOR_NEXT_STEP)
async def await_next_step(ctx: ActivityContext, request: NextStepInput) -> NextStep:
    resolved, shown_at = request.resolved, None

    async def check() -> NextStep | Waiting:
        nonlocal shown_at
        schedule = await _schedule(ctx, request)
        found = schedule.next_step()
        is_due = shown_at is None or time.monotonic() - shown_at >= _LAG_SECONDS
        if isinstance(found, Waiting) and is_due:
            shown_at = time.monotonic()
            await show(ctx, schedule.standing.status())
        return found

    # No watch fires when a time comes.
    spec, settings = resolved.spec, ctx.settings
    poll = spec.warm.interval_seconds / _LOOKS_IN_AN_INTERVAL if spec.warm else 0
    poll = min(max(poll, settings.poll_seconds), settings.resync_seconds)
    return await ctx.wait_until(check, seconds=None, on=WatchTarget.owner(ctx.owner), poll=poll)


@implements(contracts.WAIT_FOR_PASS_SLOT)
async def wait_for_pass_slot(ctx: ActivityContext, request: NextStepInput) -> bool:
    """False if another step has become due. So a first copy of days holds up no cutover."""
    due = (await _schedule(ctx, request)).next_step()
    if isinstance(due, NextStep) and due.step != "Pass":
        return False
    await wait_in_queue(ctx, request, "passes", "a slot for a pass")
    return True


@implements(contracts.RECORD_SIGNAL)
async def record_signal(ctx: ActivityContext, request: SignalInput) -> None:
    """Temporal sends old signals again to a run that is reset."""
    (await journal_of(ctx).update_unless_failed()).require_known_to(request.resolved)
    if ctx.owner:
        await amend_spec(ctx.kube, ctx.owner, request.patch)


async def _schedule(ctx: ActivityContext, request: NextStepInput) -> Schedule:
    standing, controls = await standing_of(ctx), await live_controls(ctx, request.resolved)
    standing.entry.require_known_to(request.resolved)
    return Schedule(
        standing=standing,
        gate=shut_by(controls, request.resolved),
        rehearsal=None if isinstance(controls, Waiting) else controls.rehearsal,
        setbacks=request.setbacks,
        shortest_pause=ctx.settings.resync_seconds,
        now=datetime.now(UTC),
    )


def shut_by(controls: ImportControls | Waiting, resolved: ResolvedImport) -> Waiting | None:
    """The end of a window does not end a warm import: its copy has cost too much."""
    try:
        return gate_awaits(controls, resolved)
    except Permanent as error:
        return Waiting(f"a new window: {error.message}")

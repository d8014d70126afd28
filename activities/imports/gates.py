"""Where an import waits for people: at the gate, and with its new VM held."""

from datetime import UTC, datetime

from activities.common.context import Attempt, Waiting
from activities.common.implementation import implements
from activities.imports.common import journal_of
from wherry.contracts import imports as steps
from wherry.contracts.imports import Holding, Plan, Planned
from wherry.errors import Permanent
from wherry.kube.wakeups import On
from wherry.resources.gates import WINDOW_CLOSED
from wherry.resources.imports import ImportControls
from wherry.resources.models import parse
from wherry.resources.objects import is_cancelled

# A step that began this late, as after a worker's outage, has in effect waited.
_PROMPT_SECONDS = 60


@implements(steps.AWAIT_GATE)
async def await_gate(at: Attempt, about: Planned) -> bool:
    """Returns whether it may have had to wait."""
    await journal_of(at).proceed()
    waited = at.info.attempt > 1 or at.elapsed > _PROMPT_SECONDS

    async def check() -> bool | Waiting:
        nonlocal waited
        waiting = await at_the_gate(at, about.plan)
        waited |= waiting is not None
        return waiting or waited

    # No watch fires when a time comes.
    poll = at.settings.poll_seconds if about.plan.spec.gate.not_before else None
    return await at.until(check, seconds=None, on=On.owner(at.owner), poll=poll)


async def at_the_gate(at: Attempt, plan: Plan) -> Waiting | None:
    """What keeps the source from being shut down now. Raises once the window has ended."""
    controls, now = await _controls(at, plan), datetime.now(UTC)
    if isinstance(controls, Waiting):
        return controls
    if ended := controls.gate.ended(now):
        raise Permanent(WINDOW_CLOSED, f"{ended}; move gate.notAfter to import {plan.vm.name}")
    awaited = "spec.paused to be cleared" if controls.paused else controls.gate.awaits(now)
    return Waiting(awaited) if awaited else None


@implements(steps.AWAIT_RELEASE)
async def await_release(at: Attempt, holding: Holding) -> bool:
    """Returns whether a later hold is still to come."""

    async def check() -> bool | Waiting:
        controls = await _controls(at, holding.plan)
        if isinstance(controls, Waiting):
            return controls
        if controls.holds(holding.point):
            return Waiting(f"the hold on {holding.plan.target} to be lifted")
        return controls.hold is not None

    await journal_of(at).proceed()
    seconds = holding.plan.spec.timeouts.hold_seconds
    return await at.until(check, seconds=seconds, on=On.owner(at.owner))


async def _controls(at: Attempt, plan: Plan) -> ImportControls | Waiting:
    """The fields that stay live after preflight. When in doubt, nothing goes ahead."""
    if at.owner is None:
        return plan.spec
    obj = await at.kube.resolve(at.owner)
    if obj is None or is_cancelled(obj):
        return Waiting("the cancel to arrive")
    live = {name: obj["spec"].get(name) for name in ImportControls.model_fields}
    try:
        return parse(ImportControls, live, "spec")
    except Permanent as error:
        return Waiting(f"a fix: {error.message}")

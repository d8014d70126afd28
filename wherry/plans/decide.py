"""What a plan should do next. Pure, and a function of the cluster alone: no run remembers."""

from dataclasses import replace
from itertools import islice, takewhile

from wherry.contracts.plans import PlanAction
from wherry.contracts.warm import CUTOVER_FAILED
from wherry.plans import approvals
from wherry.plans.all_or_nothing import keep_waves_whole
from wherry.plans.going_back import go_back
from wherry.plans.members import ACTIVE, BEFORE_TURN, LOST, Member, MemberState
from wherry.plans.snapshot import PlanDecision, PlanSnapshot, names_of
from wherry.resources.gates import WINDOW_CLOSED
from wherry.resources.imports import AT_GATE_REASON, DRY_RUN_REASON, ROLLING_BACK_REASON
from wherry.resources.plans import HELD_AFTER_WAVE_REASON, PlanSpec
from wherry.util.wording import counted

# Each preflight logs in at the source.
_CHECKS_AT_ONCE = 8


def decide(snapshot: PlanSnapshot) -> PlanDecision:
    if urgent := keep_waves_whole(snapshot):
        return urgent
    decision = _next(snapshot)
    under_way = snapshot.having(*ACTIVE, MemberState.RETURNING)
    if decision.state != "Reconciling" and (decision.action or under_way):
        message = f"{decision.message}; waiting for the imports that are under way"
        decision = replace(decision, state="Reconciling", message=message)
    outdated = [
        member
        for member in snapshot.having(MemberState.SYNCING, MemberState.IMPORTING)
        if snapshot.has_outdated_gate(member)
    ]
    return decision if snapshot.cancelled else decision.doing(PlanAction.STEER, outdated)


def _next(snapshot: PlanSnapshot) -> PlanDecision:
    spec = snapshot.spec
    if snapshot.cancelled and (
        (stop := _cancelled(snapshot)).action or not snapshot.waves_to_roll_back
    ):
        return stop
    if spec and snapshot.waves_to_roll_back:
        return go_back(snapshot, spec)
    if spec and (unknown := _unknown_rollbacks(snapshot, spec)):
        message = f"waveControls asks to roll back {unknown[0]}, and the plan has no such wave"
        return PlanDecision("InvalidSpec", message, "Stalled")
    if snapshot.problem:
        return PlanDecision(snapshot.problem.reason, snapshot.problem.message, "Stalled")
    assert spec is not None
    if returning := snapshot.having(MemberState.RETURNING):
        # What follows depends on how that ends.
        return PlanDecision(ROLLING_BACK_REASON, f"rolling back {names_of(returning)}")
    if snapshot.needs_selecting or not approvals.are_recorded(snapshot.roster, spec):
        return PlanDecision("Selecting", "selecting VMs", action=PlanAction.SELECT)
    unchecked, checking = (
        snapshot.having(MemberState.UNCHECKED),
        snapshot.having(MemberState.CHECKING),
    )
    if unchecked or checking:
        # In batches, so that a large plan needs few moves.
        room = _CHECKS_AT_ONCE - len(checking) if len(checking) <= _CHECKS_AT_ONCE // 2 else 0
        decision = PlanDecision("Preflight", f"checking {counted(len(snapshot.members))}")
        return decision.doing(PlanAction.CHECK, unchecked[:room])
    if spec.dry_run:
        if snapshot.having(*LOST):
            return PlanDecision("Blocked", f"{snapshot.losses}; see status.problems", "Stalled")
        return PlanDecision(
            DRY_RUN_REASON, f"all {len(snapshot.members)} VMs can be imported", "Ready"
        )
    if over := snapshot.over_budget:
        reason = "FailureBudgetExceeded" if snapshot.roster.frozen else "Blocked"
        return PlanDecision(reason, f"{over}; see status.problems, fix them and retry", "Stalled")
    if unfinished := snapshot.having(*BEFORE_TURN, *ACTIVE):
        newcomers = {one.entry.place for one in snapshot.unapproved if _may_be_passed(spec, one)}
        approved = (member for member in unfinished if member.entry.place not in newcomers)
        wave = next(approved, unfinished[0]).entry.wave
        decision = _hold_before(snapshot, spec, wave) or replace(
            _in_wave(snapshot, spec, wave), wave=wave
        )
        if decision.action or decision.state != "Reconciling" or spec.paused:
            return decision
        return decision.doing(PlanAction.SYNC, _to_sync(snapshot, wave))
    if snapshot.having(*LOST):
        return PlanDecision(
            "FinishedWithFailures", f"{snapshot.losses}; see status.problems", "Stalled"
        )
    return _succeeded(snapshot)


def _cancelled(snapshot: PlanSnapshot) -> PlanDecision:
    if snapshot.members and snapshot.having(MemberState.SUCCEEDED) == snapshot.members:
        return _succeeded(snapshot)
    going = [
        member
        for member in snapshot.having(MemberState.SYNCING, *ACTIVE - {MemberState.ROLLING_BACK})
        if member.entry.wave not in snapshot.waves_in_flight
    ]
    stopped = PlanDecision("Cancelled", "the plan is cancelled", "Stalled")
    return stopped.doing(PlanAction.ROLL_BACK, going)


def _may_be_passed(spec: PlanSpec, member: Member) -> bool:
    """A newcomer does not hold up later waves that are approved. A VM that came back does."""
    return not (member.entry.attempt or spec.needs_own_approval(member.entry.wave))


def _unknown_rollbacks(snapshot: PlanSnapshot, spec: PlanSpec) -> list[str]:
    asked = (name for name, controls in spec.wave_controls.items() if controls.rollback)
    return [name for name in asked if name not in spec.wave_named | snapshot.roster.waves]


def _hold_before(snapshot: PlanSnapshot, spec: PlanSpec, wave: str) -> PlanDecision | None:
    for earlier in takewhile(wave.__ne__, snapshot.roster.waves):
        holds = earlier in snapshot.roster.holds and not spec.has_released(earlier)
        if holds and snapshot.having(*set(MemberState) - BEFORE_TURN, wave=earlier):
            message = f"wave {earlier} has ended; wave {wave} waits until it is released"
            return PlanDecision(HELD_AFTER_WAVE_REASON, message, wave=earlier)
    return None


def _paused(snapshot: PlanSnapshot, wave: str) -> PlanDecision:
    if not (down := snapshot.down):
        return PlanDecision("Paused", "the plan is paused, and no VM is down")
    fate = "; they stay off until it is resumed" if snapshot.is_half_off(wave) else ""
    return PlanDecision("Paused", f"the plan is paused; down: {names_of(down)}{fate}")


def _to_sync(snapshot: PlanSnapshot, wave: str) -> list[Member]:
    """The next wave's too. A later one's would cost the source weeks of snapshots for nothing."""
    order = list(snapshot.roster.waves)
    later = (
        name for name in order[order.index(wave) + 1 :] if snapshot.having(*BEFORE_TURN, wave=name)
    )
    waves = [wave, *islice(later, 1)]
    ready = [one for name in waves for one in snapshot.having(MemberState.READY, wave=name)]
    return [member for member in ready if member.is_warm][:_CHECKS_AT_ONCE]


def _succeeded(snapshot: PlanSnapshot) -> PlanDecision:
    count = len(snapshot.having(MemberState.SUCCEEDED))
    message = "1 VM has moved" if count == 1 else f"{count} VMs have moved"
    return PlanDecision("Succeeded", message, "Ready")


def _in_wave(snapshot: PlanSnapshot, spec: PlanSpec, wave: str) -> PlanDecision:
    gate, waiting = spec.gate_of(wave), snapshot.having(*BEFORE_TURN, wave=wave)
    if waiting and (ended := gate.ended(snapshot.now)):
        return PlanDecision(WINDOW_CLOSED, f"{ended}; move notAfter to go on", "Stalled")
    if spec.paused:
        return _paused(snapshot, wave)
    if awaited := gate.awaits(snapshot.now):
        return PlanDecision(
            AT_GATE_REASON, f"wave {wave} is waiting for {awaited}{_copies(waiting)}"
        )
    if newcomers := [member for member in snapshot.unapproved if member.entry.wave == wave]:
        waiting = [
            member
            for member in ([] if snapshot.roster.waves[wave] else waiting)
            if approvals.covers(snapshot.roster, spec, member.entry)
        ]
        if not (waiting or any(one not in newcomers for one in snapshot.having(*ACTIVE))):
            message = f"wave {wave} is waiting for approval of {names_of(newcomers)}"
            return PlanDecision(
                AT_GATE_REASON, f"{message}, which the last approval does not cover"
            )
    failed = [member for member in snapshot.having(*ACTIVE) if member.has_failed_cutover]
    if failed and not waiting and failed == snapshot.having(*ACTIVE):
        message = f"wave {wave} is waiting for a retry of {names_of(failed)}"
        return PlanDecision(CUTOVER_FAILED, f"{message}; see status.problems")
    return _importing(snapshot, spec, wave, waiting)


def _copies(waiting: list[Member]) -> str:
    """What someone who is about to approve a warm wave wants to know."""
    if not (warm := [member for member in waiting if member.is_warm]):
        return ""
    if all(member.may_take_turn for member in warm):
        return "; its warm copies are verified"
    return "; its warm VMs are still being copied"


def _importing(
    snapshot: PlanSnapshot, spec: PlanSpec, wave: str, waiting: list[Member]
) -> PlanDecision:
    going = [
        member
        for member in snapshot.having(MemberState.IMPORTING, MemberState.ROLLING_BACK)
        if not member.has_failed_cutover
    ]
    held = snapshot.having(MemberState.COPIED, MemberState.STARTED, wave=wave)
    if held and not (waiting or going or snapshot.roster.waves[wave]):
        return PlanDecision("Held", f"wave {wave} is waiting for the release of {names_of(held)}")
    due = [member for member in waiting if member.may_take_turn]
    unverified = [member for member in waiting if not member.may_take_turn]
    # A wave cuts over together. Once part of it has gone, waiting would only keep the rest apart.
    has_begun = snapshot.having(*ACTIVE, MemberState.SUCCEEDED, wave=wave)
    if unverified and not (has_begun and (due or going)):
        message = f"wave {wave} is waiting for a verified copy of {names_of(unverified)}"
        return PlanDecision("Importing", message)
    room = max(0, spec.concurrency - sum(not member.is_warm for member in going))
    warm = [member for member in due if member.is_warm]
    cold = [member for member in due if not member.is_warm]
    return PlanDecision("Importing", f"importing wave {wave}").doing(
        PlanAction.BEGIN, warm + cold[:room]
    )

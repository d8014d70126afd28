"""Taking waves that have moved back to the source, the last wave first. Pure."""

from dataclasses import replace

from wherry.contracts.plans import PlanAction
from wherry.plans.members import ACTIVE, ROLLBACK_TRY, Member, MemberState
from wherry.plans.snapshot import PlanDecision, PlanSnapshot, names_of
from wherry.resources.imports import ROLLED_BACK_REASON, ROLLING_BACK_REASON
from wherry.resources.objects import dig
from wherry.resources.plans import ROLLBACK_FAILED_REASON, PlanSpec


def go_back(snapshot: PlanSnapshot, spec: PlanSpec) -> PlanDecision:
    waves = snapshot.waves_to_roll_back

    def having(*states: MemberState) -> list[Member]:
        return [member for wave in waves for member in snapshot.having(*states, wave=wave)]

    what = "the plan" if spec.rollback else f"wave {', '.join(waves)}"
    decision = PlanDecision(ROLLING_BACK_REASON, f"rolling back {what}")
    if snapshot.problem:
        return PlanDecision(ROLLBACK_FAILED_REASON, snapshot.problem.message, "Stalled")
    unfinished = [
        member
        for member in having(MemberState.SYNCING, *ACTIVE - {MemberState.ROLLING_BACK})
        if member.entry.wave not in snapshot.waves_in_flight
    ]
    if unfinished or having(*ACTIVE):
        return decision.doing(PlanAction.GO_BACK, unfinished)
    # Another wave's would wait at their gates for good, and keep the plan from ending.
    if queued := [
        member
        for member in snapshot.having(MemberState.IMPORTING)
        if member.is_waiting and not (member.is_warm or snapshot.is_half_off(member.entry.wave))
    ]:
        return decision.doing(PlanAction.SET_ASIDE, queued)
    moved, returning = having(MemberState.SUCCEEDED), having(MemberState.RETURNING)
    due = [member for member in moved if not _has_refused(member, spec)]
    if due or returning:
        wave = max((member.entry.wave for member in due + returning), key=waves.index)
        due = [member for member in reversed(due) if member.entry.wave == wave]
        room = max(0, spec.concurrency - len(returning))
        return replace(decision, wave=wave).doing(PlanAction.GO_BACK, due[:room])
    left = {
        "could not be rolled back; see status.problems": moved,
        "may be off, since onFailure is Keep": [m for m in having(MemberState.FAILED) if m.is_down],
        "may have moved, but their imports were deleted": having(MemberState.DELETED),
    }
    if causes := [f"{names_of(members)} {why}" for why, members in left.items() if members]:
        return PlanDecision(ROLLBACK_FAILED_REASON, "; ".join(causes), "Stalled")
    count = sum(member.has_come_back for member in having(MemberState.ROLLED_BACK))
    back = "1 VM is" if count == 1 else f"{count} VMs are"
    message = f"{what} is rolled back: {back} back at the source; retry to move again"
    return PlanDecision(ROLLED_BACK_REASON, message, "Stalled")


def _has_refused(member: Member, spec: PlanSpec) -> bool:
    """A member that has moved and is asked to go back is `RETURNING`, until that fails."""
    this_try = dig(member.obj, "metadata", "annotations", ROLLBACK_TRY) == str(spec.retries)
    return this_try and bool(member.spec.get("rollback"))

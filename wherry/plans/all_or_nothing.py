"""The moves of an all-or-nothing wave that is under way, which nothing else may delay. Pure."""

from dataclasses import replace

from wherry.contracts.plans import PlanAction
from wherry.plans.members import LOST, MemberState
from wherry.plans.snapshot import PlanDecision, PlanSnapshot
from wherry.plans.waves import is_committed
from wherry.resources.imports import ROLLING_BACK_REASON


def keep_waves_whole(snapshot: PlanSnapshot) -> PlanDecision | None:
    for name in snapshot.waves_in_flight:
        move = _move_of(snapshot, name)
        if move and (move.action or move.reason == ROLLING_BACK_REASON):
            return replace(move, wave=name)
    return None


def _move_of(snapshot: PlanSnapshot, name: str) -> PlanDecision | None:
    wave = snapshot.having(*MemberState, wave=name)
    going = snapshot.having(
        MemberState.IMPORTING, MemberState.COPIED, MemberState.STARTED, wave=name
    )
    held = [member for member in going if "hold" in member.spec]
    has_started = all(member.state is MemberState.STARTED for member in wave)
    if is_committed(wave) or (has_started and not _abandonment(snapshot, name)):
        return PlanDecision("Importing", f"importing wave {name}").doing(PlanAction.COMMIT, held)

    def rolling_back(cause: str, action: PlanAction) -> PlanDecision:
        message = f"rolling back wave {name}: {cause}"
        return PlanDecision(ROLLING_BACK_REASON, message).doing(action, going)

    if name in snapshot.waves_to_roll_back and not snapshot.problem:
        return rolling_back("that was asked for", PlanAction.GO_BACK)
    if cause := _abandonment(snapshot, name) or _failure(snapshot, name):
        return rolling_back(cause, PlanAction.ROLL_BACK)
    if any(member.is_set_aside for member in wave) or _is_stranded_by_pause(snapshot, name):
        return rolling_back(
            "the plan was paused with only some of its VMs off", PlanAction.SET_ASIDE
        )
    unstarted = [member for member in held if member.spec["hold"] == "BeforeStart"]
    if len(going) == len(wave) and all(one.state is MemberState.COPIED for one in unstarted):
        move = PlanDecision("Importing", f"wave {name} is copied; starting its VMs")
        return move.doing(PlanAction.START_TARGETS, unstarted)
    return None


def _abandonment(snapshot: PlanSnapshot, wave: str) -> str | None:
    if snapshot.cancelled:
        return "the plan is cancelled"
    return "that was asked for" if wave in snapshot.waves_to_roll_back else None


def _failure(snapshot: PlanSnapshot, wave: str) -> str | None:
    lost = snapshot.having(*LOST - {MemberState.SKIPPED}, wave=wave)
    if lost := [member for member in lost if not member.is_set_aside]:
        culprits = [member for member in lost if not member.is_cancelled]
        return f"{culprits[0].entry.name} has failed" if culprits else "it cannot be completed"
    if snapshot.spec and snapshot.having(MemberState.READY, wave=wave):
        return snapshot.spec.gate_of(wave).ended(snapshot.now) or snapshot.over_budget
    return None


def _is_stranded_by_pause(snapshot: PlanSnapshot, wave: str) -> bool:
    may_roll_back = snapshot.spec is not None and snapshot.spec.on_pause == "Rollback"
    return may_roll_back and snapshot.is_paused and snapshot.is_half_off(wave)

"""What a plan should do next. Pure, and a function of the cluster alone: no run remembers."""

from dataclasses import dataclass, field, replace
from datetime import datetime

from wherry.contracts.base import Failure, State
from wherry.contracts.plans import PlanAction
from wherry.contracts.sources import ListedVm
from wherry.contracts.warm import CUTOVER_FAILED
from wherry.kube.specs import merge
from wherry.plans.members import ACTIVE, BEFORE_TURN, LOST, Member, MemberState, is_committed
from wherry.plans.roster import Place, Roster, select, selection_of
from wherry.resources.gates import WINDOW_CLOSED
from wherry.resources.imports import AT_GATE_REASON, DRY_RUN_REASON
from wherry.resources.objects import Object
from wherry.resources.plans import PlanSpec

# Each preflight logs in at the source.
_CHECKS_AT_ONCE = 8
_NAMES_SHOWN = 4


@dataclass(frozen=True)
class PlanDecision:
    reason: str
    message: str
    state: State = "Reconciling"
    wave: str | None = None
    action: PlanAction | None = None
    members: list[Member] = field(default_factory=list)

    def doing(self, action: PlanAction, members: list[Member]) -> "PlanDecision":
        return replace(self, action=action, members=members) if members else self


@dataclass(frozen=True)
class PlanSnapshot:
    spec: PlanSpec | None
    """None if it is invalid, which `problem` then explains."""
    roster: Roster
    members: list[Member]
    now: datetime
    cancelled: bool = False
    problem: Failure | None = None

    def having(self, *states: MemberState, wave: str | None = None) -> list[Member]:
        return [m for m in self.members if m.state in states and wave in (None, m.entry.wave)]

    @property
    def needs_selecting(self) -> bool:
        outdated = self.spec is not None and self.roster.selection != selection_of(self.spec)
        return outdated and not _waves_in_flight(self)

    def unapproved(self) -> list[Member]:
        """The VMs that came after the approval."""
        if self.spec is None or self.spec.approval is None:
            return []
        return [member for member in self.having(*BEFORE_TURN) if not member.entry.approved]

    def failures(self) -> list[Member]:
        return [m for m in self.members if m.state in LOST or m.has_failed_cutover]

    def reselected(self, inventory: list[ListedVm]) -> Roster:
        def places(*states: MemberState) -> set[Place]:
            return {member.entry.place for member in self.having(*states)}

        assert self.spec is not None
        return select(
            self.spec,
            inventory,
            self.roster,
            kept=places(MemberState.SUCCEEDED, *ACTIVE),
            syncing=places(MemberState.SYNCING),
            spent=places(MemberState.FAILED, MemberState.DELETED),
            failed=places(MemberState.FAILED, MemberState.BLOCKED),
        )

    def gate_patch(self, member: Member) -> Object:
        """The plan's gate, as an import that is under way should have it."""
        spec = self.spec
        if spec is None:
            return {"paused": True}
        gate = spec.gate_of(member.entry.wave)
        times = gate.model_dump(mode="json", include={"not_before", "not_after"})
        paused = spec.paused or spec.dry_run or gate.lacks_approval or self.problem is not None
        if not member.is_warm:
            return {"gate": times if any(times.values()) else None, "paused": paused or None}
        # It outlives its window, and its gate may hold an approval of its own.
        patch: Object = {"gate": times, "paused": paused or bool(gate.ended(self.now)) or None}
        if (warm := self.roster.import_spec(member.entry).get("warm")) is not None:
            patch["warm"] = dict.fromkeys(member.spec["warm"]) | warm
        return patch

    def steering_patch(self, member: Member) -> Object:
        """Only its turn lets a warm import go on to its cutover."""
        is_early = member.state in BEFORE_TURN
        return self.gate_patch(member) | ({"paused": True} if is_early else {})


def decide(snapshot: PlanSnapshot) -> PlanDecision:
    if urgent := _keep_waves_whole(snapshot):
        return urgent
    decision = _next(snapshot)
    if decision.state != "Reconciling" and (decision.action or snapshot.having(*ACTIVE)):
        message = f"{decision.message}; waiting for the imports that are under way"
        decision = replace(decision, state="Reconciling", message=message)
    outdated = [
        member
        for member in snapshot.having(MemberState.SYNCING, MemberState.IMPORTING)
        if _has_outdated_gate(snapshot, member)
    ]
    return decision if snapshot.cancelled else decision.doing(PlanAction.STEER, outdated)


def _keep_waves_whole(snapshot: PlanSnapshot) -> PlanDecision | None:
    """The moves of an all-or-nothing wave that is under way, which nothing else may delay."""
    for name in _waves_in_flight(snapshot):
        wave = snapshot.having(*MemberState, wave=name)
        going = snapshot.having(
            MemberState.IMPORTING, MemberState.COPIED, MemberState.STARTED, wave=name
        )
        held = [member for member in going if "hold" in member.spec]
        unstarted = [holder for holder in held if holder.spec["hold"] == "BeforeStart"]
        if is_committed(wave) or (
            not snapshot.cancelled and {m.state for m in wave} == {MemberState.STARTED}
        ):
            move = PlanDecision("Importing", f"importing wave {name}").doing(
                PlanAction.COMMIT, held
            )
        elif cause := _rollback_cause(snapshot, name):
            message = f"rolling back wave {name}: {cause}"
            return PlanDecision("RollingBack", message, wave=name).doing(
                PlanAction.ROLL_BACK, going
            )
        elif len(going) == len(wave) and all(
            member.state is MemberState.COPIED for member in unstarted
        ):
            message = f"wave {name} is copied; starting its VMs"
            move = PlanDecision("Importing", message).doing(PlanAction.START_TARGETS, unstarted)
        else:
            continue
        if move.action:
            return replace(move, wave=name)
    return None


def _waves_in_flight(snapshot: PlanSnapshot) -> list[str]:
    active = {member.entry.wave for member in snapshot.having(*ACTIVE)}
    return [name for name, bound in snapshot.roster.waves.items() if bound and name in active]


def _rollback_cause(snapshot: PlanSnapshot, wave: str) -> str | None:
    if snapshot.cancelled:
        return "the plan is cancelled"
    if lost := snapshot.having(*LOST - {MemberState.SKIPPED}, wave=wave):
        culprits = [member for member in lost if not member.spec.get("cancelled")]
        return f"{culprits[0].entry.name} has failed" if culprits else "it cannot be completed"
    if snapshot.spec and snapshot.having(MemberState.READY, wave=wave):
        return snapshot.spec.gate_of(wave).ended(snapshot.now) or _over_budget(
            snapshot, snapshot.spec
        )
    return None


def _over_budget(snapshot: PlanSnapshot, spec: PlanSpec) -> str | None:
    if len(snapshot.failures()) <= spec.failure_budget:
        return None
    return f"{_losses(snapshot)}, and failureBudget is {spec.failure_budget}"


def _losses(snapshot: PlanSnapshot) -> str:
    return f"{len(snapshot.failures())} of {len(snapshot.members)} VMs are blocked or have failed"


def _next(snapshot: PlanSnapshot) -> PlanDecision:
    spec = snapshot.spec
    if snapshot.cancelled:
        if {member.state for member in snapshot.members} == {MemberState.SUCCEEDED}:
            return _succeeded(snapshot)
        committed = _waves_in_flight(snapshot)
        going = [
            member
            for member in snapshot.having(MemberState.SYNCING, MemberState.IMPORTING)
            if member.entry.wave not in committed
        ]
        stopped = PlanDecision("Cancelled", "the plan is cancelled", "Stalled")
        return stopped.doing(PlanAction.ROLL_BACK, going)
    if snapshot.problem:
        return PlanDecision(snapshot.problem.reason, snapshot.problem.message, "Stalled")
    assert spec is not None
    if snapshot.needs_selecting or snapshot.roster.approval != spec.approval:
        return PlanDecision("Selecting", "selecting VMs", action=PlanAction.SELECT)
    unchecked, checking = (
        snapshot.having(MemberState.UNCHECKED),
        snapshot.having(MemberState.CHECKING),
    )
    if unchecked or checking:
        # In batches, so that a large plan needs few moves.
        room = _CHECKS_AT_ONCE - len(checking) if len(checking) <= _CHECKS_AT_ONCE // 2 else 0
        decision = PlanDecision("Preflight", f"checking {len(snapshot.members)} VMs")
        return decision.doing(PlanAction.CHECK, unchecked[:room])
    if spec.dry_run:
        if snapshot.having(*LOST):
            return PlanDecision("Blocked", f"{_losses(snapshot)}; see status.problems", "Stalled")
        return PlanDecision(
            DRY_RUN_REASON, f"all {len(snapshot.members)} VMs can be imported", "Ready"
        )
    if over := _over_budget(snapshot, spec):
        reason = "FailureBudgetExceeded" if snapshot.roster.frozen else "Blocked"
        return PlanDecision(reason, f"{over}; see status.problems, fix them and retry", "Stalled")
    if unfinished := snapshot.having(*BEFORE_TURN, *ACTIVE):
        # A newcomer does not hold up the later waves' VMs, which are approved.
        newcomers = {member.entry.place for member in snapshot.unapproved()}
        approved = [member for member in unfinished if member.entry.place not in newcomers]
        wave = (approved or unfinished)[0].entry.wave
        decision = replace(_in_wave(snapshot, spec, wave), wave=wave)
        if decision.action or decision.state != "Reconciling" or spec.paused:
            return decision
        return decision.doing(PlanAction.SYNC, _to_sync(snapshot, wave))
    if snapshot.having(*LOST):
        return PlanDecision(
            "FinishedWithFailures", f"{_losses(snapshot)}; see status.problems", "Stalled"
        )
    return _succeeded(snapshot)


def _to_sync(snapshot: PlanSnapshot, wave: str) -> list[Member]:
    """The next wave's too. A later one's would cost the source weeks of snapshots for nothing."""
    order = list(snapshot.roster.waves)
    unmoved = {member.entry.wave for member in snapshot.having(*BEFORE_TURN)}
    later = [name for name in order[order.index(wave) + 1 :] if name in unmoved]
    ready = snapshot.having(MemberState.READY)
    return [m for m in ready if m.is_warm and m.entry.wave in (wave, *later[:1])][:_CHECKS_AT_ONCE]


def _succeeded(snapshot: PlanSnapshot) -> PlanDecision:
    return PlanDecision(
        "Succeeded", f"{len(snapshot.having(MemberState.SUCCEEDED))} VMs have moved", "Ready"
    )


def _in_wave(snapshot: PlanSnapshot, spec: PlanSpec, wave: str) -> PlanDecision:
    gate, waiting = spec.gate_of(wave), snapshot.having(*BEFORE_TURN, wave=wave)
    if waiting and (ended := gate.ended(snapshot.now)):
        return PlanDecision(WINDOW_CLOSED, f"{ended}; move notAfter to go on", "Stalled")
    if spec.paused:
        off = snapshot.having(MemberState.COPIED)
        note = f"; {len(off)} VMs of wave {wave} are copied and stay off" if off else ""
        return PlanDecision("Paused", f"the plan is paused{note}")
    if awaited := gate.awaits(snapshot.now):
        return PlanDecision(AT_GATE_REASON, f"wave {wave} is waiting for {awaited}")
    if newcomers := [member for member in snapshot.unapproved() if member.entry.wave == wave]:
        waiting = (
            []
            if snapshot.roster.waves[wave]
            else [member for member in waiting if member.entry.approved]
        )
        if not (waiting or snapshot.having(*ACTIVE)):
            message = f"wave {wave} is waiting for approval of {names_of(newcomers)}"
            return PlanDecision(AT_GATE_REASON, f"{message}, added after the plan was approved")
    failed = [member for member in snapshot.having(*ACTIVE) if member.has_failed_cutover]
    if failed and not waiting and failed == snapshot.having(*ACTIVE):
        message = f"wave {wave} is waiting for a retry of {names_of(failed)}"
        return PlanDecision(CUTOVER_FAILED, f"{message}; see status.problems")
    going = len(snapshot.having(MemberState.IMPORTING, MemberState.ROLLING_BACK)) - len(failed)
    due = [member for member in waiting if member.may_take_turn]
    if waiting and not (due or going):
        message = f"wave {wave} is waiting for a verified copy of {names_of(waiting)}"
        return PlanDecision("Importing", message)
    return PlanDecision("Importing", f"importing wave {wave}").doing(
        PlanAction.BEGIN, due[: max(0, spec.concurrency - going)]
    )


def names_of(members: list[Member]) -> str:
    names = [member.entry.name for member in members]
    if len(names) > _NAMES_SHOWN:
        names[_NAMES_SHOWN - 1 :] = [f"{len(names) - _NAMES_SHOWN + 1} more"]
    return ", ".join(names)


def _has_outdated_gate(snapshot: PlanSnapshot, member: Member) -> bool:
    wanted, actual = snapshot.steering_patch(member), member.spec
    if "warm" in wanted and merge({}, wanted["warm"]) != actual["warm"]:
        return True
    if bool(wanted["paused"]) != actual.get("paused", False):
        return True
    return "gate" in wanted and _times(wanted) != _times(actual)


def _times(spec: Object) -> tuple[object, object]:
    gate = spec.get("gate") or {}
    return gate.get("notBefore"), gate.get("notAfter")

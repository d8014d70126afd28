"""What a plan should do next. Pure, and a function of the cluster alone: no run remembers."""

from dataclasses import dataclass, field, replace
from datetime import datetime

from wherry.contracts.base import Failure
from wherry.contracts.base import State as Condition
from wherry.contracts.plans import Action
from wherry.contracts.sources import ListedVm
from wherry.plans.members import ACTIVE, LOST, Member, State, is_committed
from wherry.plans.selection import Place, Roster, select, selection_of
from wherry.resources.gates import WINDOW_CLOSED
from wherry.resources.imports import AT_GATE_REASON, DRY_RUN_REASON
from wherry.resources.objects import Object
from wherry.resources.plans import PlanSpec

# Each preflight logs in at the source.
_CHECKS_AT_ONCE = 8
_NAMES_SHOWN = 4


@dataclass(frozen=True)
class Decision:
    reason: str
    message: str
    state: Condition = "Reconciling"
    wave: str | None = None
    action: Action | None = None
    members: list[Member] = field(default_factory=list)

    def doing(self, action: Action, members: list[Member]) -> "Decision":
        return replace(self, action=action, members=members) if members else self


@dataclass(frozen=True)
class Situation:
    spec: PlanSpec | None
    """None if it is invalid, which `trouble` then explains."""
    roster: Roster
    members: list[Member]
    now: datetime
    cancelled: bool = False
    trouble: Failure | None = None

    def having(self, *states: State, wave: str | None = None) -> list[Member]:
        return [m for m in self.members if m.state in states and wave in (None, m.entry.wave)]

    @property
    def needs_selecting(self) -> bool:
        outdated = self.spec is not None and self.roster.selection != selection_of(self.spec)
        return outdated and not _waves_in_flight(self)

    def unapproved(self) -> list[Member]:
        """The VMs that came after the approval."""
        if self.spec is None or self.spec.approval is None:
            return []
        return [one for one in self.having(State.READY) if not one.entry.approved]

    def reselected(self, inventory: list[ListedVm]) -> Roster:
        def places(*states: State) -> set[Place]:
            return {one.entry.place for one in self.having(*states)}

        assert self.spec is not None
        return select(
            self.spec,
            inventory,
            self.roster,
            kept=places(State.SUCCEEDED, *ACTIVE),
            spent=places(State.FAILED, State.DELETED),
            failed=places(State.FAILED, State.BLOCKED),
        )

    def steering(self, member: Member) -> Object:
        """The plan's gate, as an import that is under way should have it."""
        spec = self.spec
        if spec is None:
            return {"paused": True}
        gate = spec.gate_of(member.entry.wave)
        times = gate.model_dump(mode="json", include={"not_before", "not_after"})
        paused = spec.paused or spec.dry_run or gate.lacks_approval or self.trouble is not None
        return {"gate": times if any(times.values()) else None, "paused": paused or None}


def decide(now: Situation) -> Decision:
    if urgent := _keep_waves_whole(now):
        return urgent
    decision = _next(now)
    active = now.having(*ACTIVE)
    if decision.state != "Reconciling" and active:
        message = f"{decision.message}; waiting for the imports that are under way"
        decision = replace(decision, state="Reconciling", message=message)
    astray = [one for one in now.having(State.IMPORTING) if _is_astray(now, one)]
    return decision if now.cancelled else decision.doing(Action.STEER, astray)


def _keep_waves_whole(now: Situation) -> Decision | None:
    """The moves of an all-or-nothing wave that is under way, which nothing else may delay."""
    for name in _waves_in_flight(now):
        wave = now.having(*State, wave=name)
        going = now.having(State.IMPORTING, State.COPIED, State.STARTED, wave=name)
        held = [one for one in going if "hold" in one.spec]
        unstarted = [one for one in held if one.spec["hold"] == "BeforeStart"]
        if is_committed(wave) or (not now.cancelled and {m.state for m in wave} == {State.STARTED}):
            move = Decision("Importing", f"importing wave {name}").doing(Action.COMMIT, held)
        elif cause := _why_hopeless(now, name):
            message = f"rolling back wave {name}: {cause}"
            return Decision("RollingBack", message, wave=name).doing(Action.ROLL_BACK, going)
        elif len(going) == len(wave) and all(one.state is State.COPIED for one in unstarted):
            message = f"wave {name} is copied; starting its VMs"
            move = Decision("Importing", message).doing(Action.START_TARGETS, unstarted)
        else:
            continue
        if move.action:
            return replace(move, wave=name)
    return None


def _waves_in_flight(now: Situation) -> list[str]:
    active = {one.entry.wave for one in now.having(*ACTIVE)}
    return [name for name, bound in now.roster.waves.items() if bound and name in active]


def _why_hopeless(now: Situation, wave: str) -> str | None:
    if now.cancelled:
        return "the plan is cancelled"
    if lost := now.having(*LOST - {State.SKIPPED}, wave=wave):
        culprits = [one for one in lost if not one.spec.get("cancelled")]
        return f"{culprits[0].entry.name} has failed" if culprits else "it cannot be completed"
    if now.spec and now.having(State.READY, wave=wave):
        return now.spec.gate_of(wave).ended(now.now) or _over_budget(now, now.spec)
    return None


def _over_budget(now: Situation, spec: PlanSpec) -> str | None:
    if len(now.having(*LOST)) <= spec.failure_budget:
        return None
    return f"{_losses(now)}, and failureBudget is {spec.failure_budget}"


def _losses(now: Situation) -> str:
    return f"{len(now.having(*LOST))} of {len(now.members)} VMs are blocked or have failed"


def _next(now: Situation) -> Decision:
    spec = now.spec
    if now.cancelled:
        if {one.state for one in now.members} == {State.SUCCEEDED}:
            return _succeeded(now)
        committed = _waves_in_flight(now)
        going = [one for one in now.having(State.IMPORTING) if one.entry.wave not in committed]
        stopped = Decision("Cancelled", "the plan is cancelled", "Stalled")
        return stopped.doing(Action.ROLL_BACK, going)
    if now.trouble:
        return Decision(now.trouble.reason, now.trouble.message, "Stalled")
    assert spec is not None
    if now.needs_selecting or now.roster.approval != spec.approval:
        return Decision("Selecting", "selecting VMs", action=Action.SELECT)
    unchecked, checking = now.having(State.UNCHECKED), now.having(State.CHECKING)
    if unchecked or checking:
        # In batches, so that a large plan needs few moves.
        room = _CHECKS_AT_ONCE - len(checking) if len(checking) <= _CHECKS_AT_ONCE // 2 else 0
        decision = Decision("Preflight", f"checking {len(now.members)} VMs")
        return decision.doing(Action.CHECK, unchecked[:room])
    if spec.dry_run:
        if now.having(*LOST):
            return Decision("Blocked", f"{_losses(now)}; see status.problems", "Stalled")
        return Decision(DRY_RUN_REASON, f"all {len(now.members)} VMs can be imported", "Ready")
    if over := _over_budget(now, spec):
        reason = "FailureBudgetExceeded" if now.roster.frozen else "Blocked"
        return Decision(reason, f"{over}; see status.problems, fix them and retry", "Stalled")
    if unfinished := now.having(State.READY, *ACTIVE):
        # A newcomer does not hold up the later waves' VMs, which are approved.
        newcomers = {one.entry.place for one in now.unapproved()}
        approved = [one for one in unfinished if one.entry.place not in newcomers]
        wave = (approved or unfinished)[0].entry.wave
        return replace(_in_wave(now, spec, wave), wave=wave)
    if now.having(*LOST):
        return Decision("FinishedWithFailures", f"{_losses(now)}; see status.problems", "Stalled")
    return _succeeded(now)


def _succeeded(now: Situation) -> Decision:
    return Decision("Succeeded", f"{len(now.having(State.SUCCEEDED))} VMs have moved", "Ready")


def _in_wave(now: Situation, spec: PlanSpec, wave: str) -> Decision:
    gate, waiting = spec.gate_of(wave), now.having(State.READY, wave=wave)
    if waiting and (ended := gate.ended(now.now)):
        return Decision(WINDOW_CLOSED, f"{ended}; move notAfter to go on", "Stalled")
    if spec.paused:
        off = now.having(State.COPIED)
        note = f"; {len(off)} VMs of wave {wave} are copied and stay off" if off else ""
        return Decision("Paused", f"the plan is paused{note}")
    if awaited := gate.awaits(now.now):
        return Decision(AT_GATE_REASON, f"wave {wave} is waiting for {awaited}")
    if newcomers := [one for one in now.unapproved() if one.entry.wave == wave]:
        waiting = [] if now.roster.waves[wave] else [one for one in waiting if one.entry.approved]
        if not (waiting or now.having(*ACTIVE)):
            message = f"wave {wave} is waiting for approval of {names_of(newcomers)}"
            return Decision(AT_GATE_REASON, f"{message}, added after the plan was approved")
    room = max(0, spec.concurrency - len(now.having(State.IMPORTING, State.ROLLING_BACK)))
    return Decision("Importing", f"importing wave {wave}").doing(Action.BEGIN, waiting[:room])


def names_of(members: list[Member]) -> str:
    names = [one.entry.name for one in members]
    if len(names) > _NAMES_SHOWN:
        names[_NAMES_SHOWN - 1 :] = [f"{len(names) - _NAMES_SHOWN + 1} more"]
    return ", ".join(names)


def _is_astray(now: Situation, member: Member) -> bool:
    wanted, actual = now.steering(member), member.spec
    if bool(wanted["paused"]) != actual.get("paused", False):
        return True
    return "gate" in wanted and _times(wanted) != _times(actual)


def _times(spec: Object) -> tuple[object, object]:
    gate = spec.get("gate") or {}
    return gate.get("notBefore"), gate.get("notAfter")

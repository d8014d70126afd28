"""All that a plan decides by, and the shape of a decision. Pure."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property, partial
from itertools import chain

from wherry.contracts.base import Failure, State
from wherry.contracts.plans import PlanAction
from wherry.contracts.sources import ListedVm
from wherry.kube.specs import merge
from wherry.plans import approvals
from wherry.plans.members import ACTIVE, BEFORE_TURN, LOST, UNDONE, Member, MemberState
from wherry.plans.roster import Place, Roster
from wherry.plans.selection import select
from wherry.plans.waves import WaveMembers
from wherry.resources.objects import Object
from wherry.resources.plans import PlanSpec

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
    """It may be `without_vms`. None if it is invalid, which `problem` then explains."""
    roster: Roster
    waves: dict[str, WaveMembers]
    now: datetime
    cancelled: bool = False
    problem: Failure | None = None

    def having(self, *states: MemberState, wave: str | None = None) -> list[Member]:
        """In the order of the waves."""
        waves, wanted = (
            self.waves.values() if wave is None else [self.waves[wave]],
            frozenset(states),
        )
        return [*chain.from_iterable(one.having(wanted) for one in waves)]

    @cached_property
    def members(self) -> list[Member]:
        return self.having(*MemberState)

    @cached_property
    def waves_in_flight(self) -> list[str]:
        """The all-or-nothing waves that are under way."""
        active = {member.entry.wave for member in self.having(*ACTIVE)}
        return [name for name, bound in self.roster.waves.items() if bound and name in active]

    @cached_property
    def waves_to_roll_back(self) -> list[str]:
        return list(filter(self.spec.rolls_back, self.roster.waves)) if self.spec else []

    @property
    def is_paused(self) -> bool:
        """Whoever takes a wave back does not want the next one shut down meanwhile."""
        return bool(self.spec and self.spec.paused) or bool(self.waves_to_roll_back)

    @property
    def needs_selecting(self) -> bool:
        outdated = self.spec is not None and self.roster.selection != self.spec.selection
        return outdated and not self.waves_in_flight

    @cached_property
    def unapproved(self) -> list[Member]:
        """The VMs that wait although their wave is approved, since they came after that."""
        if (spec := self.spec) is None:
            return []
        covers = partial(approvals.covers, self.roster, spec)
        return [
            member
            for name, wave in self.waves.items()
            if not all(map(covers, wave.one_for_each_approval))
            if (gate := spec.gate_of(name)).require_approval and gate.approved
            for member in wave.before_gate
            if not covers(member.entry)
        ]

    @cached_property
    def failures(self) -> list[Member]:
        lost = self.having(*LOST, MemberState.SYNCING, MemberState.IMPORTING)
        return [member for member in lost if member.state in LOST or member.has_failed_cutover]

    @property
    def down(self) -> list[Member]:
        return [member for wave in self.waves.values() for member in wave.down]

    @property
    def losses(self) -> str:
        what = "are blocked or have failed"
        if self.having(*UNDONE):
            what = "are blocked, have failed or were rolled back"
        return f"{len(self.failures)} of {len(self.members)} VMs {what}"

    @property
    def over_budget(self) -> str | None:
        if self.spec is None or len(self.failures) <= self.spec.failure_budget:
            return None
        return f"{self.losses}, and failureBudget is {self.spec.failure_budget}"

    def is_half_off(self, wave: str) -> bool:
        """Whether VMs of an all-or-nothing wave are off, and wait for others that still run."""
        members = self.having(*MemberState, wave=wave) if self.roster.waves[wave] else []
        return any(one.is_down for one in members) and not all(one.is_past_gate for one in members)

    def past_gate(self) -> set[Place]:
        return {member.entry.place for member in self.members if member.is_past_gate}

    def reselected(self, spec: PlanSpec, inventory: list[ListedVm]) -> Roster:
        def places(*states: MemberState) -> set[Place]:
            return {member.entry.place for member in self.having(*states)}

        rolled_back = places(MemberState.ROLLED_BACK)
        roster = select(
            spec,
            inventory,
            self.roster,
            kept=places(MemberState.SUCCEEDED, MemberState.RETURNING, *ACTIVE),
            syncing=places(MemberState.SYNCING),
            spent=places(MemberState.FAILED, MemberState.DELETED) | rolled_back,
            failed=places(MemberState.FAILED, MemberState.BLOCKED) | rolled_back,
        )
        if rolled_back and roster.retries != self.roster.retries:
            # Of the later waves too, which would otherwise overtake the one that came back.
            return approvals.withdrawn(roster, self.past_gate() - rolled_back)
        return roster

    def gate_patch(self, member: Member) -> Object:
        """The plan's gate, as an import that is under way should have it."""
        spec = self.spec
        if spec is None:
            return {"paused": True}
        gate = spec.gate_of(member.entry.wave)
        times = gate.model_dump(mode="json", include={"not_before", "not_after"})
        is_approved = not gate.require_approval or (
            gate.approved and self._is_covered(spec, member)
        )
        paused = self.is_paused or spec.dry_run or not is_approved or self.problem is not None
        if not member.is_warm:
            return {"gate": times if any(times.values()) else None, "paused": paused or None}
        # It outlives its window, and its gate may hold an approval of its own.
        patch: Object = {"gate": times, "paused": paused or bool(gate.ended(self.now)) or None}
        if (warm := self.roster.import_spec(member.entry).get("warm")) is not None:
            patch["warm"] = dict.fromkeys(member.spec["warm"]) | warm
        return patch

    def _is_covered(self, spec: PlanSpec, member: Member) -> bool:
        # The retry of a rollback withdraws the approval, as soon as the VMs are selected anew.
        is_retried = spec.retries != self.roster.retries and bool(self.having(*UNDONE))
        if is_retried and member.entry.wave not in self.waves_in_flight:
            return False
        return member.is_past_gate or approvals.covers(self.roster, spec, member.entry)

    def steering_patch(self, member: Member) -> Object:
        """Only its turn lets a warm import go on to its cutover."""
        is_early = member.state in BEFORE_TURN
        return self.gate_patch(member) | ({"paused": True} if is_early else {})

    def has_outdated_gate(self, member: Member) -> bool:
        wanted, actual = self.steering_patch(member), member.spec
        if "warm" in wanted and merge({}, wanted["warm"]) != actual["warm"]:
            return True
        if bool(wanted["paused"]) != actual.get("paused", False):
            return True
        return "gate" in wanted and _times(wanted) != _times(actual)


def names_of(members: list[Member]) -> str:
    names = [member.entry.name for member in members]
    if len(names) > _NAMES_SHOWN:
        names[_NAMES_SHOWN - 1 :] = [f"{len(names) - _NAMES_SHOWN + 1} more"]
    return ", ".join(names)


def _times(spec: Object) -> tuple[object, object]:
    gate = spec.get("gate") or {}
    return gate.get("notBefore"), gate.get("notAfter")

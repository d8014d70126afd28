"""A plan's VMs by wave. What follows from a wave is worked out once, and kept until it changes."""

import heapq
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property

from wherry.plans.members import ACTIVE, BEFORE_TURN, LOST, UNDONE, Member, MemberState, member_of
from wherry.plans.roster import Roster, RosterEntry
from wherry.resources.kind import ObjectRef
from wherry.resources.plans import Tally

_LONGEST_DOWNTIMES = 10


class WaveMembers:
    def __init__(self, each: list[Member], *, all_or_nothing: bool) -> None:
        self.each, self.all_or_nothing = each, all_or_nothing
        self.members = _bound_together(each) if all_or_nothing else each
        """Unlike `each`, these share the fate of an all-or-nothing wave."""
        self._entries = [member.entry for member in each]
        self._import_names = [member.import_name for member in each]
        self._import_texts = [member.import_text for member in each]
        self._by_states: dict[frozenset[MemberState], list[Member]] = {}

    def having(self, states: frozenset[MemberState]) -> list[Member]:
        if states not in self._by_states:
            self._by_states[states] = [one for one in self.members if one.state in states]
        return self._by_states[states]

    def is_made_of(self, entries: list[RosterEntry], imports: Mapping[str, str]) -> bool:
        texts = list(map(imports.get, self._import_names))
        return entries == self._entries and texts == self._import_texts

    @cached_property
    def tally(self) -> Tally:
        return tally(self.members)

    @cached_property
    def bytes_moved(self) -> int:
        return sum(one.bytes for one in self.members if one.state is MemberState.SUCCEEDED)

    @cached_property
    def down(self) -> list[Member]:
        return [member for member in self.members if member.is_down]

    @cached_property
    def not_taken_back(self) -> list[Member]:
        """One that has moved has a reason only if its rollback was refused."""
        return [one for one in self.members if one.state is MemberState.SUCCEEDED and one.reason]

    @cached_property
    def longest_down(self) -> list[Member]:
        return longest_down(self.having(frozenset({MemberState.SUCCEEDED})))

    @cached_property
    def before_gate(self) -> list[Member]:
        early = self.having(frozenset({*BEFORE_TURN, MemberState.IMPORTING}))
        return [member for member in early if not member.is_past_gate]

    @cached_property
    def one_for_each_approval(self) -> list[RosterEntry]:
        """Of `before_gate`. What covers one of these covers all that are marked like it."""
        entries = (member.entry for member in self.before_gate)
        return list({(entry.approved, entry.approved_by): entry for entry in entries}.values())


class WaveCache:
    """Gives a plan's waves time and again, at the cost of those that have changed."""

    def __init__(self, plan: ObjectRef) -> None:
        self._plan, self._roster = plan, Roster()
        self._entries: dict[str, list[RosterEntry]] = {}
        self._waves: dict[str, WaveMembers] = {}

    def waves(self, roster: Roster, imports: Mapping[str, str]) -> dict[str, WaveMembers]:
        """In order. `imports` has the JSON of each import, by its name."""
        if roster is not self._roster:
            self._roster, self._entries = roster, {name: [] for name in roster.waves}
            for entry in roster.entries:
                self._entries[entry.wave].append(entry)
        self._waves = {name: self._wave(name, imports) for name in roster.waves}
        return self._waves

    def _wave(self, name: str, imports: Mapping[str, str]) -> WaveMembers:
        entries, all_or_nothing = self._entries[name], self._roster.waves[name]
        known = self._waves.get(name)
        if known and known.all_or_nothing == all_or_nothing and known.is_made_of(entries, imports):
            return known
        unchanged = {
            id(member.entry): member
            for member in (known.each if known else [])
            if member.import_text == imports.get(member.import_name)
        }
        each = [unchanged.get(id(one)) or member_of(self._plan, one, imports) for one in entries]
        return WaveMembers(each, all_or_nothing=all_or_nothing)


def tally(members: list[Member]) -> Tally:
    counts = Counter(member.state for member in members)
    waiting = sum(member.is_waiting for member in members)
    begun = counts[MemberState.SYNCING] + sum(counts[state] for state in ACTIVE - LOST)
    return Tally(
        vms=len(members),
        unchecked=counts[MemberState.UNCHECKED] + counts[MemberState.CHECKING],
        waiting=waiting,
        importing=begun - waiting,
        down=sum(member.is_down for member in members),
        succeeded=counts[MemberState.SUCCEEDED],
        rolled_back=sum(member.has_come_back for member in members),
        failed=sum(counts[state] for state in LOST - UNDONE),
        bytes=sum(member.bytes for member in members),
    )


def longest_down(members: Iterable[Member]) -> list[Member]:
    timed = (member for member in members if member.downtime is not None)
    return heapq.nlargest(_LONGEST_DOWNTIMES, timed, key=lambda member: member.downtime or 0)


def is_committed(wave: list[Member]) -> bool:
    """Whether an all-or-nothing wave is past its point of no return."""
    return any(
        member.state is MemberState.SUCCEEDED
        or (member.state is MemberState.IMPORTING and "hold" not in member.spec)
        for member in wave
    )


def _bound_together(wave: list[Member]) -> list[Member]:
    if is_committed(wave) or all(member.state is MemberState.DELETED for member in wave):
        return wave
    wave = [
        replace(
            member, state=MemberState.FAILED, reason="Deleted", message="its import was deleted"
        )
        if member.state is MemberState.DELETED
        else member
        for member in wave
    ]
    if not any(member.state in LOST for member in wave):
        return wave
    return [
        replace(member, state=MemberState.SKIPPED) if member.state is MemberState.READY else member
        for member in wave
    ]

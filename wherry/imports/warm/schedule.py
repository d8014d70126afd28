"""What a warm import does next while its VM runs. Pure."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from wherry.contracts.warm import NOT_CONVERGING, NextStep, Setback, Step
from wherry.imports.warm.standing import Standing
from wherry.resources.warm import Rehearsal
from wherry.util.waiting import Waiting

_MOST_DOUBLINGS = 20


@dataclass(frozen=True, kw_only=True)
class Schedule:
    standing: Standing
    gate: Waiting | None
    """What keeps the gate shut."""
    rehearsal: Rehearsal | None
    setbacks: Mapping[Step, Setback]
    shortest_pause: float
    now: datetime

    def next_step(self) -> NextStep | Waiting:
        standing, entry = self.standing, self.standing.entry
        if entry.shutdown_asked_at or entry.stopped_at:
            return NextStep(step="Shutdown")
        if (rehearsal := self._due_rehearsal()) and not self._held("Rehearsal"):
            return NextStep(step="Rehearsal", rehearsal=rehearsal)
        awaited = self._before_cutover()
        if awaited is None and not self._held("Pass"):
            return NextStep(step="Cutover")
        if setback := self._held("Pass"):
            return Waiting(f"the next try of a pass: {setback.failure.message}")
        if standing.has_work or "Pass" in self.setbacks or self.now >= self._next_pass_at():
            return NextStep(step="Pass")
        return Waiting(f"{awaited}, with {entry.resolved.vm.name} in sync")

    def _due_rehearsal(self) -> Rehearsal | None:
        last, asked = self.standing.entry.rehearsal, self.rehearsal
        is_same = last and asked and last.name == asked.name
        if last and not last.has_ended:
            # One that was withdrawn has still to be brought to its end.
            return asked if is_same else Rehearsal(name=last.name)
        return asked if self.standing.in_sync and not is_same else None

    def _before_cutover(self) -> str | None:
        if self.standing.is_unsound and not self.standing.warm.full_comparison:
            return "warm.fullComparison to be set, since the source has not listed all changes"
        if not self.standing.may_cut_over:
            return "the verifying sweep"
        if self.gate:
            return self.gate.what
        setback = self._held("Cutover")
        return f"the next try of the cutover: {setback.failure.message}" if setback else None

    def _held(self, step: Step) -> Setback | None:
        if not (setback := self.setbacks.get(step)):
            return None
        pause: float = self.standing.warm.interval_seconds
        if setback.failure.reason != NOT_CONVERGING:
            doublings = min(setback.count - 1, _MOST_DOUBLINGS)
            pause = min(pause, self.shortest_pause * 2**doublings)
        elif not self.standing.excess_seconds:
            return None
        return setback if self.now < setback.at + timedelta(seconds=pause) else None

    def _next_pass_at(self) -> datetime:
        last = self.standing.passes.last
        interval = timedelta(seconds=self.standing.warm.interval_seconds)
        return last.ended_at + interval if last else self.now

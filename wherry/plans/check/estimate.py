"""How long each wave would take, how long its VMs would be off, and what room it needs."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from math import inf
from statistics import median_high

from wherry.plans.check.rates import Rates
from wherry.plans.check.schedule import Task, Turn, schedule
from wherry.resources.imports import ImportOptions
from wherry.resources.models import Model, bytes_per_second
from wherry.resources.plans import PlanSpec, Wave
from wherry.resources.sources import SourceSpec
from wherry.util.wording import counted, human_duration, human_time

# A VM is checked again when its turn comes, and its import tidies up after it.
_BETWEEN_VMS_SECONDS = 3
# No estimate means anything beyond this, and a datetime would overflow.
_CENTURY = 100 * 365 * 86400
_LATEST = datetime(9000, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Workload:
    """A VM that is still to move."""

    wave: str
    name: str
    bytes: int
    options: ImportOptions = field(default_factory=ImportOptions)
    is_running: bool = True
    volumes: Sequence[tuple[str, int]] = ()
    """The storage class and the size of each that has yet to be made."""
    uses_spool: bool = False
    is_verified: bool = False
    """A warm import that has already copied it, and compared the copy."""
    warm_seconds: int | None = None
    """That import's own estimate, which leaves out the shutdown and the start."""


class WaveEstimate(Model):
    name: str
    vms: int
    bytes: int
    at_once: int
    start_time: datetime
    """Of the first shutdown, if no approval, hold or pause delays it."""
    end_time: datetime
    seconds: int
    sync_seconds: int
    """For copying and verifying its warm VMs beforehand."""
    typical_downtime_seconds: int
    longest_downtime_seconds: int
    longest_down_vm: str
    volume_bytes: dict[str, int]
    """By storage class. The cluster's default has no name for someone who may not list them."""
    spool_bytes: int
    not_after: datetime | None
    problems: list[str]
    """Why it does not fit its window, or would outlast a timeout."""


def estimate(
    spec: PlanSpec, source: SourceSpec, vms: Sequence[Workload], rates: Rates, now: datetime
) -> list[WaveEstimate]:
    by_wave = defaultdict(list)
    for vm in vms:
        by_wave[vm.wave].append(vm)
    estimates: list[WaveEstimate] = []
    syncs_from = is_due = now
    for wave in (wave for wave in spec.waves if wave.name in by_wave):
        run = _WaveRun(spec, source, wave, by_wave[wave.name], rates)
        estimates.append(run.estimate(is_due, syncs_from))
        # A wave's warm VMs are copied from when the wave before it has its turn.
        syncs_from, is_due = is_due, estimates[-1].end_time
    return estimates


@dataclass(frozen=True)
class _WaveRun:
    spec: PlanSpec
    source: SourceSpec
    wave: Wave
    vms: list[Workload]
    rates: Rates

    def estimate(self, is_due: datetime, syncs_from: datetime) -> WaveEstimate:
        gate, sync_seconds = self.spec.gate_of(self.wave.name), self._sync_seconds()
        start = max(is_due, _after(syncs_from, sync_seconds), gate.not_before or is_due)
        begun = self.spec.concurrency + sum(vm.options.warm is not None for vm in self.vms)
        at_once = min(begun, self.source.max_concurrent_exports, len(self.vms))
        turns = schedule([self._while_off(vm) for vm in self.vms], at_once, self._bandwidth)
        seconds = max(turn.end for turn in turns)
        downtimes = [
            round((seconds if self.wave.all_or_nothing else turn.end) - turn.start)
            - _BETWEEN_VMS_SECONDS
            if vm.is_running
            else 0
            for vm, turn in zip(self.vms, turns, strict=True)
        ]
        volumes = Counter[str]()
        for storage_class, size in (volume for vm in self.vms for volume in vm.volumes):
            volumes[storage_class] += size
        # The largest may well meet, since the order in which VMs end is not known.
        spooled = (vm.bytes for vm in self.vms if vm.uses_spool)
        left = (gate.not_after - start).total_seconds() if gate.not_after else inf
        return WaveEstimate(
            name=self.wave.name,
            vms=len(self.vms),
            bytes=sum(vm.bytes for vm in self.vms),
            at_once=at_once,
            start_time=start,
            end_time=_after(start, seconds),
            seconds=round(seconds),
            sync_seconds=round(sync_seconds),
            typical_downtime_seconds=median_high([*filter(None, downtimes)] or [0]),
            longest_downtime_seconds=max(downtimes),
            longest_down_vm=self.vms[downtimes.index(max(downtimes))].name,
            volume_bytes=dict(sorted(volumes.items())),
            spool_bytes=sum(heapq.nlargest(at_once, spooled)),
            not_after=gate.not_after,
            problems=_overrun(turns, start, left) + self._timeouts(turns, downtimes),
        )

    @property
    def _bandwidth(self) -> int | None:
        return bytes_per_second(self.source.bandwidth_limit)

    def _speed(self, vm: Workload) -> float:
        limit = bytes_per_second(vm.options.bandwidth_limit)
        return min(self.rates.bytes_per_second.value, limit or inf)

    def _sync_seconds(self) -> float:
        """The first copy and the verifying sweep each read all data."""
        tasks = [
            Task(vm.bytes * (1 if warm.full_comparison else 2), self._speed(vm))
            for vm in self.vms
            if (warm := vm.options.warm) and not vm.is_verified
        ]
        turns = schedule(tasks, self.source.max_concurrent_exports, self._bandwidth)
        return max((turn.end for turn in turns), default=0)

    def _while_off(self, vm: Workload) -> Task:
        rates, warm = self.rates, vm.options.warm
        seconds = rates.fixed_seconds.value
        if warm and vm.warm_seconds is not None:
            seconds += vm.warm_seconds
        elif warm and rates.warm_seconds:
            seconds = rates.warm_seconds.value
        elif warm:
            seconds += warm.max_downtime_seconds
        if vm.options.convert_guest:
            seconds += rates.conversion_seconds.value
        read = vm.bytes if not warm or warm.full_comparison else 0
        return Task(read, self._speed(vm), seconds + _BETWEEN_VMS_SECONDS)

    def _timeouts(self, turns: list[Turn], downtimes: list[int]) -> list[str]:
        end = max(turn.end for turn in turns)
        outlasted = defaultdict(list)
        for vm, turn, downtime in zip(self.vms, turns, downtimes, strict=True):
            timeouts = vm.options.timeouts
            if downtime > (timeouts.source_off_seconds or inf):
                outlasted["sourceOffSeconds"].append(vm.name)
            if self.wave.all_or_nothing and end - turn.end > timeouts.hold_seconds:
                outlasted["holdSeconds"].append(vm.name)
        return [
            f"{counted(len(names))} would outlast timeouts.{field} and roll back, "
            f"the first being {names[0]}"
            for field, names in outlasted.items()
        ]


def _overrun(turns: list[Turn], start: datetime, seconds_left: float) -> list[str]:
    if seconds_left <= 0:
        return [f"it could not begin before {human_time(start)} UTC, when its window has ended"]
    if (over := max(turn.end for turn in turns) - seconds_left) <= 0:
        return []
    problem = f"it needs {human_duration(max(1, over))} more than its window has"
    if late := sum(turn.start >= seconds_left for turn in turns):
        return [f"{problem}, so {counted(late)} would not be begun"]
    return [f"{problem}; all its VMs would be begun, but some would still be off at the end"]


def _after(time: datetime, seconds: float) -> datetime:
    return min(time, _LATEST) + timedelta(seconds=round(min(seconds, _CENTURY)))

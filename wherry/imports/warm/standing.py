"""Where a warm import stands, by its journal and its settings. Pure."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime

from wherry.contracts.warm import PassResult
from wherry.imports.direct.warm_records import PassesRecord, SyncRecord
from wherry.imports.journal import JournalRecord
from wherry.resources.warm import Warm, WarmStatus

# For so long after a pass, or for maxDowntimeSeconds, its estimate still holds for a shutdown.
_FRESH_SECONDS = 60


@dataclass(frozen=True)
class Standing:
    entry: JournalRecord
    warm: Warm

    @property
    def passes(self) -> PassesRecord:
        return (self.entry.direct and self.entry.direct.passes) or PassesRecord()

    @property
    def in_sync(self) -> bool:
        syncs = self._syncs
        is_whole = len(syncs) == len(self.entry.resolved.disks)
        return self.passes.in_sync and is_whole and all(sync.is_swept for sync in syncs)

    @property
    def is_unsound(self) -> bool:
        return any(sync.is_unsound for sync in self._syncs)

    @property
    def has_work(self) -> bool:
        """Whether the next pass is to follow at once."""
        return not (self.in_sync and all(one.is_verified or one.is_unsound for one in self._syncs))

    @property
    def may_cut_over(self) -> bool:
        return not self.has_work and (self.warm.full_comparison or not self.is_unsound)

    @property
    def excess_seconds(self) -> float:
        return max(0, (self._short_downtime or 0) - self.warm.max_downtime_seconds)

    @property
    def may_shut_down(self) -> bool:
        last = self.passes.last
        age = (datetime.now(UTC) - last.ended_at).total_seconds() if last else math.inf
        is_fresh = age <= max(_FRESH_SECONDS, self.warm.max_downtime_seconds)
        return self.may_cut_over and is_fresh and not self.excess_seconds

    def status(self) -> WarmStatus:
        passes, failed, estimate = self.passes, self.entry.failed_cutover, self._short_downtime
        if estimate is not None and self.warm.full_comparison:
            estimate += passes.verifying_seconds
        if estimate is not None:
            estimate += passes.conversion_seconds or 0
        lag = datetime.now(UTC) - passes.synced_at if passes.synced_at else None
        return WarmStatus(
            passes=passes.count,
            in_sync=self.in_sync,
            verified=bool(self._syncs) and all(sync.is_verified for sync in self._syncs),
            synced_at=passes.synced_at and passes.synced_at.replace(microsecond=0),
            lag_seconds=None if lag is None else max(0, round(lag.total_seconds())),
            estimated_downtime_seconds=None if estimate is None else math.ceil(estimate),
            estimated_conversion_seconds=passes.conversion_seconds,
            last_pass_bytes=passes.last and passes.last.read_bytes,
            repaired=passes.repaired or None,
            failed_cutovers=failed and failed.count,
            last_cutover_failure=failed and failed.message,
            rehearsal=self.entry.rehearsal,
        )

    def result(self) -> PassResult:
        status, name = self.status(), self.entry.resolved.vm.name
        if not self.in_sync:
            summary = f"{name} is not yet copied whole"
        elif self.has_work:
            summary = f"{name} is in sync, and is to be verified"
        elif self.may_cut_over:
            seconds = status.estimated_downtime_seconds
            summary = f"{name} is in sync, and a cutover would keep it off for about {seconds} s"
            if self.entry.resolved.spec.convert_guest and self.passes.conversion_seconds is None:
                summary += ", and then for the conversion, which no rehearsal has timed"
        else:
            summary = f"the source has twice failed to list a change of {name}"
        return PassResult(
            status=status,
            summary=f"after pass {status.passes}, {summary}",
            may_cut_over=self.may_cut_over,
            excess_seconds=self.excess_seconds,
            handover_seconds=self.passes.last.handover_seconds if self.passes.last else 0,
        )

    @property
    def _syncs(self) -> list[SyncRecord]:
        volumes = self.entry.direct.volumes.values() if self.entry.direct else ()
        return [volume.sync for volume in volumes if volume.sync]

    @property
    def _short_downtime(self) -> float | None:
        return self.passes.last.downtime_seconds if self.passes.last else None

"""A plan's report: its rows by wave, and what they add up to."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from statistics import median_high

from pydantic import Field

from wherry.plans.members import Member, MemberState
from wherry.plans.report.rows import Row, row_of
from wherry.plans.roster import Roster
from wherry.plans.waves import tally
from wherry.resources.models import Model


class Totals(Model):
    """Each title is a heading of the CSV."""

    wave: str | None = Field(title="Wave")
    """None for the whole plan."""
    vms: int = Field(title="VMs")
    moved: int = Field(title="Moved")
    failed: int = Field(title="Blocked or failed")
    rolled_back: int = Field(title="Rolled back")
    remaining: int = Field(title="Remaining")
    bytes: int = Field(title="Bytes")
    bytes_moved: int = Field(title="Bytes moved")
    first_shutdown_time: datetime | None = Field(title="First shutdown at")
    completion_time: datetime | None = Field(title="Ended at")
    """None until all of its VMs have had their turn."""
    typical_downtime_seconds: int | None = Field(title="Typical downtime seconds")
    longest_downtime_seconds: int | None = Field(title="Longest downtime seconds")

    @property
    def seconds(self) -> float | None:
        first, last = self.first_shutdown_time, self.completion_time
        return (last - first).total_seconds() if first and last else None


@dataclass(frozen=True)
class WaveReport:
    name: str
    rows: list[Row]
    totals: Totals


@dataclass(frozen=True)
class Report:
    waves: list[WaveReport]
    totals: Totals

    @property
    def rows(self) -> list[Row]:
        return [row for wave in self.waves for row in wave.rows]


def report_of(roster: Roster, members: list[Member], namespace: str) -> Report:
    by_wave: dict[str, list[Member]] = {}
    for member in members:
        by_wave.setdefault(member.entry.wave, []).append(member)
    waves = []
    for name, of_wave in by_wave.items():
        rows = [row_of(member, roster, namespace) for member in of_wave]
        waves.append(WaveReport(name, rows, _totals(name, of_wave, rows)))
    return Report(waves, _totals(None, members, [row for wave in waves for row in wave.rows]))


def _totals(wave: str | None, members: list[Member], rows: Sequence[Row]) -> Totals:
    counts = tally(members)
    deleted = sum(member.state is MemberState.DELETED for member in members)
    remaining = counts.vms - counts.succeeded - counts.failed - counts.rolled_back - deleted
    downtimes = [row.downtime_seconds for row in rows if row.downtime_seconds is not None]
    shutdowns = [row.shutdown_time for row in rows if row.shutdown_time]
    ends = [row.completion_time for row in rows if row.completion_time]
    return Totals(
        wave=wave,
        vms=counts.vms,
        moved=counts.succeeded,
        failed=counts.failed,
        rolled_back=counts.rolled_back,
        remaining=remaining,
        bytes=counts.bytes,
        bytes_moved=sum(row.bytes for row in rows if row.has_moved),
        first_shutdown_time=min(shutdowns, default=None),
        completion_time=None if remaining else max(ends, default=None),
        typical_downtime_seconds=median_high(downtimes) if downtimes else None,
        longest_downtime_seconds=max(downtimes, default=None),
    )

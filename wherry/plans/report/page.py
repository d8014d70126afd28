"""A report as one page of HTML that needs nothing else."""

import base64
import hashlib
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from importlib.resources import files

import jinja2
from markupsafe import Markup

from wherry.plans.report.axis import Axis, Period
from wherry.plans.report.rows import PROOF_MEANINGS, Proof, Row
from wherry.plans.report.totals import Report, WaveReport
from wherry.resources.objects import Object, dig
from wherry.util.units import human_size
from wherry.util.wording import counted, human_duration, human_time

# A browser needs many seconds to lay out 10,000 rows, so a larger plan's waves begin folded.
_MOST_UNFOLDED = 500
_MOST_PROBLEMS = 25
_LONGEST_SHOWN = 10


@dataclass(frozen=True)
class _Wave:
    report: WaveReport
    vms: list[tuple[Row, Period | None]]
    """Each with the time for which it was off, in that order."""
    axis: Axis | None
    approvals: Counter[tuple[datetime, str | None]]
    """How many of its VMs each covers."""


def render(report: Report, plan: Object, now: datetime) -> str:
    waves = [_wave(wave, now) for wave in report.waves]
    outages = [off for wave in waves for _, off in wave.vms if off]
    rows = report.rows
    timed = [row for row in rows if row.downtime_seconds]
    timed.sort(key=lambda row: -(row.downtime_seconds or 0))
    proofs = {proof for row in rows for proof in row.verified}
    style = _file("page.css")
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "size": human_size,
        "counted": counted,
        "duration": lambda seconds: "" if seconds is None else human_duration(seconds),
        "time": lambda time: human_time(time) if time else "",
        "clock": _clock,
        "percent": lambda share: f"{share:.2f}%",
    }
    return environment.from_string(_file("page.html")).render(
        name=plan["metadata"]["name"],
        namespace=plan["metadata"]["namespace"],
        source=dig(plan, "spec", "sourceCluster", default={}),
        message=dig(plan, "status", "message"),
        now=now,
        totals=report.totals,
        waves=waves,
        axis=Axis(outages, labels=5) if outages else None,
        periods={wave.report.name: _busy(wave) for wave in waves},
        problems=[row for row in rows if row.needs_attention],
        retried=any(row.attempt > 1 for row in rows),
        most_problems=_MOST_PROBLEMS,
        longest=timed[:_LONGEST_SHOWN] if len(timed) > 2 * _LONGEST_SHOWN else [],
        unfolded=len(rows) <= _MOST_UNFOLDED,
        proofs={proof.value: text for proof, text in PROOF_MEANINGS.items() if proof in proofs},
        style=Markup(style),
        style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
    )


def _wave(wave: WaveReport, now: datetime) -> _Wave:
    vms = [(row, _outage(row, now)) for row in wave.rows]
    vms.sort(key=lambda vm: (vm[1] is None, vm[1][0] if vm[1] else now))
    outages = [off for _, off in vms if off]
    approvals = Counter(
        (row.approval_time, row.approved_by) for row in wave.rows if row.approval_time
    )
    return _Wave(wave, vms, Axis(outages, labels=4) if outages else None, approvals)


def _outage(row: Row, now: datetime) -> Period | None:
    if not (start := row.shutdown_time):
        return None
    if row.downtime_seconds is not None:
        return start, start + timedelta(seconds=row.downtime_seconds)
    if row.down:
        return start, max(start, now)
    # Nobody knows when a VM that was left halted is started.
    end = None if Proof.EXISTS in row.verified else row.completion_time
    return (start, end) if end else None


def _busy(wave: _Wave) -> list[Period]:
    """The periods in which any VM of the wave was off."""
    periods: list[Period] = []
    for start, end in (off for _, off in wave.vms if off):
        if periods and start <= periods[-1][1]:
            periods[-1] = periods[-1][0], max(periods[-1][1], end)
        else:
            periods.append((start, end))
    return periods


def _clock(time: datetime | None, day: datetime | None) -> str:
    """Without the date, if it is that of `day`."""
    if time is None:
        return ""
    time = time.astimezone(UTC)
    if day and time.date() == day.astimezone(UTC).date():
        return f"{time:%H:%M:%S}"
    return f"{time.day} {time:%b %H:%M:%S}"


def _file(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")

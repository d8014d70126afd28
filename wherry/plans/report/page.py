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


_Outage = tuple[Period, str]
"""With the class of its bar."""


@dataclass(frozen=True)
class _Wave:
    report: WaveReport
    vms: list[tuple[Row, Period | None]]
    """Each with the time for which it was last off, in that order."""
    outages: list[_Outage]
    axis: Axis | None
    approvals: Counter[tuple[datetime, str | None]]
    """How many of its VMs each covers."""


def render(report: Report, plan: Object, now: datetime) -> str:
    waves = [_wave(wave, now) for wave in report.waves]
    outages = [off for wave in waves for off, _ in wave.outages]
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
        periods={wave.report.name: _merged(wave.outages) for wave in waves},
        outages_of=lambda row: _outages(row, now),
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
    outages = [outage for row in wave.rows for outage in _outages(row, now)]
    approvals = Counter(
        (row.approval_time, row.approved_by) for row in wave.rows if row.approval_time
    )
    axis = Axis([off for off, _ in outages], labels=4) if outages else None
    return _Wave(wave, vms, outages, axis, approvals)


def _outages(row: Row, now: datetime) -> list[_Outage]:
    outages = []
    for attempt in row.earlier_attempts:
        start, end = attempt.shutdown_time, attempt.end_time or attempt.shutdown_time
        if attempt.downtime_seconds is not None:
            end = start + timedelta(seconds=attempt.downtime_seconds)
        outages.append(((start, end), "lost"))
    if off := _outage(row, now):
        outages.append(
            (off, "moved" if row.has_moved else "lost" if row.needs_attention else "open")
        )
    return outages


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


def _merged(outages: list[_Outage]) -> list[_Outage]:
    """Those of one class that overlap become one. A failure is drawn last, and so on top."""
    merged: list[_Outage] = []
    for (start, end), kind in sorted(outages, key=lambda one: (one[1] == "lost", one[1], one[0])):
        if merged and merged[-1][1] == kind and start <= merged[-1][0][1]:
            first, last = merged[-1][0]
            merged[-1] = (first, max(last, end)), kind
        else:
            merged.append(((start, end), kind))
    return merged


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

"""A plan's report: one row for each VM, and totals for each wave."""

import sys
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime

from starter.cli.actions.display import plain, print_document, print_table, some_names
from starter.cli.actions.find import find_plan
from starter.cli.actions.session import Session
from wherry.plans.report.rows import Row
from wherry.plans.report.totals import Report, Totals, report_of
from wherry.plans.store import PlanStore
from wherry.plans.tables import write_table
from wherry.resources.kind import ObjectRef
from wherry.resources.models import Model
from wherry.util.units import human_size
from wherry.util.wording import counted, human_duration, human_time

_WARNINGS_SHOWN = 20


async def report(session: Session, name: str, output: str, *, only_totals: bool) -> None:
    plan = (await find_plan(session, name)).obj
    found = await PlanStore(await session.kube(), ObjectRef.of(plan)).read()
    made = report_of(found.roster, found.members, session.namespace)
    totals = [*(wave.totals for wave in made.waves), made.totals]
    if output == "html":
        from wherry.plans.report.page import render

        sys.stdout.write(render(made, plan, datetime.now(UTC)))
    elif output == "table":
        if not only_totals:
            _print_vms(made)
        _print_totals(totals)
    elif only_totals:
        _print_records(Totals, totals, output)
    else:
        _print_records(Row, made.rows, output)


def _print_records(model: type[Model], records: Sequence[Model], output: str) -> None:
    if output != "csv":
        return print_document([record.model_dump(mode="json") for record in records], output)
    headings = [field.title for field in model.model_fields.values()]
    sys.stdout.buffer.write(write_table([headings, *map(_cells, records)]).encode())
    return None


def _cells(record: Model) -> list[str | int | None]:
    cells = record.model_dump(mode="json", by_alias=False)
    for name, value in record:
        if isinstance(value, bool):
            cells[name] = "yes" if value else "no"
        elif isinstance(value, list):
            cells[name] = "; ".join(map(str, value))
    return list(cells.values())


def _print_vms(made: Report) -> None:
    headings = "WAVE", "VM", "STATE", "TARGET", "SIZE", "SHUT DOWN (UTC)", "DOWNTIME", "MESSAGE"
    rows = (
        [
            *(row.wave, row.vm, row.standing, row.new_vm, human_size(row.bytes)),
            *(_time(row.shutdown_time), _duration(row.downtime_seconds), _message(row)),
        ]
        for row in made.rows
    )
    print_table([headings, *rows])
    _print_warnings([row for row in made.rows if not row.has_moved])
    print()


def _message(row: Row) -> str:
    earlier = (f"earlier: {attempt}" for attempt in row.earlier_attempts[-1:])
    return "; ".join(filter(None, [row.news, *earlier]))


def _print_warnings(rows: list[Row]) -> None:
    """Most VMs have the same few, which would bury the table."""
    sharing = defaultdict(list)
    for row in rows:
        for warning in row.warnings:
            sharing[warning].append(row.vm)
    if sharing:
        print("\nWarnings:")
    for warning in sorted(sharing, key=lambda one: -len(sharing[one]))[:_WARNINGS_SHOWN]:
        print(f"  {some_names(sharing[warning])}\n    {plain(warning)}")
    if (more := len(sharing) - _WARNINGS_SHOWN) > 0:
        print(f"  {more:,} more; -o csv has all")


def _print_totals(totals: list[Totals]) -> None:
    headings = ["WAVE", "MOVED", "FAILED", "ROLLED BACK", "SIZE", "FIRST SHUTDOWN (UTC)", "TOOK"]
    rows = (
        [
            *(one.wave or "(all)", f"{one.moved}/{one.vms}", one.failed, one.rolled_back),
            *(human_size(one.bytes), _time(one.first_shutdown_time), _duration(one.seconds)),
            *map(_duration, (one.typical_downtime_seconds, one.longest_downtime_seconds)),
        ]
        for one in totals
    )
    print_table([[*headings, "TYPICAL DOWNTIME", "LONGEST"], *rows])
    print(f"\n{counted(totals[-1].vms)}, {human_size(totals[-1].bytes)} to copy in all")


def _time(time: datetime | None) -> str | None:
    return human_time(time) if time else None


def _duration(seconds: float | None) -> str | None:
    return None if seconds is None else human_duration(seconds)

"""A plan's report: one row for each VM."""

import sys

from starter.cli.actions.display import print_document, print_table
from starter.cli.actions.find import find_plan
from starter.cli.actions.session import Session
from wherry.plans.members import Member, MemberState
from wherry.plans.store import PlanStore
from wherry.plans.tables import write_table
from wherry.resources.kind import ObjectRef
from wherry.resources.objects import Object, dig
from wherry.util.units import human_size

_HEADINGS = {
    "wave": "Wave",
    "vm": "VM",
    "folder": "Folder",
    "state": "State",
    "bytes": "Bytes",
    "downtimeSeconds": "Downtime seconds",
    "target": "Target name",
    "import": "Import",
    "reason": "Reason",
    "message": "Message",
}


async def report(session: Session, name: str, output: str) -> None:
    plan = ObjectRef.of((await find_plan(session, name)).obj)
    store = PlanStore(await session.kube(), plan)
    rows = [_row(member) for member in (await store.read())[1]]
    if output == "csv":
        table = [list(_HEADINGS.values()), *([row[key] for key in _HEADINGS] for row in rows)]
        sys.stdout.buffer.write(write_table(table).encode())
    elif output == "table":
        columns = ("wave", "vm", "state", "size", "downtime", "message")
        shown = [_for_people(row) for row in rows]
        print_table([[c.upper() for c in columns], *([row[c] for c in columns] for row in shown)])
        print(f"\n{len(rows)} VMs, {human_size(sum(row['bytes'] for row in rows))} to copy in all")
    else:
        print_document(rows, output)


def _row(member: Member) -> Object:
    warnings = (finding["message"] for finding in dig(member.obj, "status", "findings", default=[]))
    waits_for = member.is_waiting and dig(member.obj, "status", "message")
    is_queued = member.is_waiting and member.state is MemberState.IMPORTING
    return {
        "wave": member.entry.wave,
        "vm": member.entry.name,
        "folder": member.entry.folder,
        "state": "Waiting" if is_queued else member.state.value,
        "bytes": member.bytes,
        "downtimeSeconds": member.downtime,
        "target": dig(member.obj, "status", "importedVirtualMachineName"),
        "import": member.import_name,
        "reason": member.reason,
        "message": member.message or waits_for or "; ".join(warnings),
    }


def _for_people(row: Object) -> Object:
    seconds = row["downtimeSeconds"]
    downtime = None if seconds is None else f"{seconds} s"
    return row | {"size": human_size(row["bytes"]), "downtime": downtime}

"""Showing a job: once, or until it ends."""

import asyncio
import sys

from starter.cli.actions.display import age, note, plain, print_document, print_table, show_progress
from starter.cli.actions.jobs import Job, ObjectJob
from starter.cli.actions.session import Session
from starter.cli.options import Format
from wherry.errors import Permanent
from wherry.resources.guest import ConversionStatus
from wherry.resources.objects import Object
from wherry.resources.warm import WarmStatus
from wherry.util.units import human_size


async def follow(session: Session, job: Job, output: Format, *, cancelled: bool = False) -> None:
    """Raises if the job fails. With -o, standard output holds nothing but the document."""
    out = sys.stdout if output is Format.TABLE else sys.stderr
    try:
        end = await show_progress(job.updates(), out)
    except asyncio.CancelledError:
        back = session.command("status", "--follow", job.name)
        note(f"\nDetached; {job.name} goes on. To come back: {back}")
        raise
    if output is not Format.TABLE:
        print_document(await job.document(), output)
    if url := (await job.summary()).url:
        print(f"Temporal UI: {url}", file=out)
    if end.state == "Stalled" and not (cancelled and end.reason == "Cancelled"):
        raise Permanent(end.reason, f"{job.name}: {plain(end.message)}")
    print(plain(end.message), file=out)


async def show_status(job: Job, output: Format) -> None:
    if output is not Format.TABLE:
        return print_document(await job.document(), output)
    summary = await job.summary()
    status = job.obj.get("status", {}) if isinstance(job, ObjectJob) else {}
    if isinstance(job, ObjectJob) and (now := await job.since()):
        summary = summary.model_copy(update=now.model_dump(include={"state", "reason", "message"}))
    downtime, conversion = status.get("downtimeSeconds"), status.get("conversion")
    facts = {
        "Name": summary.name,
        "Namespace": summary.namespace,
        "State": f"{summary.state} ({summary.reason})",
        "Message": summary.message,
        "Progress": summary.progress,
        **_warm_facts(await job.warm() if summary.state == "Reconciling" else None),
        "Conversion": conversion and ConversionStatus.model_validate(conversion).summary,
        "Proved": "; ".join(status.get("proved", [])),
        "Downtime": None if downtime is None else f"{downtime} s",
        "Age": age(summary.started),
        "Workflow": summary.workflow_id,
        "Temporal UI": summary.url,
    }
    print_table([(f"{name}:", value) for name, value in facts.items() if value])
    for table in _tables(status):
        if len(table) > 1:
            print()
            print_table(table)
    return None


def _warm_facts(warm: WarmStatus | None) -> dict[str, str | None]:
    if warm is None:
        return {}
    standing = "verified" if warm.verified else "in sync" if warm.in_sync else "not yet in sync"
    estimate, rehearsal = warm.estimated_downtime_seconds, warm.rehearsal
    converting = warm.estimated_conversion_seconds
    return {
        "Passes": f"{warm.passes}, {standing}",
        "Lag": age(warm.synced_at) if warm.synced_at else None,
        "Estimated downtime": None if estimate is None else f"{estimate} s",
        "Of that, conversion": None if converting is None else f"{converting} s",
        "Rehearsal": f"{rehearsal.phase}: {rehearsal.message}" if rehearsal else None,
        "Last failed cutover": warm.last_cutover_failure,
    }


def _tables(status: Object) -> list[list[list[object]]]:
    def table(field: str, *columns: str) -> list[list[object]]:
        rows = [[item.get(column) for column in columns] for item in status.get(field) or []]
        return [[column.upper().removesuffix("NAME") or "NAME" for column in columns], *rows]

    waves = [wave | {"size": human_size(wave["bytes"])} for wave in status.get("waves", [])]
    status = status | {"waves": waves}
    return [
        table("findings", "severity", "reason", "message", "remedy"),
        table("waves", "name", "vms", "waiting", "importing", "succeeded", "failed", "size"),
        table("problems", "vm", "reason", "message"),
        table("vms", "id", "state", "reason", "message"),
    ]

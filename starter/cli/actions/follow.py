"""Showing a job: once, or until it ends."""

import asyncio
import sys
from collections.abc import Collection

from pydantic.alias_generators import to_snake

from starter.cli.actions.display import age, note, plain, print_document, print_table, show_progress
from starter.cli.actions.job import Job
from starter.cli.actions.jobs import ObjectJob
from starter.cli.actions.session import Session
from starter.cli.options import Format
from wherry.errors import Permanent
from wherry.resources.guest import ConversionStatus
from wherry.resources.imports import rollback_failure
from wherry.resources.objects import Object, dig
from wherry.resources.warm import WarmStatus
from wherry.util.units import human_size


async def follow(
    session: Session, job: Job, output: Format, *, wanted: Collection[str] = ()
) -> None:
    """Raises if the job stalls for a reason that is not `wanted`, or was not rolled back as asked.

    With -o, standard output holds nothing but the document.
    """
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
    obj = job.obj if isinstance(job, ObjectJob) else {}
    if dig(obj, "spec", "rollback") and (refusal := rollback_failure(obj)):
        raise Permanent(
            refusal["reason"], f"{job.name} was not rolled back: {plain(refusal['message'])}"
        )
    message = _without_pointer(end.message)
    if end.state == "Stalled" and end.reason not in wanted:
        if output is Format.TABLE and dig(obj, "status", "problems"):
            print_table(_table(obj["status"]["problems"], "vm", "reason", "message"))
        raise Permanent(end.reason, f"{job.name}: {message}")
    print(message, file=out)


def _without_pointer(message: str) -> str:
    """The command shows the problems themselves."""
    return (
        plain(message).replace("; see status.problems,", ";").replace("; see status.problems", "")
    )


async def show_status(job: Job, output: Format) -> None:
    if output is not Format.TABLE:
        return print_document(await job.document(), output)
    summary = await job.summary()
    obj = job.obj if isinstance(job, ObjectJob) else {}
    status = obj.get("status", {})
    if isinstance(job, ObjectJob) and (now := await job.since()):
        summary = summary.model_copy(update=now.model_dump(include={"state", "reason", "message"}))
    downtime, conversion = status.get("downtimeSeconds"), status.get("conversion")
    is_same = summary.word.replace(" ", "").lower() == summary.reason.lower()
    facts = {
        "Name": summary.name,
        "Namespace": summary.namespace,
        "State": summary.word if is_same else f"{summary.word} ({summary.reason})",
        "Subject": summary.subject,
        "Message": _without_pointer(summary.message),
        "Progress": summary.progress,
        "Down": ", ".join(status.get("down") or []),
        "Not approved": ", ".join(status.get("unapproved") or []),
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


def _table(items: list[Object], *columns: str) -> list[list[object]]:
    rows = [[item.get(column) for column in columns] for item in items]
    return [[to_snake(column).upper().replace("_", " ") for column in columns], *rows]


def _tables(status: Object) -> list[list[list[object]]]:
    waves = [wave | {"size": human_size(wave.get("bytes", 0))} for wave in status.get("waves", [])]
    counts = ["vms", "waiting", "importing", "down", "succeeded", "failed"]
    counts += ["rolledBack"] * any(wave.get("rolledBack") for wave in waves)
    return [
        _table(status.get("findings") or [], "severity", "reason", "message", "remedy"),
        _table(waves, "name", *counts, "size"),
        _table(status.get("problems") or [], "vm", "reason", "message"),
        _table(status.get("vms") or [], "id", "state", "reason", "message"),
    ]

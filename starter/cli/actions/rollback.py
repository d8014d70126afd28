"""Taking an import, a wave or a plan back to the source."""

import sys

import typer

from starter.cli.actions.display import note, plain
from starter.cli.actions.find import find_job
from starter.cli.actions.follow import follow
from starter.cli.actions.jobs import ObjectJob
from starter.cli.actions.session import Session
from starter.cli.options import Format
from wherry.errors import Permanent
from wherry.resources.imports import ROLLED_BACK_REASON, is_rolled_back
from wherry.resources.objects import dig


async def warn(session: Session, name: str, wave: str | None) -> tuple[str, bool]:
    """Returns what would be rolled back, and whether anything would."""
    job = await find_job(session, name)
    await job.require_way_back(wave)
    what = f"wave {wave} of {job.name}" if wave else job.name
    obj = job.obj if isinstance(job, ObjectJob) else {}
    if is_rolled_back(obj):
        print(f"{what} has been rolled back already: {plain(obj['status']['message'])}")
        return what, False
    note(
        "warning: whatever was written since the cutover does not return to the source. "
        "It stays in the new volumes, which are kept."
    )
    if (origin := dig(obj, "status", "origin")) and not origin.get("wasRunning"):
        note(f"warning: {plain(origin['name'])} was off before the import, and will stay off.")
    if isinstance(job, ObjectJob) and job.plan:
        note(f"warning: plan/{job.plan} counts this against its failureBudget, and may stop.")
    return what, True


def confirm(what: str) -> None:
    is_asked = sys.stdin is not None and sys.stdin.isatty()
    if is_asked and not typer.confirm(f"Take {what} back to the source?", err=True):
        raise Permanent("Declined", "nothing was rolled back")


async def roll_back(session: Session, name: str, wave: str | None, *, detach: bool) -> None:
    job = await find_job(session, name)
    rollback = await job.roll_back(wave)
    print(f"{f'wave {wave} of ' if wave else ''}{job.name} is being rolled back", flush=True)
    if not detach:
        # An import that was still under way ends as cancelled.
        await follow(session, rollback, Format.TABLE, wanted=(ROLLED_BACK_REASON, "Cancelled"))

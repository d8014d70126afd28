"""Asking a warm import for a rehearsal, and waiting for its outcome."""

import asyncio
from datetime import UTC, datetime

from starter.cli.actions.display import note, plain
from starter.cli.actions.find import find_job
from starter.cli.actions.session import Session
from wherry.errors import Permanent
from wherry.resources.models import parse
from wherry.resources.warm import Rehearsal, RehearsalStatus

_POLL_SECONDS = 0.5


async def rehearse(
    session: Session, name: str, network: str | None, keep_seconds: int, *, detach: bool
) -> None:
    label = datetime.now(UTC).isoformat(timespec="milliseconds")
    fields = {"name": label, "network": network, "keepSeconds": keep_seconds}
    asked, job = parse(Rehearsal, fields, "rehearsal"), await find_job(session, name)
    if (warm := await job.warm()) is None:
        raise Permanent("NotPossible", f"{job.name} is no warm import, so it has no copy to boot")
    if not (warm.in_sync or detach):
        message = f"{job.name} is not in sync yet; with --detach, it rehearses as soon as it is"
        raise Permanent("NotPossible", message)
    await job.rehearse(asked)
    print(f"{job.name} rehearses {f'on {network}' if network else 'with no NIC'}", flush=True)
    if detach:
        return
    try:
        outcome = await _outcome(session, job.name, asked, warm.rehearsal)
    except asyncio.CancelledError:
        note(f"\nDetached; the rehearsal goes on. To see it: {session.command('status', job.name)}")
        raise
    if outcome.phase == "Failed":
        raise Permanent("RehearsalFailed", f"{job.name}: {plain(outcome.message)}")
    if conversion := outcome.conversion:
        print(plain(conversion.summary))
        for finding in conversion.findings or []:
            note(f"Warning: {plain(finding)}")
    print(plain(outcome.message))
    if outcome.phase == "Kept":
        print(f"VirtualMachine {outcome.virtual_machine} stays for {keep_seconds} s")


async def _outcome(
    session: Session, name: str, asked: Rehearsal, earlier: RehearsalStatus | None
) -> RehearsalStatus:
    while True:
        job = await find_job(session, name)
        warm = await job.warm()
        if (last := warm and warm.rehearsal) and last.name == asked.name:
            if last.phase != "Booting":
                return last
        elif (summary := await job.summary()).state != "Reconciling":
            raise Permanent("NotPossible", f"{name} has ended without it: {summary.reason}")
        elif last and last.name != (earlier and earlier.name):
            raise Permanent("NotPossible", f"rehearsal {last.name} has taken its place")
        await asyncio.sleep(_POLL_SECONDS)

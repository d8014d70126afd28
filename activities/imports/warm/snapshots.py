"""Which snapshots are ours, and their removal.

A name holds the import's key and the attempt's number. An attempt removes only those up to its own,
so one that has been replaced cannot take a snapshot from its successor.
"""

import math
from contextlib import suppress
from functools import partial

from activities.common.context import ActivityContext
from activities.common.implementation import implements
from activities.imports.common import journal_of
from activities.imports.warm.common import snapshots_of
from wherry.contracts import warm as contracts
from wherry.contracts.imports import ImportInput, ResolvedImport
from wherry.errors import Permanent, WherryError
from wherry.imports.source import VmGone
from wherry.imports.warm.snapshots import Snapshots


def snapshot_name(key: str, attempt: int) -> str:
    return f"wherry-{key}-{attempt}"


def is_ours(key: str, up_to_attempt: float, name: str) -> bool:
    attempt = name.rpartition("-")[2]
    is_marked = attempt.isdecimal() and name == snapshot_name(key, int(attempt))
    return is_marked and int(attempt) <= up_to_attempt


async def remove_up_to(ctx: ActivityContext, snapshots: Snapshots, attempt: float) -> None:
    await snapshots.remove(partial(is_ours, journal_of(ctx).key, attempt))


async def remove_by_any_login(
    ctx: ActivityContext, resolved: ResolvedImport, snapshots: Snapshots, attempt: float
) -> None:
    """The open login may have expired, and a new one may meet a changed password."""
    try:
        await remove_up_to(ctx, snapshots, attempt)
    except WherryError:
        async with snapshots_of(ctx, resolved) as afresh:
            await remove_up_to(ctx, afresh, attempt)


async def require_none(snapshots: Snapshots, resolved: ResolvedImport) -> None:
    if names := ", ".join(map(repr, await snapshots.names())):
        message = f"{resolved.vm.name} has the snapshot {names}, and passes go on once it is gone"
        raise Permanent(contracts.FOREIGN_SNAPSHOT, message)


@implements(contracts.REMOVE_SNAPSHOTS)
async def remove_snapshots(ctx: ActivityContext, request: ImportInput) -> None:
    if direct := (await journal_of(ctx).update_unless_failed()).direct:
        async with snapshots_of(ctx, request.resolved) as snapshots:
            await remove_up_to(ctx, snapshots, direct.attempt)


async def leave_as_found(ctx: ActivityContext, resolved: ResolvedImport) -> None:
    """At the import's end. A snapshot that is left behind grows until its datastore is full."""
    journal = journal_of(ctx)
    # Without the journal there may be no credentials left, and the run must end all the same.
    with suppress(VmGone if await journal.read() else WherryError):
        async with snapshots_of(ctx, resolved) as snapshots:
            await remove_up_to(ctx, snapshots, math.inf)
            await snapshots.restore_tracking()

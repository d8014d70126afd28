"""What the activities of a warm import share."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from activities.common.context import ActivityContext
from activities.imports.common import journal_of, source_of
from wherry.contracts.base import StatusUpdate
from wherry.contracts.imports import ResolvedImport
from wherry.errors import Permanent
from wherry.imports.journal import JournalRecord
from wherry.imports.warm.snapshots import Snapshots, WarmSource
from wherry.imports.warm.standing import Standing
from wherry.resources.models import parse
from wherry.resources.objects import dig
from wherry.resources.warm import Warm, WarmStatus


async def standing_of(ctx: ActivityContext, entry: JournalRecord | None = None) -> Standing:
    """Edits of `spec.warm` count, but not its removal, nor one that is invalid."""
    entry = entry or await journal_of(ctx).update_unless_failed()
    warm = entry.resolved.spec.warm or Warm()
    obj = await ctx.kube.resolve(ctx.owner) if ctx.owner else None
    if (live := dig(obj, "spec", "warm")) is not None:
        with suppress(Permanent):
            warm = parse(Warm, live, "spec.warm")
    return Standing(entry, warm)


async def show(ctx: ActivityContext, status: WarmStatus) -> None:
    await ctx.write_progress(StatusUpdate(owner=ctx.owner, fields={"warm": status.wire()}))


@asynccontextmanager
async def snapshots_of(ctx: ActivityContext, resolved: ResolvedImport) -> AsyncIterator[Snapshots]:
    async with source_of(ctx, resolved) as source:
        assert isinstance(source, WarmSource)
        yield source.snapshots(resolved.vm, resolved.spec, journal_of(ctx))

"""The rate at which one import may read from its source."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import get_args
from weakref import WeakValueDictionary

from activities.common.context import ActivityContext
from activities.imports.common import current_source, journal_of
from activities.imports.queue import SlotUse, source_slot_subject
from wherry.contracts.imports import ResolvedImport
from wherry.errors import WherryError
from wherry.resources.models import bytes_per_second
from wherry.util.rate import RateLimit


class _Limits(WeakValueDictionary[str, RateLimit]):
    """All disks of an import are read by one worker, and share one of these."""


@asynccontextmanager
async def bandwidth_of(ctx: ActivityContext, resolved: ResolvedImport) -> AsyncIterator[RateLimit]:
    limit = ctx.env.shared(_Limits).setdefault(journal_of(ctx).key, RateLimit())
    limit.rate = await _rate(ctx, resolved)

    async def keep_adjusting() -> None:
        while True:
            # Soon, where other imports take their shares. Else only to notice an edit.
            is_shared = limit.rate not in (None, bytes_per_second(resolved.spec.bandwidth_limit))
            settings = ctx.settings
            await asyncio.sleep(settings.poll_seconds if is_shared else settings.resync_seconds)
            with suppress(WherryError):
                limit.rate = await _rate(ctx, resolved)

    adjusting = asyncio.create_task(keep_adjusting())
    try:
        yield limit
    finally:
        adjusting.cancel()


async def _rate(ctx: ActivityContext, resolved: ResolvedImport) -> float | None:
    """The source's limit is divided evenly among the imports that hold its slots."""
    rates: list[float | None] = [bytes_per_second(resolved.spec.bandwidth_limit)]
    source, _ = await current_source(ctx.kube, ctx.settings, resolved.source)
    if total := bytes_per_second(source.spec.get("bandwidthLimit")):
        locks = [ctx.lock(source_slot_subject(source, use)) for use in get_args(SlotUse)]
        holders = {holder for lock in locks for holder in await lock.holders(prune=False)}
        rates.append(total / max(1, len(holders)))
    return min(filter(None, rates), default=None)

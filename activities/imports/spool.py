"""An import's room in this worker's spool."""

import asyncio

from activities.common.context import ActivityContext
from activities.common.implementation import implements
from activities.imports.common import journal_of
from activities.imports.guard import Guard
from activities.imports.running_exports import RunningExports
from wherry.contracts import imports as contracts
from wherry.contracts.imports import ImportInput, ReleaseSpoolInput
from wherry.errors import Permanent, Transient
from wherry.imports.preflight import no_room
from wherry.imports.safety import GuardedAction, Refusal, Verdict
from wherry.util.threads import in_thread
from wherry.util.units import human_size
from wherry.util.waiting import Waiting

# A retry may land on a worker with more room.
_RESERVE_ATTEMPTS = 3


class _Reserving(asyncio.Lock):
    """Keeps two imports from taking the same room."""


@implements(contracts.RESERVE_SPOOL)
async def reserve_spool(ctx: ActivityContext, request: ImportInput) -> str:
    """Waits for other imports to make room, unless the source is off already."""
    journal, spool, needed = journal_of(ctx), ctx.env.spool, request.resolved.spool_bytes
    entry = await journal.update_unless_failed()

    def reserve() -> Waiting | None:
        if needed <= (room := spool.room(journal.key)):
            spool.reserve(journal.key, ctx.lock_owner, needed)
            return None
        if ctx.info.attempt < _RESERVE_ATTEMPTS:
            raise Transient("NoSpoolRoom", str(no_room(needed, room)))
        if not entry.shutdown_asked_at:
            room = spool.room(journal.key, once_others_end=True)
        if needed > room:
            raise Permanent("NoSpoolRoom", str(no_room(needed, room)))
        return Waiting(f"other imports to free {human_size(needed)} of the spool")

    async def reserved() -> Waiting | None:
        async with ctx.env.shared(_Reserving):
            return await in_thread(reserve)

    await ctx.wait_until(reserved, seconds=request.resolved.spec.timeouts.queue_seconds)
    await journal.update_unless_failed(worker=ctx.env.own_queue)
    return ctx.env.own_queue


@implements(contracts.RELEASE_SPOOL)
async def release_spool(ctx: ActivityContext, release: ReleaseSpoolInput) -> None:
    spool, journal = ctx.env.spool, journal_of(ctx)
    key = journal.key
    await ctx.env.shared(RunningExports).stop(spool.root / key)
    if (entry := await journal.read()) is None:
        return  # The sweeper knows whether it is still wanted.
    guard = Guard(ctx, entry.resolved)
    if await in_thread(lambda: spool.has_finished_disks(key)):
        decision = await guard.decide(GuardedAction.DELETE_SPOOL)
    else:
        decision = Verdict.GO
    if decision is Refusal.LAST_COPY:
        await in_thread(lambda: spool.keep(key, last_copy=True))
        message = f"{guard.explain(decision)}, so {spool.root / key} stays until you delete it"
        await ctx.report_message(message, reason=decision.reason, warning=True)
    elif release.keep:
        await in_thread(lambda: spool.keep(key))
    elif decision is Verdict.GO:
        await in_thread(lambda: spool.remove(key))

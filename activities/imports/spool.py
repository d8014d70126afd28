"""An import's room in this worker's spool."""

import asyncio

from activities.common.context import Attempt, Waiting
from activities.common.implementation import implements
from activities.imports.common import journal_of
from activities.imports.guard import Guard
from activities.imports.running_exports import RunningExports
from wherry.contracts import imports as steps
from wherry.contracts.imports import Planned, SpoolRelease
from wherry.errors import Permanent, Transient
from wherry.imports.preflight import no_room
from wherry.imports.safety import Action, Refusal, Verdict
from wherry.util.threads import in_thread
from wherry.util.units import human_size

# A retry may land on a worker with more room.
_RESERVE_ATTEMPTS = 3


class _Reserving(asyncio.Lock):
    """Keeps two imports from taking the same room."""


@implements(steps.RESERVE_SPOOL)
async def reserve_spool(at: Attempt, about: Planned) -> str:
    """Waits for other imports to make room, unless the source is off already."""
    journal, spool, needed = journal_of(at), at.env.spool, about.plan.spool_bytes
    entry = await journal.proceed()

    def reserve() -> Waiting | None:
        if needed <= (room := spool.room(journal.key)):
            spool.reserve(journal.key, at.holder, needed)
            return None
        if at.info.attempt < _RESERVE_ATTEMPTS:
            raise Transient("NoSpoolRoom", str(no_room(needed, room)))
        if not entry.shutdown_asked_at:
            room = spool.room(journal.key, once_others_end=True)
        if needed > room:
            raise Permanent("NoSpoolRoom", str(no_room(needed, room)))
        return Waiting(f"other imports to free {human_size(needed)} of the spool")

    async def reserved() -> Waiting | None:
        async with at.env.shared(_Reserving):
            return await in_thread(reserve)

    await at.until(reserved, seconds=about.plan.spec.timeouts.queue_seconds)
    await journal.proceed(worker=at.env.own_queue)
    return at.env.own_queue


@implements(steps.RELEASE_SPOOL)
async def release_spool(at: Attempt, release: SpoolRelease) -> None:
    spool, journal = at.env.spool, journal_of(at)
    key = journal.key
    await at.env.shared(RunningExports).stop(spool.root / key)
    if (entry := await journal.read()) is None:
        return  # The sweeper knows whether it is still wanted.
    guard = Guard(at, entry.plan)
    if await in_thread(lambda: spool.has_finished_disks(key)):
        decision = await guard.decide(Action.DELETE_SPOOL)
    else:
        decision = Verdict.GO
    if decision is Refusal.LAST_COPY:
        await in_thread(lambda: spool.keep(key, last_copy=True))
        message = f"{guard.explain(decision)}, so {spool.root / key} stays until you delete it"
        await at.say(message, reason=decision.reason, warning=True)
    elif release.keep:
        await in_thread(lambda: spool.keep(key))
    elif decision is Verdict.GO:
        await in_thread(lambda: spool.remove(key))

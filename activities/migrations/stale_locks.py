"""Finding a Virtink lock that nobody will release."""

from datetime import UTC, datetime

from activities.common.context import Attempt
from activities.common.implementation import implements
from activities.migrations.migrate import backends
from wherry.contracts.migrations import FIND_STALE_LOCK, RUN_TICKET, Move, Orphan, StaleLock
from wherry.resources.migrations import LIVE_MIGRATION, VIRTINK_MIGRATION, is_over
from wherry.resources.objects import FINALIZER, finalizers
from wherry.temporal.status import is_open


@implements(FIND_STALE_LOCK)
async def find(at: Attempt, given: StaleLock) -> Orphan:
    # The VM first: a holder exists before its lock does, so a later listing cannot miss it.
    guest = await backends(at)["Virtink"].find(given.namespace, given.vm_name)
    if not guest or not guest.held_by or await _is_wanted(at, given.namespace, guest.held_by):
        return Orphan()
    now = datetime.now(UTC)
    return Orphan(move=Move(guest=guest, ticket=guest.held_by, started_at=now, deadline=now))


async def _is_wanted(at: Attempt, namespace: str, ticket: str) -> bool:
    if ticket.startswith(RUN_TICKET):
        return await is_open(at.env.temporal, ticket.removeprefix(RUN_TICKET))
    for kind in (VIRTINK_MIGRATION, LIVE_MIGRATION):
        for holder in await at.kube.list(kind, namespace):
            if holder["metadata"]["uid"] == ticket:
                return FINALIZER in finalizers(holder) or not is_over(holder)
    return False

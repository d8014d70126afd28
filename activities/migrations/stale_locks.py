"""Finding a Virtink lock that nobody will release."""

from datetime import UTC, datetime

from activities.common.context import ActivityContext
from activities.common.implementation import implements
from activities.migrations.migrate import backends
from wherry.contracts.migrations import (
    FIND_STALE_LOCK,
    RUN_LOCK_PREFIX,
    MigrationAttempt,
    StaleLockResult,
    SweepRequest,
)
from wherry.resources.migrations import LIVE_MIGRATION, VIRTINK_MIGRATION, is_finished
from wherry.resources.objects import FINALIZER, finalizers
from wherry.temporal.status import is_open


@implements(FIND_STALE_LOCK)
async def find(ctx: ActivityContext, request: SweepRequest) -> StaleLockResult:
    # The VM first: a holder exists before its lock does, so a later listing cannot miss it.
    guest = await backends(ctx)["Virtink"].find(request.namespace, request.vm_name)
    if not guest or not guest.held_by or await _is_wanted(ctx, request.namespace, guest.held_by):
        return StaleLockResult()
    now = datetime.now(UTC)
    return StaleLockResult(
        move=MigrationAttempt(guest=guest, lock_id=guest.held_by, started_at=now, deadline=now)
    )


async def _is_wanted(ctx: ActivityContext, namespace: str, lock_id: str) -> bool:
    if lock_id.startswith(RUN_LOCK_PREFIX):
        return await is_open(ctx.env.temporal, lock_id.removeprefix(RUN_LOCK_PREFIX))
    for kind in (VIRTINK_MIGRATION, LIVE_MIGRATION):
        for holder in await ctx.kube.list(kind, namespace):
            if holder["metadata"]["uid"] == lock_id:
                return FINALIZER in finalizers(holder) or not is_finished(holder)
    return False

"""The pass that follows the shutdown. Its snapshot stays until one of the two VMs runs."""

import asyncio
import random
from datetime import UTC, datetime

from activities.common.context import ActivityContext
from activities.common.implementation import implements
from activities.imports.direct.attempt import Attempt
from activities.imports.guard import Guard
from activities.imports.progress import count_exported
from activities.imports.warm.common import snapshots_of, standing_of
from activities.imports.warm.disks import Disks, at_new_snapshot, update_passes
from activities.imports.warm.snapshots import remove_up_to
from wherry.contracts import warm as contracts
from wherry.contracts.imports import CopyInput
from wherry.errors import Permanent, Transient
from wherry.imports.direct.warm_records import PassesRecord
from wherry.imports.safety import GuardedAction
from wherry.resources.warm import Warm, WarmStatus
from wherry.transfer.protocol import FENCED


@implements(contracts.COPY_LAST_PASS)
async def copy_last_pass(ctx: ActivityContext, request: CopyInput) -> WarmStatus:
    standing, resolved = await standing_of(ctx), request.resolved
    entry, warm = standing.entry, standing.warm
    if entry.direct and entry.direct.holds(request.disk_revision, len(resolved.disks)):
        return standing.status()
    limit = warm.max_downtime_seconds + resolved.spec.timeouts.overrun_seconds
    may_wait = warm.on_overrun == "Wait"
    try:
        # From now: after a worker's death, one more try is quicker than the way back.
        async with asyncio.timeout(None if may_wait else limit) as overrun:
            await _copy(ctx, request, warm, overrun)
    except TimeoutError:
        raise _overrun(f"the last pass has not ended in {limit} s") from None
    except Transient as error:
        is_late = (
            datetime.now(UTC) - (entry.stopped_at or datetime.now(UTC))
        ).total_seconds() > limit
        if is_late and not (may_wait or warm.full_comparison or error.reason == FENCED):
            raise _overrun(f"the last pass has failed for {limit} s: {error.message}") from None
        raise
    return (await standing_of(ctx)).status()


async def _copy(
    ctx: ActivityContext, request: CopyInput, warm: Warm, overrun: asyncio.Timeout
) -> None:
    resolved, revision = request.resolved, request.disk_revision
    async with Attempt.begun(ctx, resolved) as attempt:
        guard = Guard(ctx, resolved, revision)
        await guard.require(GuardedAction.WRITE_LAST_PASS)
        before = attempt.record.passes or PassesRecord()
        async with snapshots_of(ctx, resolved) as snapshots:
            # Only ours. With the VM off, there is no time to wait for a backup's.
            await remove_up_to(ctx, snapshots, attempt.record.attempt)
            async with at_new_snapshot(ctx, resolved, attempt, snapshots) as disks:
                await disks.catch_up()
                await _sweep_what_was_reset(disks, warm)
                if warm.full_comparison or not await _samples_match(disks, warm):
                    overrun.reschedule(None)
                    await _compare_in_full(disks, revision)
        repaired = before.repaired + sum(sync.repaired for sync in disks.syncs)
        read_bytes = sum(sync.read_bytes for sync in disks.syncs)
        await update_passes(
            attempt,
            count=before.count + 1,
            in_sync=True,
            synced_at=disks.taken_at,
            last=before.last and before.last.model_copy(update={"read_bytes": read_bytes}),
            repaired=repaired,
        )
        for index, disk in enumerate(resolved.disks):
            await attempt.update_volume(index, is_complete=True, disk_revision=revision)
            count_exported(disk.capacity)


async def _sweep_what_was_reset(disks: Disks, warm: Warm) -> None:
    if unswept := [sync for sync in disks.syncs if not sync.record.is_swept]:
        if warm.on_overrun != "Wait":
            why = unswept[0].started_over or "a disk is not copied whole"
            raise _overrun(f"{why}, so the last pass would have to read a whole disk")
        await disks.each(lambda sync: sync.sweep(None), "copying the disks")


async def _samples_match(disks: Disks, warm: Warm) -> bool:
    await disks.each(lambda sync: sync.compare_sample(random.Random()), "comparing a sample")
    # By the records, since an earlier attempt may have found a difference and repaired just that.
    differs = any(sync.record.has_failed_lately for sync in disks.syncs)
    if differs and warm.on_overrun != "Wait":
        message = "a sample of the disks differs where the source had listed no change"
        raise Permanent("ChangesNotListed", message)
    return not differs


async def _compare_in_full(disks: Disks, revision: str) -> None:
    """A retry goes on where the comparison for this shutdown has got to."""
    for index, sync in enumerate(disks.syncs):
        if disks.attempt.record.volumes[index].disk_revision != revision:
            sync.saved = sync.record.model_copy(update={"verified": 0})
            await disks.attempt.update_volume(index, sync=sync.saved, disk_revision=revision)
    await disks.each(lambda sync: sync.verify(None), "comparing every byte")


def _overrun(message: str) -> Permanent:
    return Permanent("CutoverOverrun", message)

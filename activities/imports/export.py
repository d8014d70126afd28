"""Exporting disks into this worker's spool."""

import asyncio
from contextlib import suppress

from temporalio import activity
from temporalio.service import RPCError

from activities.common.context import Attempt
from activities.common.implementation import implements, was_asked_to_stop
from activities.imports.common import journal_of, source_of
from activities.imports.guard import Guard
from activities.imports.progress import show_percent
from activities.imports.running_exports import RunningExports
from wherry.contracts import imports as steps
from wherry.contracts.imports import DiskJob, DiskProgress, Exported
from wherry.disks.writer import Transfer
from wherry.errors import BadTransfer, Permanent, Transient
from wherry.imports.safety import Action
from wherry.imports.spool import Sealed, Slot
from wherry.util.threads import in_thread
from wherry.vendors.destinations import destination

# Each signal adds four events to the history, so an import sends only about this many.
_SIGNALS = 12


@implements(steps.EXPORT_DISK)
async def export_disk(at: Attempt, job: DiskJob) -> Exported:
    slot = at.env.spool.slot(journal_of(at).key, job.epoch, job.index)
    try:
        sealed = await in_thread(slot.sealed) or await _follow(at, job, slot)
    except BadTransfer as error:
        failures, limit = await in_thread(slot.count_failure), at.settings.export_attempts
        kind = Transient if failures < limit else Permanent
        message = f"disk {job.index}: {error.message} (attempt {failures} of {limit})"
        raise kind(error.reason, message) from None
    await show_percent(at, job, "exported", 100)
    return Exported(
        directory=str(slot.directory), checksum=sealed.checksum, source_digest=sealed.source_digest
    )


async def _follow(at: Attempt, job: DiskJob, slot: Slot) -> Sealed:
    exports = at.env.shared(RunningExports)
    running = exports.join(slot, lambda transfer: _copy(at, job, slot, transfer))
    stride = max(10, 100 * len(job.plan.disks) // _SIGNALS)
    signalled = 0
    try:
        while not (await asyncio.wait([running.task], timeout=at.settings.poll_seconds))[0]:
            percent = running.transfer.percent
            at.has_got_to(job.disk.capacity * percent // 100)
            await show_percent(at, job, "exported", percent)
            if percent >= signalled + stride and at.info.attempt <= 2:
                await _signal(at, DiskProgress(index=job.index, percent=(signalled := percent)))
        return running.task.result()
    except asyncio.CancelledError:
        if was_asked_to_stop() or activity.is_worker_shutdown():
            await exports.stop(slot.directory)
        raise
    finally:
        exports.leave(running, at.settings.worker_lost_seconds)


async def _copy(at: Attempt, job: DiskJob, slot: Slot, transfer: Transfer) -> Sealed:
    plan, journal, spool = job.plan, journal_of(at), at.env.spool
    await journal.proceed()
    # The reservation is gone if the spool was swept or lost while the run was terminated.
    await in_thread(lambda: spool.reserve(journal.key, at.holder, plan.spool_bytes))
    await in_thread(lambda: spool.remove_stale(journal.key, job.epoch))
    async with source_of(at, plan) as source:
        await Guard(at, plan, job.epoch, source).require(Action.EXPORT)
        source_digest = await source.export(plan.vm, job.index, plan.spec, transfer, journal)
    image_format = plan.spec.image_format
    algorithm = destination(plan.destination, at.kube).checksum_algorithm
    checksum = await in_thread(lambda: transfer.seal(image_format, algorithm), transfer.stop)
    about = "The capacity of the disks exported, their empty parts included"
    activity.metric_meter().create_counter("wherry_exported_bytes", about).add(transfer.size)
    return await in_thread(lambda: slot.seal(image_format, checksum, source_digest))


async def _signal(at: Attempt, progress: DiskProgress) -> None:
    run = at.env.temporal.get_workflow_handle(at.holder.workflow_id)
    with suppress(RPCError):
        await run.signal(steps.DISK_PROGRESS_SIGNAL, progress)

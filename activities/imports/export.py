"""Exporting disks into this worker's spool."""

import asyncio
from contextlib import suppress

from temporalio import activity
from temporalio.service import RPCError

from activities.common.context import ActivityContext
from activities.common.implementation import implements, was_asked_to_stop
from activities.imports.common import journal_of, source_of
from activities.imports.guard import Guard
from activities.imports.progress import show_percent
from activities.imports.running_exports import RunningExports
from wherry.contracts import imports as contracts
from wherry.contracts.imports import DiskInput, DiskProgress, ExportResult
from wherry.disks.writer import DiskWriter
from wherry.errors import BadTransfer, Permanent, Transient
from wherry.imports.safety import GuardedAction
from wherry.imports.spool import CompletedCopy, SpooledDisk
from wherry.util.threads import in_thread
from wherry.vendors.destinations import ClusterDestinations

# Each signal adds four events to the history, so an import sends only about this many.
_SIGNALS = 12


@implements(contracts.EXPORT_DISK)
async def export_disk(ctx: ActivityContext, request: DiskInput) -> ExportResult:
    slot = ctx.env.spool.slot(journal_of(ctx).key, request.disk_revision, request.index)
    try:
        sealed = await in_thread(slot.sealed) or await _follow(ctx, request, slot)
    except BadTransfer as error:
        failures, limit = await in_thread(slot.count_failure), ctx.settings.export_attempts
        kind = Transient if failures < limit else Permanent
        message = f"disk {request.index}: {error.message} (attempt {failures} of {limit})"
        raise kind(error.reason, message) from None
    await show_percent(ctx, request, "exported", 100)
    return ExportResult(
        directory=str(slot.directory), checksum=sealed.checksum, source_digest=sealed.source_digest
    )


async def _follow(ctx: ActivityContext, request: DiskInput, slot: SpooledDisk) -> CompletedCopy:
    exports = ctx.env.shared(RunningExports)
    running = exports.join(slot, lambda writer: _copy(ctx, request, slot, writer))
    stride = max(10, 100 * len(request.resolved.disks) // _SIGNALS)
    signalled = 0
    try:
        while not (await asyncio.wait([running.task], timeout=ctx.settings.poll_seconds))[0]:
            percent = running.writer.percent
            ctx.note_progress(request.disk.capacity * percent // 100)
            await show_percent(ctx, request, "exported", percent)
            if percent >= signalled + stride and ctx.info.attempt <= 2:
                await _signal(
                    ctx, DiskProgress(index=request.index, percent=(signalled := percent))
                )
        return running.task.result()
    except asyncio.CancelledError:
        if was_asked_to_stop() or activity.is_worker_shutdown():
            await exports.stop(slot.directory)
        raise
    finally:
        exports.leave(running, ctx.settings.worker_lost_seconds)


async def _copy(
    ctx: ActivityContext, request: DiskInput, slot: SpooledDisk, writer: DiskWriter
) -> CompletedCopy:
    resolved, journal, spool = request.resolved, journal_of(ctx), ctx.env.spool
    await journal.update_unless_failed()
    # The reservation is gone if the spool was swept or lost while the run was terminated.
    await in_thread(lambda: spool.reserve(journal.key, ctx.lock_owner, resolved.spool_bytes))
    await in_thread(lambda: spool.remove_stale(journal.key, request.disk_revision))
    async with source_of(ctx, resolved) as source:
        await Guard(ctx, resolved, request.disk_revision, source).require(GuardedAction.EXPORT)
        source_digest = await source.export(
            resolved.vm, request.index, resolved.spec, writer, journal
        )
    image_format = resolved.spec.image_format
    algorithm = ClusterDestinations(ctx.kube).named(resolved.destination).checksum_algorithm
    checksum = await in_thread(lambda: writer.seal(image_format, algorithm), writer.stop)
    description = "The capacity of the disks exported, their empty parts included"
    activity.metric_meter().create_counter("wherry_exported_bytes", description).add(writer.size)
    return await in_thread(lambda: slot.seal(image_format, checksum, source_digest))


async def _signal(ctx: ActivityContext, progress: DiskProgress) -> None:
    run = ctx.env.temporal.get_workflow_handle(ctx.lock_owner.workflow_id)
    with suppress(RPCError):
        await run.signal(contracts.DISK_PROGRESS_SIGNAL, progress)

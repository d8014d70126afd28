"""Exporting disks into this worker's spool."""

from contextlib import suppress
from functools import partial

from temporalio.service import RPCError

from activities.common.context import ActivityContext
from activities.common.implementation import implements
from activities.imports.bandwidth import bandwidth_of
from activities.imports.common import journal_of, source_of, volumes_of
from activities.imports.guard import Guard
from activities.imports.progress import count_exported, show_percent
from activities.imports.running_exports import RunningExports
from wherry.contracts import imports as contracts
from wherry.contracts.imports import DiskInput, DiskProgress, ExportResult
from wherry.disks.writer import DiskWriter
from wherry.errors import BadTransfer, Permanent, Transient
from wherry.imports.safety import GuardedAction
from wherry.imports.spool import CompletedCopy, SpooledDisk
from wherry.util.threads import in_thread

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
    stride = max(10, 100 * len(request.resolved.disks) // _SIGNALS)
    signalled = 0

    async def show(running: DiskWriter) -> None:
        nonlocal signalled
        percent = running.percent
        ctx.note_progress(request.disk.capacity * percent // 100)
        await show_percent(ctx, request, "exported", percent)
        if percent >= signalled + stride and ctx.info.attempt <= 2:
            await _signal(ctx, DiskProgress(index=request.index, percent=(signalled := percent)))

    writer, exports = DiskWriter(slot.directory), ctx.env.shared(RunningExports)
    copy = partial(_copy, ctx, request, slot, writer)
    return await exports.follow(ctx, slot.directory, writer, copy, show)


async def _copy(
    ctx: ActivityContext, request: DiskInput, slot: SpooledDisk, writer: DiskWriter
) -> CompletedCopy:
    resolved, journal, spool = request.resolved, journal_of(ctx), ctx.env.spool
    await journal.update_unless_failed()
    # The reservation is gone if the spool was swept or lost while the run was terminated.
    await in_thread(lambda: spool.reserve(journal.key, ctx.lock_owner, resolved.spool_bytes))
    await in_thread(lambda: spool.remove_stale(journal.key, request.disk_revision))
    async with source_of(ctx, resolved) as source, bandwidth_of(ctx, resolved) as writer.bandwidth:
        await Guard(ctx, resolved, request.disk_revision, source).require(GuardedAction.EXPORT)
        source_digest = await source.export(
            resolved.vm, request.index, resolved.spec, writer, journal
        )
    image_format = resolved.spec.image_format
    destination, volumes = volumes_of(ctx, resolved)
    algorithm = destination.checksum_algorithm(volumes[request.index])
    checksum = await in_thread(lambda: writer.seal(image_format, algorithm), writer.stop)
    count_exported(writer.size)
    return await in_thread(lambda: slot.seal(image_format, checksum, source_digest))


async def _signal(ctx: ActivityContext, progress: DiskProgress) -> None:
    run = ctx.env.temporal.get_workflow_handle(ctx.lock_owner.workflow_id)
    with suppress(RPCError):
        await run.signal(contracts.DISK_PROGRESS_SIGNAL, progress)

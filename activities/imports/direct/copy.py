"""Writing all disks of a VM into their volumes.

They are one activity, since a source may tell the exports of one VM apart only within a process.
"""

import asyncio
import shutil
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial

from activities.common.context import ActivityContext
from activities.common.implementation import RetryLater, implements
from activities.imports.bandwidth import bandwidth_of
from activities.imports.common import journal_of, source_of
from activities.imports.direct.attempt import Attempt
from activities.imports.guard import Guard
from activities.imports.progress import count_exported, show_written
from activities.imports.running_exports import RunningExports
from wherry.contracts import imports as contracts
from wherry.contracts.imports import CopyInput
from wherry.disks.errors import BadDisk
from wherry.disks.resuming import Checkpoint
from wherry.errors import BadTransfer, Permanent, Transient, WherryError
from wherry.imports.direct.records import DirectRecord, VolumeRecord
from wherry.imports.direct.repair import Repair
from wherry.imports.safety import GuardedAction
from wherry.imports.source import RandomAccessReader
from wherry.transfer.protocol import FENCED
from wherry.transfer.writer import VolumeEraser, VolumeWriter
from wherry.util.rate import RateLimit
from wherry.util.threads import in_thread
from wherry.util.waiting import Waiting

# After these, what was written may be damaged. After any other failure it is only incomplete.
_DAMAGE = ("ChecksumMismatch", "CorruptDisk", "DigestMismatch")
# A disk that has failed is tried again after this many polls, while other disks stream on.
_PAUSE_POLLS = 5


@implements(contracts.WRITE_DISKS)
async def write_disks(ctx: ActivityContext, request: CopyInput) -> list[str | None]:
    """Returns each disk's digest, where the source gave one to check it against."""
    journal, disks = journal_of(ctx), range(len(request.resolved.disks))
    record = (await journal.update_unless_failed()).direct
    if not (record and record.holds(request.disk_revision, len(disks))):
        if record and _is_copying_elsewhere(ctx, record):
            raise RetryLater(f"worker {record.worker}, which is copying", ctx.settings.poll_seconds)
        copy = _Copy(ctx, request)
        record = await ctx.env.shared(RunningExports).follow(
            ctx,
            ctx.env.spool.scratch / journal.key / request.disk_revision,
            copy,
            copy.run,
            lambda running: show_written(ctx, request, running.percents()),
        )
    await show_written(ctx, request, [100] * len(disks))
    return [record.volumes[index].source_digest for index in disks]


def _is_copying_elsewhere(ctx: ActivityContext, record: DirectRecord) -> bool:
    """As after a restart of Temporal. Taking over would be safe, but would waste an export."""
    if record.worker in (None, ctx.env.own_queue) or not record.renewed_at:
        return False
    silence = abs(datetime.now(UTC) - record.renewed_at)
    return silence < timedelta(seconds=ctx.settings.heartbeat_seconds)


class _Copy:
    _attempt: Attempt
    _bandwidth: RateLimit

    def __init__(self, ctx: ActivityContext, request: CopyInput) -> None:
        self._ctx, self._resolved, self._revision = ctx, request.resolved, request.disk_revision
        self._renewal_seconds = ctx.settings.heartbeat_seconds / 3
        self._writers: dict[int, VolumeWriter | Repair] = {}
        self._done: set[int] = set()

    def percents(self) -> list[int]:
        running = {index: writer.percent for index, writer in self._writers.items()}
        known = running | dict.fromkeys(self._done, 100)
        return [known.get(index, 0) for index in range(len(self._resolved.disks))]

    async def run(self) -> DirectRecord:
        ctx, resolved = self._ctx, self._resolved
        async with (
            Attempt.begun(ctx, resolved) as self._attempt,
            bandwidth_of(ctx, resolved) as self._bandwidth,
        ):
            disks = range(len(resolved.disks))
            try:
                await self._attempt.run_all(map(self._write, disks), beside=self._keep_renewing())
            finally:
                with suppress(WherryError):
                    await self._attempt.update(worker=None, renewed_at=None)
            return self._attempt.record

    async def _keep_renewing(self) -> None:
        """Also how a copy whose activity has ended learns of a rollback, or of a successor."""
        while True:
            try:
                await self._attempt.update(
                    worker=self._ctx.env.own_queue, renewed_at=datetime.now(UTC)
                )
            except Transient as error:
                if error.reason == FENCED:
                    raise
            await asyncio.sleep(self._renewal_seconds)

    async def _write(self, index: int) -> None:
        while not self._volume(index).holds(self._revision):
            try:
                await self._try(index)
            except Transient as error:
                await self._prepare_to_retry(index, error)
        self._done.add(index)

    async def _prepare_to_retry(self, index: int, error: Transient) -> None:
        message, pause = f"disk {index}: {error.message}", self._ctx.settings.poll_seconds
        if isinstance(error, BadTransfer):
            failures, limit = self._volume(index).failures + 1, self._ctx.settings.export_attempts
            message += f" (attempt {failures} of {limit})"
            if failures >= limit:
                raise Permanent(error.reason, message) from None
            dropped = {"checkpoint": None} if error.reason in _DAMAGE else {}
            await self._record(index, failures=failures, **dropped)
        elif error.reason == FENCED or not any(one.size for one in self._writers.values()):
            raise error  # No stream is lost if the whole activity is retried.
        else:
            pause *= _PAUSE_POLLS
        await self._ctx.report_message(f"{message}; retrying", reason=error.reason, warning=True)
        await asyncio.sleep(pause)

    async def _try(self, index: int) -> None:
        ctx, resolved, attempt = self._ctx, self._resolved, self._attempt
        async with source_of(ctx, resolved) as source:
            guard = Guard(ctx, resolved, self._revision, source)
            await guard.require(GuardedAction.WRITE_VOLUMES)
            await guard.require(GuardedAction.EXPORT)
            can_compare = resolved.spec.disk_reader != "ExportLease"
            if self._volume(index).is_altered and can_compare:
                assert isinstance(source, RandomAccessReader)
                return await self._repair(source, index)
            checkpoint = await self._rewind(index)
            scratch = ctx.env.spool.new_scratch_directory()
            save = partial(attempt.from_thread, self._save_checkpoint, index)
            writer = VolumeWriter(
                scratch, attempt.client, index, checkpoint, save, self._renewal_seconds
            )
            writer.will_write_below = lambda end: attempt.from_thread(
                partial(self._record, index, zero_from=end)
            )
            writer.bandwidth, self._writers[index] = self._bandwidth, writer
            try:
                digest = await source.export(
                    resolved.vm, index, resolved.spec, writer, journal_of(ctx)
                )
            except BadDisk as error:
                # Only a whole pass can tell a bad disk from a checkpoint that did not suit it.
                if writer.has_resumed:
                    raise BadTransfer("CorruptDisk", error.message) from None
                raise
            finally:
                del self._writers[index]
                await in_thread(partial(shutil.rmtree, scratch, ignore_errors=True))
        await self._record(
            index, is_complete=True, source_digest=digest, checkpoint=None, failures=0
        )
        return count_exported(writer.size)

    async def _repair(self, source: RandomAccessReader, index: int) -> None:
        resolved, client = self._resolved, self._attempt.client
        size, capacity = client.sizes[index], resolved.disks[index].capacity
        repair = self._writers[index] = Repair(client, index, size, capacity, self._bandwidth)
        try:
            notes = journal_of(self._ctx)
            await source.read_disk(
                resolved.vm, index, resolved.spec, notes, repair.run, repair.stop
            )
        finally:
            del self._writers[index]
        whole = {"is_complete": True, "disk_revision": self._revision, "failures": 0}
        await self._record(index, is_altered=False, zero_from=size, **whole)

    async def _rewind(self, index: int) -> Checkpoint | None:
        """Zero all that an earlier try may have written beyond its checkpoint."""
        old = self._volume(index)
        checkpoint = old.checkpoint if old.disk_revision == self._revision else None
        zero_from = self._attempt.client.sizes[index] if old.is_altered else old.zero_from
        await self._record(
            index,
            is_complete=False,
            disk_revision=self._revision,
            checkpoint=checkpoint,
            zero_from=zero_from,
            is_altered=False,
        )
        if (start := checkpoint.watermark if checkpoint else 0) < zero_from:
            eraser = VolumeEraser(self._attempt.client, index)
            await in_thread(partial(eraser.erase, start, zero_from), self._attempt.close)
            await self._record(index, zero_from=start)
        return checkpoint

    async def _save_checkpoint(self, index: int, checkpoint: Checkpoint | None) -> None:
        if checkpoint is None:
            return await self._record(index, checkpoint=None)
        # An older one is as true, and the stream is worth more.
        with suppress(Transient):
            await self._attempt.update_volume(index, checkpoint=checkpoint)
        return None

    async def _record(self, index: int, **fields: object) -> None:
        """Outlasts an outage of the API server, which would else cost a finished disk."""

        async def recorded() -> Waiting | None:
            try:
                await self._attempt.update_volume(index, **fields)
            except Transient as error:
                if error.reason == FENCED:
                    raise
                return Waiting(f"the journal: {error.message}")
            return None

        seconds = self._ctx.settings.retry_seconds
        await self._ctx.wait_until(recorded, seconds=seconds, from_now=True)

    def _volume(self, index: int) -> VolumeRecord:
        unknown = VolumeRecord(claim_uid=self._attempt.claim_uids[index])
        return self._attempt.record.volumes.get(index, unknown)

"""All disks of a VM at one snapshot, each beside its volume."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

from activities.common.context import ActivityContext
from activities.imports.bandwidth import bandwidth_of
from activities.imports.common import journal_of
from activities.imports.direct.attempt import Attempt
from activities.imports.queue import streams_of
from activities.imports.warm.snapshots import snapshot_name
from wherry.contracts.imports import ResolvedImport
from wherry.contracts.warm import DISK_RESIZED, TRACKING_RESET
from wherry.errors import Permanent
from wherry.imports.direct.warm_records import PassesRecord, SyncRecord
from wherry.imports.warm.checks import disks_changed
from wherry.imports.warm.disk_sync import DiskSync
from wherry.imports.warm.snapshots import Snapshot, Snapshots
from wherry.util.threads import in_thread
from wherry.util.units import human_size


@dataclass(frozen=True)
class Disks:
    ctx: ActivityContext
    attempt: Attempt
    snapshot: Snapshot
    taken_at: datetime
    syncs: list[DiskSync]
    streams: asyncio.Semaphore

    async def each(self, step: Callable[[DiskSync], object], doing: str) -> None:
        """As many at once as the host allows. The first failure stops all."""

        async def one(sync: DiskSync) -> None:
            def run() -> None:
                with sync.reading():
                    step(sync)

            async with self.streams:
                await in_thread(run, sync.stop)

        await self.attempt.run_all(map(one, self.syncs), beside=self._keep_showing(doing))

    async def catch_up(self) -> None:
        await self.each(DiskSync.catch_up, "copying what has changed")
        for index, sync in enumerate(self.syncs):
            if why := sync.started_over:
                message = f"disk {index}: {why}, so all of it is compared with its volume again"
                await self.ctx.report_message(message, reason=TRACKING_RESET, warning=True)

    async def _keep_showing(self, doing: str) -> None:
        total = sum(sync.disk.capacity for sync in self.syncs)
        while True:
            await asyncio.sleep(self.ctx.settings.poll_seconds)
            done = sum(min(sync.position, sync.disk.capacity) for sync in self.syncs)
            self.ctx.heartbeat(done=done, total=total)
            await self.ctx.report_message(f"{doing}, now at {100 * done // total}%")


@asynccontextmanager
async def at_new_snapshot(
    ctx: ActivityContext, resolved: ResolvedImport, attempt: Attempt, snapshots: Snapshots
) -> AsyncIterator[Disks]:
    """The caller removes the snapshot. From here on the volumes are not in sync."""
    await attempt.update()
    name = snapshot_name(journal_of(ctx).key, attempt.record.attempt)
    taken_at, snapshot = datetime.now(UTC), await snapshots.take(name)
    _require_same_disks(snapshot, resolved)
    await update_passes(attempt, in_sync=False)

    def save(index: int, record: SyncRecord) -> None:
        attempt.from_thread(partial(attempt.update_volume, index, sync=record, is_complete=False))

    async with bandwidth_of(ctx, resolved) as bandwidth:
        syncs = [
            DiskSync(
                snapshot=snapshot,
                disk=snapshot.disks[disk.id],
                pod=attempt.client,
                volume=index,
                volume_size=attempt.client.sizes[index],
                saved=volume.sync if (volume := attempt.record.volumes.get(index)) else None,
                save=partial(save, index),
                checkpoint_seconds=ctx.settings.heartbeat_seconds / 3,
                bandwidth=bandwidth,
            )
            for index, disk in enumerate(resolved.vm.disks)
        ]
        streams = asyncio.Semaphore(streams_of(resolved))
        yield Disks(ctx, attempt, snapshot, taken_at, syncs, streams)


async def update_passes(attempt: Attempt, **fields: object) -> None:
    old = attempt.record.passes or PassesRecord()
    await attempt.update(passes=old.model_copy(update=fields))


def _require_same_disks(snapshot: Snapshot, resolved: ResolvedImport) -> None:
    if snapshot.disks.keys() != {disk.id for disk in resolved.vm.disks}:
        raise disks_changed(resolved)
    for disk in resolved.vm.disks:
        if (capacity := snapshot.disks[disk.id].capacity) != disk.capacity:
            message = f"{disk.name} now has {human_size(capacity)}, so it is copied anew"
            raise Permanent(DISK_RESIZED, message)

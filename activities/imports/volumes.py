"""Turning spooled disks into volumes."""

from activities.common.context import ActivityContext
from activities.common.implementation import implements
from activities.imports.common import journal_of, volumes_of
from activities.imports.guard import Guard
from activities.imports.progress import show_percent
from wherry.contracts import imports as contracts
from wherry.contracts.base import WORKER_LOST
from wherry.contracts.imports import CopyInput, DiskInput, ImportInput
from wherry.errors import Permanent
from wherry.imports.destination import ServedDisk
from wherry.imports.safety import GuardedAction, Refusal
from wherry.resources.external import PVC
from wherry.util.threads import in_thread
from wherry.util.waiting import Waiting


@implements(contracts.FIND_VOLUMES)
async def find_volumes(ctx: ActivityContext, request: CopyInput) -> list[int]:
    destination, volumes = volumes_of(ctx, request.resolved)
    states = [await destination.state(volume) for volume in volumes]
    return [
        i
        for i, state in enumerate(states)
        if state and state.ready and state.disk_revision == request.disk_revision
    ]


@implements(contracts.SUBMIT_VOLUME)
async def submit_volume(ctx: ActivityContext, request: DiskInput) -> None:
    """Create the volume, first removing one that failed, is stale or waits on a lost worker."""
    destination, volumes = volumes_of(ctx, request.resolved)
    volume, journal = volumes[request.index], journal_of(ctx)
    slot = ctx.env.spool.slot(journal.key, request.disk_revision, request.index)
    if (sealed := await in_thread(slot.sealed)) is None:
        raise Permanent(WORKER_LOST, f"disk {request.index} is no longer in the spool")
    offer = ServedDisk(
        ctx.env.disk_url + slot.url_path(sealed), sealed.checksum, request.disk_revision
    )

    async def submit() -> Waiting | None:
        state = await destination.state(volume)
        usable = state and state.disk_revision == request.disk_revision and not state.failure
        if state and usable and (state.ready or state.url == offer.url):
            return None
        await Guard(ctx, request.resolved).require(GuardedAction.REPLACE_VOLUME)
        if not await destination.remove(volume):
            return Waiting(f"the old {volume.name} to be deleted")
        await destination.create(volume, offer)
        return None

    await ctx.wait_until(
        submit,
        seconds=request.resolved.spec.timeouts.volume_seconds,
        on=destination.changes(volume),
    )


@implements(contracts.WAIT_FOR_VOLUME)
async def await_volume(ctx: ActivityContext, request: DiskInput) -> None:
    destination, volumes = volumes_of(ctx, request.resolved)
    volume = volumes[request.index]

    async def filled() -> Waiting | None:
        state = await destination.state(volume)
        if state is None or state.failure:
            cause = state.failure if state else "it was deleted"
            if state and cause:
                cause = cause.replace(state.url, "the disk's URL")
            raise Permanent(contracts.VOLUME_FAILED, f"volume {volume.name} failed: {cause}")
        await show_percent(ctx, request, "delivered", 100 if state.ready else state.percent)
        if state.ready:
            return None
        news = f"volume {volume.name}, now at {state.percent}%"
        blocker = state.blocker.replace(state.url, "the disk's URL")
        return Waiting(f"{news}: {blocker}" if blocker else news)

    seconds = request.resolved.spec.timeouts.volume_seconds
    await ctx.wait_until(filled, seconds=seconds, on=destination.changes(volume), quiet=True)


@implements(contracts.REMOVE_VOLUMES)
async def remove_volumes(ctx: ActivityContext, request: ImportInput) -> list[str]:
    """Returns the volumes that are kept, because they may hold data that the source does not."""
    destination, volumes = volumes_of(ctx, request.resolved)
    existing = [
        volume.name
        for volume in volumes
        if await destination.state(volume)
        or await ctx.kube.get(PVC, volume.namespace, volume.claim_name)
    ]
    if existing and isinstance(
        await Guard(ctx, request.resolved).decide(GuardedAction.DELETE_VOLUMES), Refusal
    ):
        return existing

    async def gone() -> Waiting | None:
        left = [volume.name for volume in volumes if not await destination.remove(volume)]
        return Waiting(f"{', '.join(left)} to be deleted") if left else None

    await ctx.wait_until(
        gone, seconds=None, on=[on for volume in volumes for on in destination.changes(volume)]
    )
    return []

"""Turning spooled disks into volumes."""

from activities.common.context import Attempt, Waiting
from activities.common.implementation import implements
from activities.imports.common import journal_of, volumes_of
from activities.imports.guard import Guard
from activities.imports.progress import show_percent
from wherry.contracts import imports as steps
from wherry.contracts.base import WORKER_LOST
from wherry.contracts.imports import Copying, DiskJob, Planned
from wherry.errors import Permanent
from wherry.imports.destination import Offer
from wherry.imports.safety import Action, Refusal
from wherry.resources.external import PVC
from wherry.util.threads import in_thread


@implements(steps.FIND_VOLUMES)
async def find_volumes(at: Attempt, copying: Copying) -> list[int]:
    into, volumes = volumes_of(at, copying.plan)
    states = [await into.state(volume) for volume in volumes]
    return [i for i, one in enumerate(states) if one and one.ready and one.epoch == copying.epoch]


@implements(steps.SUBMIT_VOLUME)
async def submit_volume(at: Attempt, job: DiskJob) -> None:
    """Create the volume, first removing one that failed, is stale or waits on a lost worker."""
    into, volumes = volumes_of(at, job.plan)
    volume, journal = volumes[job.index], journal_of(at)
    slot = at.env.spool.slot(journal.key, job.epoch, job.index)
    if (sealed := await in_thread(slot.sealed)) is None:
        raise Permanent(WORKER_LOST, f"disk {job.index} is no longer in the spool")
    offer = Offer(at.env.disk_url + slot.url_path(sealed), sealed.checksum, job.epoch)

    async def submit() -> Waiting | None:
        state = await into.state(volume)
        usable = state and state.epoch == job.epoch and not state.failure
        if state and usable and (state.ready or state.url == offer.url):
            return None
        await Guard(at, job.plan).require(Action.REPLACE_VOLUME)
        if not await into.remove(volume):
            return Waiting(f"the old {volume.name} to be deleted")
        await into.create(volume, offer)
        return None

    await at.until(submit, seconds=job.plan.spec.timeouts.volume_seconds, on=into.changes(volume))


@implements(steps.AWAIT_VOLUME)
async def await_volume(at: Attempt, job: DiskJob) -> None:
    into, volumes = volumes_of(at, job.plan)
    volume = volumes[job.index]

    async def filled() -> Waiting | None:
        state = await into.state(volume)
        if state is None or state.failure:
            cause = state.failure if state else "it was deleted"
            if state and cause:
                cause = cause.replace(state.url, "the disk's URL")
            raise Permanent(steps.VOLUME_FAILED, f"volume {volume.name} failed: {cause}")
        await show_percent(at, job, "delivered", 100 if state.ready else state.percent)
        if state.ready:
            return None
        news = f"volume {volume.name}, now at {state.percent}%"
        obstacle = state.obstacle.replace(state.url, "the disk's URL")
        return Waiting(f"{news}: {obstacle}" if obstacle else news)

    seconds = job.plan.spec.timeouts.volume_seconds
    await at.until(filled, seconds=seconds, on=into.changes(volume), quiet=True)


@implements(steps.REMOVE_VOLUMES)
async def remove_volumes(at: Attempt, about: Planned) -> list[str]:
    """Returns the volumes that are kept, because they may hold data that the source does not."""
    into, volumes = volumes_of(at, about.plan)
    existing = [
        volume.name
        for volume in volumes
        if await into.state(volume) or await at.kube.get(PVC, volume.namespace, volume.claim_name)
    ]
    if existing and isinstance(await Guard(at, about.plan).decide(Action.DELETE_VOLUMES), Refusal):
        return existing

    async def gone() -> Waiting | None:
        left = [volume.name for volume in volumes if not await into.remove(volume)]
        return Waiting(f"{', '.join(left)} to be deleted") if left else None

    await at.until(gone, seconds=None, on=[on for one in volumes for on in into.changes(one)])
    return []

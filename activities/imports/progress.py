"""An import's progress, for each disk and in total."""

from activities.common.context import Attempt
from wherry.contracts.base import StatusUpdate
from wherry.contracts.imports import DiskJob
from wherry.resources.objects import Object


async def show_percent(at: Attempt, job: DiskJob, leg: str, percent: int) -> None:
    """Report one disk's progress on the leg `exported` or `delivered`."""
    message = f"disk {job.index}: {percent}% {leg}"
    if message == at.heartbeat.message:
        return
    at.beat(message=message, item=job.disk.name, done=job.disk.capacity * percent // 100)
    at.beat(total=job.disk.capacity)
    fields = {"diskImportStatus": [{"diskName": job.disk.name, f"{leg}Percent": percent}]}
    await at.show(StatusUpdate(owner=job.owner, fields=fields), _total_progress)


def _total_progress(status: Object) -> None:
    # The export counts for four fifths: a lease is much slower than the cluster's own network.
    disks = status["diskImportStatus"]
    done = sum(
        (4 * disk.get("exportedPercent", 0) + disk.get("deliveredPercent", 0))
        * disk.get("diskSize", 0)
        for disk in disks
    )
    total = 5 * sum(disk.get("diskSize", 0) for disk in disks)
    status["progress"] = f"{min(99, done // max(total, 1))}%"

"""An import's progress, for each disk and in total."""

from temporalio import activity

from activities.common.context import ActivityContext
from wherry.contracts.base import StatusUpdate
from wherry.contracts.imports import DiskInput, ImportInput
from wherry.resources.objects import Object


async def show_percent(ctx: ActivityContext, request: DiskInput, leg: str, percent: int) -> None:
    """Report one disk's progress on the leg `exported` or `delivered`."""
    message = f"disk {request.index}: {percent}% {leg}"
    if message == ctx.details.message:
        return
    ctx.heartbeat(
        message=message, item=request.disk.name, done=request.disk.capacity * percent // 100
    )
    ctx.heartbeat(total=request.disk.capacity)
    fields = {"diskImportStatus": [{"diskName": request.disk.name, f"{leg}Percent": percent}]}
    await ctx.write_progress(StatusUpdate(owner=request.owner, fields=fields), _total_progress)


async def show_written(ctx: ActivityContext, request: ImportInput, percents: list[int]) -> None:
    """Report the progress of each disk of a `Direct` transfer, which has both legs in one."""
    disks = list(zip(request.resolved.disks, percents, strict=True))
    done = sum(disk.capacity * percent // 100 for disk, percent in disks)
    if done == ctx.details.done:
        return
    total = sum(disk.capacity for disk, _ in disks)
    message = ", ".join(f"disk {index}: {value}% written" for index, value in enumerate(percents))
    ctx.heartbeat(message=message, item=request.resolved.target, done=done, total=total)
    ctx.note_progress(done)
    statuses = [
        {"diskName": disk.name, "exportedPercent": percent, "deliveredPercent": percent}
        for disk, percent in disks
    ]
    update = StatusUpdate(owner=request.owner, fields={"diskImportStatus": statuses})
    await ctx.write_progress(update, _total_progress)


def count_exported(capacity: int) -> None:
    description = "The capacity of the disks exported, their empty parts included"
    activity.metric_meter().create_counter("wherry_exported_bytes", description).add(capacity)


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

"""Fetching and deleting the file of a StorageDownloadURL."""

from activities.common.context import ActivityContext
from activities.common.implementation import implements
from activities.machines.common import context_of
from activities.proxmox.common import asking_for, guard, may_delete, publish, release
from wherry.contracts.proxmox import FETCH_FILE, REMOVE_FILES, ObjectRequest
from wherry.resources.conditions import condition
from wherry.resources.models import parse
from wherry.resources.proxmox_images import DownloadSpec
from wherry.vendors.proxmox.downloads import Download


@implements(FETCH_FILE)
async def fetch_file(ctx: ActivityContext, request: ObjectRequest) -> None:
    if (obj := await asking_for("apply", ctx, request)) is None:
        return
    spec = parse(DownloadSpec, obj["spec"], "spec")
    if not await guard(ctx, obj):
        return
    await publish(ctx, obj, "Reconciling", "Downloading", f"fetching {spec.filename}", quiet=True)
    file = await Download(context_of(ctx), obj).fetch(spec)
    reason, message = "Downloaded", f"{file.volume} is on {file.node}"
    if file.origin == "Found":
        checked = "has the checksum" if spec.is_checkable else "is not checked"
        reason, message = "Available", f"{file.volume} was already on {file.node}, and {checked}"
    fields = {"status": "Completed", "conditions": [condition("Available", True, reason, message)]}
    await publish(ctx, obj, "Ready", reason, message, fields)


@implements(REMOVE_FILES)
async def remove_files(ctx: ActivityContext, request: ObjectRequest) -> None:
    if (obj := await asking_for("remove", ctx, request)) is None:
        return
    if may_delete(obj):
        message = "deleting the file, if this object fetched it"
        fields = {"conditions": [condition("Deleting", message=message)]}
        await publish(ctx, obj, "Reconciling", "Deleting", message, fields)
        await Download(context_of(ctx), obj).remove()
    await release(ctx, obj)

"""A ProxmoxConnection's status, and its finalizer."""

from activities.common.context import ActivityContext
from activities.common.implementation import implements
from wherry.contracts.base import StatusUpdate
from wherry.contracts.machines import CHECK_CONNECTION, ConnectionRequest
from wherry.errors import WherryError
from wherry.kube.finalizers import change_finalizers
from wherry.kube.status import write_status
from wherry.kube.wakeups import WatchTarget
from wherry.resources.kind import ObjectRef
from wherry.resources.objects import FINALIZER, Object, dig, is_deleting
from wherry.resources.proxmox import PROXMOX_VM, connection_of
from wherry.resources.proxmox_containers import PROXMOX_CONTAINER
from wherry.resources.proxmox_images import PROXMOX_DOWNLOAD, PROXMOX_TEMPLATE
from wherry.resources.proxmox_modes import has_finalizer
from wherry.util.waiting import Waiting
from wherry.vendors.proxmox.api.connections import Connections
from wherry.vendors.proxmox.api.privileges import access_of


@implements(CHECK_CONNECTION)
async def check_connection(ctx: ActivityContext, request: ConnectionRequest) -> None:
    async def check() -> Waiting | None:
        obj = await ctx.kube.resolve(request.owner) if request.owner else None
        if obj is None:
            return None
        return await (_release_when_unused(ctx, obj) if is_deleting(obj) else _probe(ctx, obj))

    # Polls as well, for a Secret that appears or a server that comes back.
    poll = ctx.settings.poll_seconds * 5
    await ctx.wait_until(
        check, seconds=None, on=WatchTarget.owner(request.owner), poll=poll, quiet=True
    )


async def _probe(ctx: ActivityContext, obj: Object) -> Waiting | None:
    owner, connections = ObjectRef.of(obj), ctx.env.shared(Connections)
    await change_finalizers(ctx.kube, owner, add=[FINALIZER])
    connections.reread(owner.name)
    try:
        access = await access_of(await connections.open(ctx.kube, ctx.settings, owner.name))
        ready, message = access.suffices, str(access)
    except WherryError as error:
        access, ready, message = None, False, error.message
    missing = (
        [f"{privilege.name} on {privilege.path}" for privilege in access.missing] if access else []
    )
    is_news = dig(obj, "status", "message") != message
    update = StatusUpdate(
        owner=owner,
        state="Ready" if ready else "Stalled",
        reason="ProxmoxConnectionReady" if ready else "ProxmoxConnectionError",
        message=message,
        generation=obj["metadata"]["generation"],
        fields={
            "version": access.version if access else None,
            "connectionStatus": "Connected" if access else "Failed",
            "missingPrivileges": missing or None,
        },
        event="Warning" if is_news and (missing or not ready) else None,
    )
    await write_status(ctx.kube, update, ctx.lock_owner.workflow_id)
    return None if ready else Waiting(f"a fix: {message}")


async def _release_when_unused(ctx: ActivityContext, obj: Object) -> Waiting | None:
    """Without its connection a guest could not be deleted, so the connection goes last."""
    owner = ObjectRef.of(obj)
    users = [
        ObjectRef.of(user)
        for kind in (PROXMOX_VM, PROXMOX_CONTAINER, PROXMOX_TEMPLATE, PROXMOX_DOWNLOAD)
        if kind is PROXMOX_VM or await ctx.kube.serves(kind)
        for user in await ctx.kube.list(kind)
        if connection_of(user["spec"]) == owner.name and has_finalizer(user)
    ]
    if not users:
        await ctx.env.shared(Connections).end(owner.name)
        await change_finalizers(ctx.kube, owner, remove=[FINALIZER])
        return None
    waiting = Waiting(f"the objects that use it to go, such as {users[0]}")
    await ctx.report_message(f"waiting for {waiting.what}")
    return waiting

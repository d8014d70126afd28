"""Making a guest, from scratch or as a clone."""

import re
import uuid
from collections.abc import Callable

from wherry_lab.parts.proxmox import settings
from wherry_lab.parts.proxmox.call import Call, GuestCalls
from wherry_lab.parts.proxmox.cluster import NODES, SHARED_STORAGE, Cluster, Guest, Refusal, Work


def create(call: Call, node: str) -> str:
    cluster, vmid, keys = call.cluster, call.guest_id("vmid"), dict(call.params)
    guest = Guest(vmid, node, {"lock": "create"}, pool=keys.get("pool"))
    for name in ("vmid", "pool", "storage"):
        keys.pop(name, None)
    keys = settings.verified(keys)
    call.account.require("VM.Allocate", *guest.paths)
    call.account.require_to_write(keys, *guest.paths)
    if other := cluster.guests.get(vmid):
        taken = f"{other.word} {vmid} already exists on node '{other.node}'"
        raise Refusal(f"unable to create VM {vmid} - {taken}")

    def build() -> None:
        settings.write(cluster, guest, {"smbios1": f"uuid={uuid.uuid4()}", **keys})
        settings.pin_machine(guest)

    return cluster.spawn(guest, "qmcreate", call.user, birth(cluster, guest, build, node))


def clone(call: Call, source: Guest) -> str:
    call.allow("newid", "name", "description", "full", "target", "storage", "format", "pool")
    cluster, params, vmid = call.cluster, call.params, call.guest_id("newid")
    labels = settings.verified({k: v for k, v in params.items() if k in ("name", "description")})
    guest = Guest(vmid, source.node, {"lock": "clone"}, pool=params.get("pool"))
    call.account.require("VM.Allocate", *guest.paths)
    source.check_unlocked()
    target, storage = params.get("target", source.node), params.get("storage")
    if storage and "template" in source.config and not call.flag("full"):
        raise Refusal("parameter 'storage' not allowed for linked clones")
    if storage:
        settings.check_storage(storage)
    if target not in NODES:
        raise Refusal(f"no such cluster node '{target}'")
    local = settings.local_volumes(source) or storage not in (None, SHARED_STORAGE)
    if target != source.node and local:
        raise Refusal(f"can't clone VM to node '{target}' (VM uses local storage)")
    copied = {key: _copy(cluster, vmid, storage, key, text) for key, text in source.config.items()}
    call.account.require_to_use(copied)
    if vmid in cluster.guests:
        raise Refusal(f"unable to create VM {vmid}: config file already exists")
    storages = {text.partition(":")[0] for k, text in copied.items() if settings.is_disk(k, text)}
    rivals = sum(task.type == "qmclone" for task in cluster.active)

    def fill() -> None:
        cluster.activate(*storages)
        if SHARED_STORAGE in storages and rivals >= cluster.faults.clones_at_once:
            lock = f"cfs-lock 'storage-{SHARED_STORAGE}'"
            raise Refusal(f"clone failed: {lock} error: got lock request timeout")
        guest.config |= copied
        guest.image = source.image
        fresh = {"template": None, "parent": None, "smbios1": f"uuid={uuid.uuid4()}"}
        settings.write(cluster, guest, {**fresh, **labels})

    return cluster.spawn(source, "qmclone", call.user, birth(cluster, guest, fill, target))


def _copy(cluster: Cluster, vmid: int, storage: str | None, key: str, value: str) -> str:
    if key.startswith("net"):
        return re.sub(r"=[0-9A-F:]{17}", f"={settings.new_mac(cluster)}", value)
    copied = re.sub(r":(base|vm)-\d+-", f":vm-{vmid}-", value)
    moved = storage and settings.is_disk(key, value)
    return f"{storage}:{copied.partition(':')[2]}" if moved else copied


def birth(cluster: Cluster, guest: Guest, fill: Callable[[], None], node: str) -> Work:
    cluster.guests[guest.vmid] = guest
    try:
        yield None
        fill()
        yield None
    except Refusal:
        del cluster.guests[guest.vmid]
        raise
    del guest.config["lock"]
    guest.node = node
    cluster.note(guest, "create")


CALLS: GuestCalls = {("POST", "clone"): ("VM.Clone", clone)}

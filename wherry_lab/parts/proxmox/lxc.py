"""Containers. They share ids with VMs, and differ from them in many small ways."""

import re

from wherry_lab.base import Object
from wherry_lab.parts.proxmox import creation, qemu, settings
from wherry_lab.parts.proxmox.call import Call, GuestCalls
from wherry_lab.parts.proxmox.cluster import (
    CONTENT,
    SHARED_STORAGES,
    Cluster,
    Guest,
    Refusal,
    Work,
    bad_parameter,
)

_INTEGERS = ("cores", "memory", "swap", "onboot", "protection", "template", "unprivileged")
_TEXTS = ("hostname", "description", "tags", "ostype", "rootfs")


def _verified(keys: dict[str, str]) -> dict[str, str]:
    for key, value in keys.items():
        if not (key in _INTEGERS or key in _TEXTS or re.fullmatch(r"net\d+", key)):
            raise bad_parameter(key, settings.UNKNOWN_PROPERTY)
        least = {"cores": 1, "memory": 16}.get(key, 0)
        if key in _INTEGERS and not (value.isdecimal() and int(value) >= least):
            raise bad_parameter(key, f"value must be an integer of at least {least}")
        if key.startswith("net") and not re.search(r"\bname=", value):
            raise bad_parameter(key, "invalid format - format error")
    return keys


def write(cluster: Cluster, guest: Guest, keys: dict[str, str]) -> None:
    """All of these apply while it runs."""
    for key, value in keys.items():
        stored = f"{value.rstrip()}\n" if key == "description" else value
        if key.startswith("net") and "hwaddr=" not in value:
            stored += f",hwaddr={settings.new_mac(cluster)},type=veth"
        if key == "rootfs" and (new := re.fullmatch(r"([^:]+):(\d+)", value)):
            stored = f"{new[1]}:vm-{guest.vmid}-disk-0,size={new[2]}G"
        guest.config[key] = stored


def _check_root_storage(call: Call, storage: str) -> None:
    settings.check_storage(storage)
    call.account.require("Datastore.AllocateSpace", f"/storage/{storage}")
    if "rootdir" not in CONTENT[storage]:
        raise Refusal(f"storage '{storage}' does not support container directories")


def _newcomer(call: Call, node: str, id_field: str) -> Guest:
    vmid = call.guest_id(id_field)
    guest = Guest(vmid, node, {"lock": "create"}, pool=call.params.get("pool"), type="lxc")
    call.account.require("VM.Allocate", *guest.paths)
    if other := call.cluster.guests.get(vmid):
        raise Refusal(f"{other.word} {vmid} already exists on node '{other.node}'")
    return guest


def create(call: Call, node: str) -> str:
    cluster, archive = call.cluster, call.params.get("ostemplate", "")
    own = ("vmid", "pool", "ostemplate")
    keys = _verified({key: value for key, value in call.params.items() if key not in own})
    guest = _newcomer(call, node, "vmid")
    call.account.require_to_write(keys, *guest.paths)
    _check_root_storage(call, keys.get("rootfs", "local:4").partition(":")[0])
    if (file := cluster.files_on(node, archive.partition(":")[0]).get(archive)) is None:
        raise Refusal(f"volume '{archive}' does not exist")

    def build() -> None:
        write(cluster, guest, {"ostype": "alpine", **keys})
        guest.image = file.content

    return cluster.spawn(guest, "vzcreate", call.user, creation.birth(cluster, guest, build, node))


def clone(call: Call, source: Guest) -> str:
    call.allow("newid", "hostname", "description", "full", "storage", "target", "pool")
    cluster, params = call.cluster, call.params
    source.check_unlocked()
    if source.started:
        raise Refusal("Full clone of a running container is only possible from a snapshot")
    old_storage, _, volume = source.config["rootfs"].partition(":")
    storage, target = params.get("storage", old_storage), params.get("target", source.node)
    _check_root_storage(call, storage)
    if target != source.node and not {storage, old_storage} <= set(SHARED_STORAGES):
        raise Refusal(f"can't clone CT to node '{target}' (CT uses local storage)")
    guest = _newcomer(call, source.node, "newid")
    write(cluster, guest, {k: v for k, v in params.items() if k in ("hostname", "description")})

    def fill() -> None:
        copied = {k: re.sub(r",hwaddr=[^,]+|,type=veth", "", v) for k, v in source.config.items()}
        copied["rootfs"] = f"{storage}:vm-{guest.vmid}-disk-0,{volume.partition(',')[2]}"
        copied.pop("template", None)
        write(cluster, guest, copied | guest.config)
        guest.image = source.image

    def work() -> Work:
        source.config["lock"] = "disk"
        try:
            yield from creation.birth(cluster, guest, fill, target)
        finally:
            del source.config["lock"]

    return cluster.spawn(source, "vzclone", call.user, work())


def config(call: Call, guest: Guest) -> Object:
    call.allow("current")
    shown = {key: int(text) if key in _INTEGERS else text for key, text in guest.config.items()}
    return shown | {"digest": guest.digest}


def put_config(call: Call, guest: Guest) -> None:
    keys = dict(call.params)
    if keys.pop("digest", guest.digest) != guest.digest:
        raise Refusal("detected modified configuration - file changed by other user? Try again.")
    if not keys:
        raise Refusal("no options specified")
    if "unprivileged" in keys:
        raise Refusal("unable to modify read-only option: 'unprivileged'")
    call.account.require_to_write(_verified(keys), *guest.paths)
    guest.check_unlocked()
    write(call.cluster, guest, keys)
    call.cluster.note(guest, "configure")


def resize(call: Call, guest: Guest) -> str:
    call.allow("disk", "size", "digest")

    def effect() -> None:
        volume, _, size = guest.config[call.params["disk"]].partition(",size=")
        old, new = int(size.rstrip("G")), int(call.params["size"].rstrip("G"))
        if new <= old:
            equal = "disk is already at specified size"
            raise Refusal(equal if new == old else "unable to shrink disk size")
        guest.config[call.params["disk"]] = f"{volume},size={new}G"
        call.cluster.note(guest, "resize")

    return call.task(guest, "resize", effect)


def start(call: Call, guest: Guest) -> str:
    call.allow()
    if guest.started:
        raise Refusal(f"CT {guest.vmid} already running")
    if "template" in guest.config:
        raise Refusal("you can't start a CT if it's a template")
    return call.task(guest, "vzstart", lambda: call.cluster.power(guest, "start"))


def shutdown(call: Call, guest: Guest) -> str:
    call.allow("timeout", "forceStop")
    if not guest.started:
        raise Refusal(f"CT {guest.vmid} not running")
    return call.task(guest, "vzshutdown", lambda: qemu.power_down(call, guest))


def destroy(call: Call, guest: Guest) -> str:
    call.allow("purge", "force", "destroy-unreferenced-disks")
    if guest.config.get("protection") == "1":
        raise Refusal(f"can't remove CT {guest.vmid} - protection mode enabled")
    if guest.started and not call.flag("force"):
        raise Refusal(f"unable to destroy CT {guest.vmid} - container is running")
    cluster = call.cluster
    return call.task(
        guest, "vzdestroy", lambda: cluster.note(cluster.guests.pop(guest.vmid), "destroy")
    )


def interfaces(call: Call, guest: Guest) -> list[Object] | None:
    loopback = {"name": "lo", "inet": "127.0.0.1/8", "inet6": "::1/128"}
    nic = {"name": "eth0", "inet": f"{guest.address}/16", "inet6": "fe80::1/64"}
    return [loopback, nic] if guest.started else None


CALLS: GuestCalls = {
    ("DELETE", ""): ("VM.Allocate", destroy),
    ("POST", "clone"): ("VM.Clone", clone),
    ("GET", "config"): ("VM.Audit", config),
    ("PUT", "config"): (None, put_config),
    ("PUT", "resize"): ("VM.Config.Disk", resize),
    ("GET", "status/current"): ("VM.Audit", lambda _, guest: guest.summary() | {"type": "lxc"}),
    ("POST", "status/start"): ("VM.PowerMgmt", start),
    ("POST", "status/shutdown"): ("VM.PowerMgmt", shutdown),
    ("GET", "interfaces"): ("VM.Audit", interfaces),
}

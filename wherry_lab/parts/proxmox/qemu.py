"""The calls below /nodes/{node}/qemu."""

import re
import uuid
from collections.abc import Callable
from dataclasses import dataclass

from wherry_lab.base import Object
from wherry_lab.parts.proxmox import settings
from wherry_lab.parts.proxmox.cluster import (
    NODES,
    SHARED_STORAGE,
    Cluster,
    Guest,
    Refusal,
    Work,
    bad_parameter,
    no_work,
)

_UNITS = {"K": 1 << 10, "M": 1 << 20, "G": 1 << 30, "T": 1 << 40}


@dataclass(frozen=True)
class Call:
    cluster: Cluster
    user: str
    params: dict[str, str]

    def allow(self, *names: str) -> None:
        if extra := self.params.keys() - set(names):
            raise bad_parameter(min(extra), settings.UNKNOWN_PROPERTY)

    def flag(self, name: str) -> bool:
        if self.params.get(name, "0") not in ("0", "1"):
            raise bad_parameter(name, "type check ('boolean') failed")
        return self.params.get(name) == "1"

    def guest_id(self, name: str) -> int:
        if not re.fullmatch(r"[1-9]\d{2,8}", self.params.get(name, "")):
            raise bad_parameter(name, "invalid format - value does not look like a valid VM ID")
        return int(self.params[name])

    def task(self, guest: Guest, type_: str, effect: Callable[[], object]) -> str:
        """A task that holds the guest's lock file for a while, and then has its effect."""

        def work() -> Work:
            guest.check_unlocked()
            guest.busy = True
            try:
                yield
                effect()
            finally:
                guest.busy = False

        return self.cluster.spawn(guest, type_, self.user, work())


def create(call: Call, node: str) -> str:
    cluster, vmid = call.cluster, call.guest_id("vmid")
    keys = {key: value for key, value in call.params.items() if key != "vmid"}
    settings.verify(keys, call.user)
    if other := cluster.guests.get(vmid):
        text = f"unable to create VM {vmid} - VM {vmid} already exists on node '{other.node}'"
        raise Refusal(text)
    guest = Guest(vmid, node, {"lock": "create"})

    def build() -> None:
        settings.write(cluster, guest, {"smbios1": f"uuid={uuid.uuid4()}", **keys})

    return cluster.spawn(guest, "qmcreate", call.user, _birth(cluster, guest, build, node))


def clone(call: Call, source: Guest) -> str:
    call.allow("newid", "name", "description", "full", "target", "storage", "format", "pool")
    cluster, params, vmid = call.cluster, call.params, call.guest_id("newid")
    labels = {key: value for key, value in params.items() if key in ("name", "description")}
    settings.verify(labels, call.user)
    source.check_unlocked()
    target, storage = params.get("target", source.node), params.get("storage")
    if storage and "template" in source.config and not call.flag("full"):
        raise Refusal("parameter 'storage' not allowed for linked clones")
    if storage:
        settings.check_storage(storage)
    if target not in NODES:
        raise Refusal(f"no such cluster node '{target}'")
    if target != source.node and (local_disks(source) or storage not in (None, SHARED_STORAGE)):
        raise Refusal(f"can't clone VM to node '{target}' (VM uses local storage)")
    if vmid in cluster.guests:
        raise Refusal(f"unable to create VM {vmid}: config file already exists")
    guest = Guest(vmid, source.node, {"lock": "clone"})

    def copy() -> None:
        for key, value in source.config.items():
            copied = re.sub(r":(base|vm)-\d+-", f":vm-{vmid}-", value)
            if storage and settings.is_disk(key, value):
                copied = f"{storage}:{copied.partition(':')[2]}"
            if key.startswith("net"):
                copied = re.sub(r"=[0-9A-F:]{17}", f"={settings.new_mac(cluster)}", value)
            guest.config[key] = copied
        fresh = {"template": None, "smbios1": f"uuid={uuid.uuid4()}"}
        settings.write(cluster, guest, {**fresh, **labels})

    return cluster.spawn(source, "qmclone", call.user, _birth(cluster, guest, copy, target))


def _birth(cluster: Cluster, guest: Guest, fill: Callable[[], None], node: str) -> Work:
    cluster.guests[guest.vmid] = guest
    try:
        yield
        fill()
        yield
    except Refusal:
        del cluster.guests[guest.vmid]
        raise
    del guest.config["lock"]
    guest.node = node
    cluster.note(guest, "create")


def config(call: Call, guest: Guest) -> Object:
    call.allow("current")
    keys = guest.config if call.flag("current") else guest.effective
    shown = {key: settings.shown(key, value) for key, value in keys.items()}
    return shown | {"digest": guest.digest}


def _update(call: Call, guest: Guest) -> Callable[[], None]:
    keys = dict(call.params)
    digest, removed = keys.pop("digest", None), keys.pop("delete", "")
    if not (keys or removed):
        raise Refusal("no options specified")
    settings.verify(keys, call.user)

    def effect() -> None:
        if digest not in (None, guest.digest):
            raise Refusal("checksum mismatch (file change by other user?)")
        settings.write(call.cluster, guest, dict.fromkeys(filter(None, removed.split(","))) | keys)
        call.cluster.note(guest, "configure")

    return effect


def put_config(call: Call, guest: Guest) -> None:
    guest.check_unlocked()
    _update(call, guest)()


def post_config(call: Call, guest: Guest) -> str:
    return call.task(guest, "qmconfig", _update(call, guest))


def resize(call: Call, guest: Guest) -> str:
    call.allow("disk", "size", "digest")
    disk, asked = call.params["disk"], re.fullmatch(r"(\+?)(\d+)([KMGT])", call.params["size"])
    if not asked:
        raise bad_parameter("size", "value does not match the regex pattern")

    def effect() -> None:
        if not (size := re.search(r"size=(\d+)([KMGT])", guest.config.get(disk, ""))):
            raise Refusal(f"disk '{disk}' does not exist")
        old = int(size[1]) * _UNITS[size[2]]
        new = int(asked[2]) * _UNITS[asked[3]] + (old if asked[1] else 0)
        if new < old:
            raise Refusal("shrinking disks is not supported")
        unit = next(unit for unit in "TGMK" if new % _UNITS[unit] == 0)
        guest.config[disk] = guest.config[disk].replace(
            size[0], f"size={new // _UNITS[unit]}{unit}"
        )
        call.cluster.note(guest, "resize")

    return call.task(guest, "resize", effect)


def current(call: Call, guest: Guest) -> Object:
    agent = {"agent": 1} if _has_agent(guest) else {}
    return guest.summary() | agent | {"qmpstatus": guest.status, "ha": {"managed": int(guest.ha)}}


def _switch(call: Call, guest: Guest, verb: str, effect: Callable[[], object]) -> str:
    upid = call.task(guest, f"qm{verb}", effect)
    if guest.ha:  # What the caller gets is only the request to the HA manager.
        request = "hastart" if verb == "start" else "hastop"
        return call.cluster.spawn(guest, request, call.user, no_work())
    return upid


def start(call: Call, guest: Guest) -> str:
    call.allow("timeout")

    def effect() -> None:
        if "template" in guest.config:
            raise Refusal("you can't start a vm if it's a template")
        if guest.started:
            raise Refusal(f"VM {guest.vmid} already running")
        call.cluster.power(guest, "start")

    return _switch(call, guest, "start", effect)


def _power_down(call: Call, guest: Guest) -> None:
    if guest.ignores_shutdown and not call.flag("forceStop"):
        raise Refusal("VM quit/powerdown failed")
    if guest.started:
        call.cluster.power(guest, "stop" if guest.ignores_shutdown else "shutdown")


def shutdown(call: Call, guest: Guest) -> str:
    call.allow("timeout", "forceStop")
    return _switch(call, guest, "shutdown", lambda: _power_down(call, guest))


def stop(call: Call, guest: Guest) -> str:
    call.allow("timeout", "overrule-shutdown")
    return _switch(call, guest, "stop", lambda: call.cluster.power(guest, "stop"))


def reboot(call: Call, guest: Guest) -> str:
    call.allow("timeout")
    if not guest.started:
        raise Refusal(f"VM {guest.vmid} not running")

    def restart() -> Work:
        yield
        if not guest.started:
            call.cluster.power(guest, "start")

    def effect() -> None:
        _power_down(call, guest)
        call.cluster.spawn(guest, "qmstart", call.user, restart())

    return call.task(guest, "qmreboot", effect)


def destroy(call: Call, guest: Guest) -> str:
    call.allow("purge", "destroy-unreferenced-disks")

    def check() -> None:
        if guest.config.get("protection") == "1":
            raise Refusal(f"can't remove VM {guest.vmid} - protection mode enabled")
        if guest.ha and not call.flag("purge"):
            raise Refusal(f"unable to remove VM {guest.vmid} - used in HA resources")
        if guest.started:
            raise Refusal(f"VM {guest.vmid} is running - destroy failed")

    def effect() -> None:
        check()
        call.cluster.note(call.cluster.guests.pop(guest.vmid), "destroy")

    check()
    return call.task(guest, "qmdestroy", effect)


def local_disks(guest: Guest) -> list[str]:
    disks = [value for key, value in guest.config.items() if settings.is_disk(key, value)]
    return [disk.partition(",")[0] for disk in disks if not disk.startswith(f"{SHARED_STORAGE}:")]


def _has_agent(guest: Guest) -> bool:
    return guest.config.get("agent", "0").removeprefix("enabled=").startswith("1")


def _require_agent(guest: Guest) -> None:
    if not _has_agent(guest):
        raise Refusal("No QEMU guest agent configured")
    if not guest.started:
        raise Refusal(f"VM {guest.vmid} is not running")


def interfaces(call: Call, guest: Guest) -> Object:
    def nic(name: str, *addresses: str) -> Object:
        entries = [
            {"ip-address": one, "ip-address-type": "ipv6" if ":" in one else "ipv4", "prefix": 8}
            for one in addresses
        ]
        return {"name": name, "ip-addresses": entries}

    _require_agent(guest)
    address = f"10.20.{guest.vmid // 250 % 250}.{guest.vmid % 250 + 1}"
    return {"result": [nic("lo", "127.0.0.1", "::1"), nic("eth0", "fe80::1", address)]}


def os_info(call: Call, guest: Guest) -> Object:
    _require_agent(guest)
    return {"result": {"name": "Debian GNU/Linux", "pretty-name": "Debian GNU/Linux 13 (trixie)"}}


CALLS: dict[tuple[str, str], Callable[[Call, Guest], object]] = {
    ("DELETE", ""): destroy,
    ("POST", "clone"): clone,
    ("GET", "config"): config,
    ("PUT", "config"): put_config,
    ("POST", "config"): post_config,
    ("GET", "pending"): lambda _, guest: settings.pending_rows(guest),
    ("PUT", "resize"): resize,
    ("GET", "status/current"): current,
    ("POST", "status/start"): start,
    ("POST", "status/shutdown"): shutdown,
    ("POST", "status/stop"): stop,
    ("POST", "status/reboot"): reboot,
    ("GET", "agent/network-get-interfaces"): interfaces,
    ("GET", "agent/get-osinfo"): os_info,
}
"""By method, and by the path below a guest."""

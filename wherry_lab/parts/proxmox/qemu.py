"""The calls on a guest that stays where it is."""

import re
from collections.abc import Callable

from wherry_lab.base import Object
from wherry_lab.parts.proxmox import settings
from wherry_lab.parts.proxmox.access import ROOT
from wherry_lab.parts.proxmox.call import Call, GuestCalls
from wherry_lab.parts.proxmox.cluster import STORAGES, Guest, Refusal, Work, bad_parameter, no_work

_UNITS = {"K": 1 << 10, "M": 1 << 20, "G": 1 << 30, "T": 1 << 40}
_IMAGE_GIB = 3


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
    keys, gone = settings.verified(keys), list(filter(None, removed.split(",")))
    call.account.require_to_write(dict.fromkeys(gone, "") | keys, *guest.paths)
    keys, image = _without_imports(call, guest, keys)

    def effect() -> None:
        if digest not in (None, guest.digest):
            raise Refusal("checksum mismatch (file change by other user?)")
        settings.write(call.cluster, guest, dict.fromkeys(gone) | keys)
        guest.image = image or guest.image
        call.cluster.note(guest, "configure")

    return effect


def _without_imports(call: Call, guest: Guest, keys: dict[str, str]) -> tuple[dict[str, str], str]:
    """A disk that is imported reads back with no trace of that. Also gives the image's content."""
    plain, image = dict(keys), ""
    for key, value in keys.items():
        disk, _, volume = value.partition(",import-from=")
        if not (volume and settings.VOLUME.fullmatch(key)):
            continue
        if not disk.endswith(":0"):
            raise bad_parameter(key, "'import-from' requires special syntax")
        if volume.startswith("/") and call.user != ROOT:
            raise Refusal("Only root can pass arbitrary filesystem paths.")
        storage, _, path = volume.partition(":")
        if not path.startswith("import/"):
            raise bad_parameter(key, f"{volume} has wrong type '{path.partition('/')[0]}'")
        if (file := call.cluster.files_on(guest.node, storage).get(volume)) is None:
            raise Refusal(f"cannot import from '{volume}' - volume does not exist")
        plain[key], image = f"{disk.removesuffix('0')}{_IMAGE_GIB}", file.content
    return plain, image


def make_template(call: Call, guest: Guest) -> str:
    call.allow("disk")
    guest.check_unlocked()
    if guest.snapshots:
        raise Refusal("unable to create template, because VM contains snapshots")
    if "template" in guest.config:
        raise Refusal("you can't convert a template to a template")
    if guest.started:
        raise Refusal("you can't convert a VM to template if VM is running")

    def convert_disks() -> None:
        for key, value in guest.config.items():
            if settings.is_disk(key, value):
                guest.config[key] = value.replace(":vm-", ":base-")
        call.cluster.note(guest, "template")

    guest.config["template"] = "1"  # Before the disks are converted.
    return call.task(guest, "qmtemplate", convert_disks)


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
    states = {"qmpstatus": guest.qmpstatus, "ha": {"managed": int(guest.ha)}}
    return guest.summary() | agent | states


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


def power_down(call: Call, guest: Guest) -> None:
    if guest.ignores_shutdown and not call.flag("forceStop"):
        raise Refusal("VM quit/powerdown failed")
    if guest.started:
        call.cluster.power(guest, "stop" if guest.ignores_shutdown else "shutdown")


def shutdown(call: Call, guest: Guest) -> str:
    call.allow("timeout", "forceStop")
    return _switch(call, guest, "shutdown", lambda: power_down(call, guest))


def stop(call: Call, guest: Guest) -> str:
    call.allow("timeout", "overrule-shutdown")
    return _switch(call, guest, "stop", lambda: call.cluster.power(guest, "stop"))


def reboot(call: Call, guest: Guest) -> str:
    call.allow("timeout")
    if not guest.started:
        raise Refusal(f"VM {guest.vmid} not running")

    def restart() -> Work:
        yield None
        if not guest.started:
            call.cluster.power(guest, "start")

    def effect() -> None:
        power_down(call, guest)
        call.cluster.spawn(guest, "qmstart", ROOT, restart())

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
        cluster = call.cluster
        if call.flag("destroy-unreferenced-disks"):
            cluster.activate(*STORAGES)
            named = f":vm-{guest.vmid}-"
            cluster.foreign_volumes = [one for one in cluster.foreign_volumes if named not in one]
        cluster.note(cluster.guests.pop(guest.vmid), "destroy")

    check()
    return call.task(guest, "qmdestroy", effect)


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
    return {"result": [nic("lo", "127.0.0.1", "::1"), nic("eth0", "fe80::1", guest.address)]}


def os_info(call: Call, guest: Guest) -> Object:
    _require_agent(guest)
    return {"result": {"name": "Debian GNU/Linux", "pretty-name": "Debian GNU/Linux 13 (trixie)"}}


CALLS: GuestCalls = {
    ("DELETE", ""): ("VM.Allocate", destroy),
    ("GET", "config"): ("VM.Audit", config),
    ("PUT", "config"): (None, put_config),
    ("POST", "config"): (None, post_config),
    ("POST", "template"): ("VM.Allocate", make_template),
    ("GET", "pending"): ("VM.Audit", lambda _, guest: settings.pending_rows(guest)),
    ("PUT", "resize"): ("VM.Config.Disk", resize),
    ("GET", "status/current"): ("VM.Audit", current),
    ("POST", "status/start"): ("VM.PowerMgmt", start),
    ("POST", "status/shutdown"): ("VM.PowerMgmt", shutdown),
    ("POST", "status/stop"): ("VM.PowerMgmt", stop),
    ("POST", "status/reboot"): ("VM.PowerMgmt", reboot),
    ("GET", "agent/network-get-interfaces"): ("VM.GuestAgent.Audit", interfaces),
    ("GET", "agent/get-osinfo"): ("VM.GuestAgent.Audit", os_info),
}

"""A guest's config: which keys there are, and what writing one does."""

import re
import uuid

from wherry_lab.base import Object
from wherry_lab.parts.proxmox.cluster import (
    SHARED_STORAGE,
    STORAGES,
    Cluster,
    Guest,
    Refusal,
    bad_parameter,
)

VOLUME = re.compile(r"scsi([12]?\d|30)|virtio(\d|1[0-5])|sata[0-5]|ide[0-3]|efidisk0|tpmstate0")
UNKNOWN_PROPERTY = (
    "property is not defined in schema and the schema does not allow additional properties"
)
_INTEGERS = {
    "acpi", "balloon", "ciupgrade", "cores", "cpuunits", "kvm", "localtime", "numa", "onboot",
    "protection", "sockets", "tablet", "template", "vcpus",
}  # fmt: skip
_AT_ONCE = {
    "name", "description", "tags", "onboot", "protection", "startup", "cicustom", "cipassword",
    "citype", "ciupgrade", "ciuser", "nameserver", "searchdomain", "sshkeys",
}  # fmt: skip
_TEXTS = {
    "affinity", "agent", "args", "bios", "boot", "bootdisk", "cpu", "cpulimit", "hookscript",
    "hotplug", "machine", "memory", "ostype", "rng0", "scsihw", "smbios1", "vga", "vmgenid",
    "watchdog",
}  # fmt: skip
_NUMBERED = re.compile(r"(net|hostpci|ipconfig|serial|usb|unused)\d+")
_HOTPLUG = re.compile(r"(net|scsi|virtio|usb|ipconfig|unused)\d+")
_MODELS = ("virtio", "e1000", "e1000e", "rtl8139", "vmxnet3")
_FORMATS = {
    "name": (r"[a-zA-Z0-9]([-.a-zA-Z0-9]*[a-zA-Z0-9])?", "not a valid DNS name"),
    "sshkeys": (r"[-%a-zA-Z0-9_.!~*'()]*", "invalid urlencoded string"),
    "memory": (r"1[6-9]|[2-9]\d|[1-9]\d\d+", "value must have a minimum value of 16"),
    "cores": (r"[1-9]\d*", "value must have a minimum value of 1"),
    "sockets": (r"[1-9]\d*", "value must have a minimum value of 1"),
}  # fmt: skip


def verified(keys: dict[str, str]) -> dict[str, str]:
    """Under the names that they are stored by."""
    if "cdrom" in (keys := dict(keys)):
        keys["ide2"] = f"{keys.pop('cdrom')},media=cdrom"
    for key, value in keys.items():
        known = key in _INTEGERS or key in _AT_ONCE or key in _TEXTS
        if not (known or _NUMBERED.fullmatch(key) or VOLUME.fullmatch(key)):
            raise bad_parameter(key, UNKNOWN_PROPERTY)
        if key in _INTEGERS and not value.isdecimal():
            raise bad_parameter(key, f"type check ('integer') failed - got '{value}'")
        if key in _FORMATS and not re.fullmatch(_FORMATS[key][0], value):
            raise bad_parameter(key, f"invalid format - {_FORMATS[key][1]}")
        if key.startswith("net") and re.split("[=,]", value)[0] not in _MODELS:
            raise bad_parameter(key, "invalid format - format error")
        if VOLUME.fullmatch(key) and ":" in value:
            check_storage(value.partition(":")[0])
    return keys


def check_storage(name: str) -> None:
    if name not in STORAGES:
        raise Refusal(f"storage '{name}' does not exist")


def is_disk(key: str, value: str) -> bool:
    return bool(VOLUME.fullmatch(key)) and "media=cdrom" not in value


def local_volumes(guest: Guest) -> dict[str, bool]:
    """Each with whether it is in a CD-ROM drive."""
    return {
        value.partition(",")[0]: "media=cdrom" in value
        for key, value in guest.config.items()
        if VOLUME.fullmatch(key) and ":" in value and not value.startswith(f"{SHARED_STORAGE}:")
    }


def pin_machine(guest: Guest) -> None:
    """Windows takes a new machine version for new hardware, so a new guest keeps today's."""
    if guest.config.get("ostype", "").startswith("w"):
        machine = re.sub(r"^q35\b", "pc-q35-10.1", guest.config.get("machine", "pc"))
        guest.config["machine"] = re.sub(r"^pc(?=,|$)", "pc-i440fx-10.1", machine)


def new_mac(cluster: Cluster) -> str:
    return "BC:24:11:" + next(cluster.serial).to_bytes(3).hex(":").upper()


def write(cluster: Cluster, guest: Guest, keys: dict[str, str | None]) -> None:
    """None removes a key."""
    for key, given in keys.items():
        old = guest.config.get(key)
        value = None if given is None else _stored(cluster, guest, key, given)
        guest.pending.pop(key, None)
        if value == old:
            continue
        media = "media=cdrom" in (old or "") and value
        if guest.started and not (key in _AT_ONCE or _HOTPLUG.fullmatch(key) or media):
            guest.pending[key] = value
            continue
        if old and is_disk(key, old):
            slot = next(n for n in range(256) if f"unused{n}" not in guest.config)
            guest.config[f"unused{slot}"] = old.partition(",")[0]
        guest.config.pop(key, None)
        if value is not None:
            guest.config[key] = value


def _stored(cluster: Cluster, guest: Guest, key: str, value: str) -> str:
    first, *options = value.split(",")
    storage, _, volume = first.partition(":")
    if VOLUME.fullmatch(key) and volume == "cloudinit":
        return f"{storage}:vm-{guest.vmid}-cloudinit,media=cdrom"
    if VOLUME.fullmatch(key) and volume.isdecimal():
        used = " ".join(guest.effective.values())
        index = next(n for n in range(256) if f"-disk-{n}" not in used)
        size = f"size={volume}G" if int(volume) % 1024 else f"size={int(volume) // 1024}T"
        return ",".join([f"{storage}:vm-{guest.vmid}-disk-{index}", *sorted([*options, size])])
    if key.startswith("net"):
        return ",".join(
            [first if "=" in first else f"{first}={new_mac(cluster)}", *sorted(options)]
        )
    if (key, value) == ("vmgenid", "1"):
        return str(uuid.uuid4())
    if key == "tags":
        return ";".join(sorted(set(re.split("[;, ]", value))))
    return value.rstrip("\n") + "\n" if key == "description" else value


def shown(key: str, value: str) -> object:
    return "**********" if key == "cipassword" else int(value) if key in _INTEGERS else value


def pending_rows(guest: Guest) -> list[Object]:
    rows: dict[str, Object] = {
        key: {"key": key, "value": str(shown(key, value))} for key, value in guest.config.items()
    }
    for key, value in guest.pending.items():
        change = {"delete": 1} if value is None else {"pending": str(shown(key, value))}
        rows[key] = rows.get(key, {"key": key}) | change
    return list(rows.values())

"""Made-up estates, as arguments of `add_vm`. The same seed gives the same estate."""

import random
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from wherry_lab.base import Object
from wherry_lab.guest import MIB, make_disk

_HOSTS = ("esxi-1", "esxi-2", "esxi-3")
_KIB = 1024
# Each with its capacity and the bytes that hold data.
_DISKS = {"small": (MIB, 64 * _KIB), "medium": (4 * MIB, 256 * _KIB), "large": (16 * MIB, MIB)}
_LINUX = (
    ("rhel9_64Guest", "Red Hat Enterprise Linux 9 (64-bit)", "efi"),
    ("ubuntu64Guest", "Ubuntu Linux (64-bit)", "bios"),
    ("debian12_64Guest", "Debian GNU/Linux 12 (64-bit)", "efi"),
    ("centos7_64Guest", "CentOS 7 (64-bit)", "bios"),
)
_WINDOWS = (
    ("windows2019srvNext_64Guest", "Microsoft Windows Server 2022 (64-bit)", "efi"),
    ("windows9Server64Guest", "Microsoft Windows Server 2016 (64-bit)", "bios"),
)
_PLAIN, _BACKUP = {"network": "VM Network"}, {"network": "Backup"}
_PROD = {"network": "Prod VLAN 100", "distributed": True}
_DMZ = {"network": "DMZ", "nsx": True}


@dataclass(frozen=True)
class _Role:
    stem: str
    folder: str
    systems: tuple[tuple[str, str, str], ...]
    nics: tuple[Object, ...]
    disks: tuple[tuple[str, str], ...]
    """Each with its size and its datastore."""


_ROLES = (
    _Role("shop", "prod/web", _LINUX, (_DMZ,), (("small", "datastore1"),)),
    _Role("app", "prod/apps", _LINUX + _WINDOWS, (_PROD,), (("medium", "datastore1"),)),
    _Role("pg", "prod/db", _LINUX, (_PROD, _BACKUP), (("small", "datastore1"), ("large", "fast"))),
    _Role(
        "files", "office", _WINDOWS, (_PLAIN,), (("medium", "datastore1"), ("large", "nfs bulk"))
    ),
    _Role("build", "test", _LINUX, (_PLAIN,), (("small", "nfs bulk"),)),
)
# What every other VM has, until these run out. `disk` applies to its last disk.
_ODDITIES: tuple[Object, ...] = (
    {"name": "Billing DB", "running": True, "snapshot": "before the upgrade"},
    {"name": "golden-image", "folder": "templates", "template": True, "running": False},
    {"name": "quorum", "disk": {"rdm": True}},
    {"name": "app01.corp.example.com", "folder": ""},
    {"name": "Büro-Drucker", "folder": "office/2nd floor"},
    {"name": "appliance", "running": True, "tools": False},
    {"name": "legacy-erp", "version": 4, "firmware": "bios", "secure_boot": False},
    {"name": "reports, 50%/day"},
    {"name": "render", "passthrough": True},
    {"name": "007"},
    {"name": "wiki", "vapp": "Intranet"},
    {"name": "scratch", "disk": {"mode": "independent_persistent"}},
)


def plain_vms(directory: Path, count: int, seed: int, prefix: str) -> Iterator[Object]:
    disk = _disk_files(directory)["small"]
    for number in range(count):
        name = f"{prefix}vm-{number + 1:05}"
        vm = {"name": name, "disks": [{"file": disk}], "host": _HOSTS[number % len(_HOSTS)]}
        yield vm | _identity(name, seed)


def varied_vms(directory: Path, count: int, seed: int, prefix: str) -> Iterator[Object]:
    files, dice = _disk_files(directory), random.Random(seed)
    for number in range(count):
        role = _ROLES[number % len(_ROLES)]
        system = guest_id, guest_os, firmware = dice.choice(role.systems)
        controller, card = ("lsilogic", "e1000e") if system in _WINDOWS else ("pvscsi", "vmxnet3")
        vm: Object = {
            "name": f"{role.stem}-{number // len(_ROLES) + 1:02}",
            "folder": role.folder,
            "host": dice.choice(_HOSTS),
            "running": dice.random() < 0.85,
            "guest_id": guest_id,
            "guest_os": guest_os,
            "firmware": firmware,
            "secure_boot": firmware == "efi" and system in _WINDOWS,
            "cpus": dice.choice((2, 2, 4, 8)),
            "memory_mib": dice.choice((1024, 2048, 4096, 8192)),
            "disks": [
                {"file": files[size], "datastore": datastore, "controller": controller}
                for size, datastore in role.disks
            ],
        }
        if number % 2 and number // 2 < len(_ODDITIES):
            vm |= _ODDITIES[number // 2]
            vm["disks"][-1] |= vm.pop("disk", {})
        name = prefix + vm["name"]
        macs = random.Random(f"{seed}/{name}")
        nics = [
            nic | {"model": card, "mac": f"00:50:56:{macs.randbytes(3).hex(':')}"}
            for nic in role.nics
        ]
        yield vm | {"name": name, "nics": nics} | _identity(name, seed)


def _identity(name: str, seed: int) -> Object:
    return {
        field: str(uuid.uuid5(uuid.NAMESPACE_OID, f"{seed}/{name}/{field}"))
        for field in ("bios_uuid", "instance_uuid")
    }


def _disk_files(directory: Path) -> dict[str, str]:
    """All VMs share them, which they can because the simulator never writes to one."""
    files = {name: directory / f"estate-{name}.vmdk" for name in _DISKS}
    for name, file in files.items():
        if not file.exists():
            make_disk(file.with_suffix(".raw"), *_DISKS[name])
    return {name: str(file) for name, file in files.items()}

"""A descriptor's items as disks, NICs and the devices that are left out. Pure."""

import re
from collections.abc import Iterator
from dataclasses import replace
from xml.etree.ElementTree import Element

from wherry.contracts.sources import SourceDisk, SourceNic
from wherry.imports import devices
from wherry.resources.findings import Finding
from wherry.vendors.ova.dialects import Dialect
from wherry.vendors.ova.storage import Disk, Item, Storage
from wherry.vendors.ova.text import BadOva, is_false, shown

MOST_DEVICES = 256
"""Disks, and NICs likewise."""

# CIM's resource types. XenCenter writes its disks as storage extents, which are 19.
CPU, MEMORY = "3", "4"
_NIC, _DISKS = "10", ("17", "19", "31")
_CONTROLLERS = {"5": "IDE", "6": "SCSI", "20": "", "23": ""}
_DRIVES = {"14": "floppy", "15": "CD-ROM", "16": "CD-ROM"}
_NAMES = {"21": "serial port", "22": "parallel port", "23": "USB controller", "35": "sound card"}
# The new VM has its own of these, or no use for them: disk and display controllers by type, and
# the rest by VMware's subtype or oVirt's Type.
_BUILT_IN_TYPES = ("5", "6", "20", "24")
_BUILT_IN = re.compile(
    r"vmci|ps2|\bsio|pcicontroller|keyboard|pointing|ahci|nvme(?!m)", re.IGNORECASE
)
_OVIRT_BUILT_IN = ("controller", "channel", "balloon", "video", "graphics", "console")
_OVIRT_NICS = {
    "0": "rtl8139",
    "1": "rtl8139",
    "2": "e1000",
    "3": "virtio",
    "5": "SR-IOV",
    "6": "e1000e",
}


def of_type(items: list[Item], *types: str) -> list[Item]:
    found = [item for item in items if item.get("ResourceType") in types]
    if len(found) > MOST_DEVICES:
        message = (
            f"the descriptor has {len(found)} devices of one type; the limit is {MOST_DEVICES}"
        )
        raise BadOva(message, "LimitExceeded")
    return found


def disks(
    system: Element, items: list[Item], storage: Storage, dialect: Dialect
) -> tuple[list[tuple[SourceDisk, Disk]], bool]:
    """In boot order: those that are marked to boot, then by controller and by place on that.

    Also returns whether more than a BootOrderSection has changed the descriptor's own order.
    """
    controllers = {item.get("InstanceID"): item for item in of_type(items, *_CONTROLLERS)}
    boot = [
        section.get("instanceId")
        for section in system.findall("BootOrderSection")
        if section.get("instanceId")
    ]
    listed = [(item, storage.disk_of(item)) for item in of_type(items, *_DISKS)]
    parents = [item.get("Parent") for item, _ in listed]

    def rank(item: Item, disk: Disk) -> tuple[float, ...]:
        instance = item.get("InstanceID")
        marked = boot.index(instance) if instance in boot else len(boot)
        # oVirt's BootOrder is 0 for a disk that does not boot.
        order = _place(item, "BootOrder") or float("inf")
        return marked, not disk.boots, order, parents.index(item.get("Parent")), _place(item)

    attached: dict[str, tuple[SourceDisk, Disk]] = {}
    ordered = sorted(listed, key=lambda pair: rank(*pair))
    for item, named in ordered:
        if named.id in attached and named.file:
            raise BadOva(f"disk {shown(named.id)} is attached twice")
        # A Disk with no file is a pattern, and each item that names it gets a disk of its own.
        disk = replace(named, id=f"{named.id}#{len(attached)}") if named.id in attached else named
        on = _controller(controllers.get(item.get("Parent"), {}), disk, dialect)
        described = SourceDisk(id=disk.id, name=disk.id, capacity=disk.capacity, used=0, **on)
        attached[disk.id] = described, disk
    return list(attached.values()), ordered != sorted(listed, key=lambda pair: rank(*pair)[0])


def _controller(item: Item, disk: Disk, dialect: Dialect) -> devices.Controller:
    kind = _CONTROLLERS.get(item.get("ResourceType", ""), "")
    if dialect.is_nutanix and kind == "SCSI":
        # It names a controller that VMware would accept, but AHV's is virtio-scsi.
        return devices.controller("virtio-scsi")
    named = (disk.interface, item.get("ResourceSubType", ""), kind, "Xen" * dialect.is_xen)
    return devices.controller(*named)


def nics(items: list[Item], dialect: Dialect) -> list[SourceNic]:
    """By their place on the bus, as many guests number them. vCloud lists them in any order."""
    macs = iter(dialect.virtualbox_macs())
    found = [(item, _nic(item, next(macs, None), dialect)) for item in of_type(items, _NIC)]
    return [nic for _, nic in sorted(found, key=lambda pair: _place(pair[0]))]


def _nic(item: Item, virtualbox_mac: str | None, dialect: Dialect) -> SourceNic:
    # oVirt's Address is the place on the PCI bus, in braces.
    address = None if item.get("Address", "").startswith("{") else item.get("Address")
    given = item.get("MACAddress") or address or virtualbox_mac
    digits = re.sub(r"[-:.]", "", given or "").lower()
    if given and not re.fullmatch(r"[0-9a-f]{12}", digits):
        raise BadOva(f"a network adapter has the address {shown(given)}, which is no MAC")
    kind = item.get("ResourceSubType", "") or "Xen" * dialect.is_xen
    if dialect.is_nutanix and "vmxnet" in kind.lower():
        kind = "virtio"
    return SourceNic(
        network=item.get("Connection", ""),
        mac=":".join(re.findall("..", digits)) if digits.strip("0") else None,
        connected=not any(
            is_false(item.get(key)) for key in ("AutomaticAllocation", "Linked", "IsPlugged")
        ),
        **devices.adapter(_OVIRT_NICS.get(kind, kind)),
    )


def _place(item: Item, field: str = "AddressOnParent") -> float:
    """Last, if the item does not say."""
    text = item.get(field, "")
    return int(text) if re.fullmatch("[0-9]{1,9}", text) else float("inf")


def is_tpm(item: Item) -> bool:
    return item.get("ResourceSubType", "").lower() == "vmware.vtpm" or item.get("Type") == "tpm"


def findings(items: list[Item]) -> Iterator[Finding]:
    names = []
    for item in items:
        kind = item.get("ResourceType", "")
        if kind in _DRIVES and (image := item.get("HostResource")):
            yield devices.image_dropped(_DRIVES[kind], shown(image.rpartition("/")[2]))
        elif kind in _DISKS and is_false(item.get("IsPlugged")):
            message = f"the disk {_name(item)} was unplugged at the source, and will be attached"
            yield Finding.warning(
                "DeviceChanged", message, "detach it if the guest must not see it"
            )
        elif kind not in (CPU, MEMORY, _NIC, *_DISKS) and not _is_built_in(item):
            names.append(_name(item))
    yield from devices.dropped(names[:20] + [f"{len(names) - 20} more"] * (len(names) > 20))


def _is_built_in(item: Item) -> bool:
    return (
        is_tpm(item)
        or item.get("ResourceType") in _BUILT_IN_TYPES
        or item.get("Type") in _OVIRT_BUILT_IN
        or bool(_BUILT_IN.search(item.get("ResourceSubType", "")))
    )


def _name(item: Item) -> str:
    kind = item.get("ResourceType", "")
    label = item.get("ElementName") or item.get("Caption") or item.get("Type")
    label = label or _NAMES.get(kind) or _DRIVES.get(kind) or f"of type {kind}"
    vgpu = item.get("backing.vgpu")
    detail = f"vGPU {vgpu}" if vgpu else item.get("ResourceSubType")
    return shown(f"{label} ({detail})" if detail else label)

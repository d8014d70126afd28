"""The VM that an OVF descriptor describes. Pure."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from wherry.contracts.sources import SourceDisk, SourceNic, SourceVm
from wherry.hypervisors.buses import bus_of
from wherry.hypervisors.ova.storage import Disk, Item, Storage
from wherry.hypervisors.ova.text import BadOva, byte_count, is_true, number, parse_xml, shown
from wherry.resources.imports import Bus, Finding, NicModel
from wherry.units import MIB, TIB, ceil_div

LARGEST_DESCRIPTOR = 4 * MIB
MOST_DEVICES = 256
"""Disks, and NICs likewise."""

# CIM's resource types.
_CPU, _MEMORY, _NIC = "3", "4", "10"
_DRIVES, _DISKS = ("15", "16"), ("17", "31")
_PLAIN_BUSES: dict[str, Bus] = {"5": "sata", "6": "scsi", "20": "virtio", "23": "virtio"}
_NIC_MODELS: tuple[tuple[str, NicModel], ...] = (
    ("vmxnet", "virtio"),
    ("virtio", "virtio"),
    ("e1000e", "e1000e"),
    ("e1000", "e1000"),
    ("pcnet", "pcnet"),
    ("rtl8139", "rtl8139"),
)
_MOST_CPUS, _MOST_MEMORY = 4096, 64 * TIB


@dataclass(frozen=True)
class Appliance:
    vm: SourceVm
    disks: list[Disk]
    """In the order of `vm.disks`."""


def parse_descriptor(data: bytes, option: str | None = None) -> Appliance:
    """`option` names a deployment option; by default the descriptor's own choice holds."""
    if len(data) > LARGEST_DESCRIPTOR:
        raise too_large("the descriptor")
    root = parse_xml(data)
    system = _only_system(root)
    if (hardware := system.find("VirtualHardwareSection")) is None:
        raise BadOva("the descriptor has no VirtualHardwareSection")
    items = _items(hardware, _deployment_option(root, option))
    storage = Storage(root)
    attached = _attached_disks(system, items, storage)
    settings = {
        one.get("key", "").lower(): one.get("value", "").lower()
        for one in (*hardware.findall("ExtraConfig"), *hardware.findall("Config"))
    }
    cpus, cores = _processors(items)
    firmware = settings.get("firmware") or _virtualbox(system, "Firmware")
    vm = SourceVm(
        id=system.get("id", ""),
        name=system.findtext("Name") or system.get("id") or "vm",
        guest_os=_guest_os(system),
        cpus=cpus,
        cores_per_socket=cores,
        memory_mib=_memory_mib(items),
        firmware="efi" if "efi" in firmware else "bios",
        secure_boot=any(
            is_true(settings.get(key))
            for key in ("bootoptions.efisecurebootenabled", "uefi.secureboot.enabled")
        ),
        tpm=any(item.get("ResourceSubType", "").lower() == "vmware.vtpm" for item in items)
        or any(is_true(settings.get(key)) for key in ("tpm.present", "tpm20.enabled"))
        or _virtualbox(system, "TrustedPlatformModule") not in ("", "none"),
        disks=[
            SourceDisk(id=disk.id, name=disk.id, capacity=disk.capacity, used=0, bus=bus)
            for disk, bus in attached
        ],
        nics=list(_nics(system, items)),
        findings=list(_left_out(items)),
    )
    return Appliance(vm, [disk for disk, _ in attached])


def too_large(what: str) -> BadOva:
    return BadOva(f"{what} is over the limit of {LARGEST_DESCRIPTOR // MIB} MiB", "LimitExceeded")


def _only_system(root: Element) -> Element:
    if root.tag != "Envelope":
        raise BadOva(f"not an OVF descriptor: its root is {shown(root.tag)}, not Envelope")
    systems = list(root.iter("VirtualSystem"))
    if len(systems) > 1 or root.find("VirtualSystemCollection") is not None:
        names = ", ".join(shown(one.get("id", "")) for one in systems[:5])
        raise BadOva(
            f"the descriptor is a VirtualSystemCollection (vApp) of {len(systems)} VMs: {names}; "
            "export each VM by itself",
            "MultipleVms",
        )
    if not systems:
        raise BadOva("the descriptor has no VirtualSystem")
    return systems[0]


def _deployment_option(root: Element, asked: str | None) -> str | None:
    options = root.findall("DeploymentOptionSection/Configuration")
    names = [one.get("id", "") for one in options]
    if asked and asked not in names:
        known = ", ".join(map(shown, names[:20])) or "none"
        raise BadOva(f"there is no deployment option {shown(asked)}; the descriptor has {known}")
    defaults = [one.get("id", "") for one in options if is_true(one.get("default"))]
    return asked or next(iter(defaults + names), None)


def _items(hardware: Element, option: str | None) -> list[Item]:
    """An item of the chosen option amends the general one that has its InstanceID."""
    items: list[Item] = []
    latest: dict[tuple[str | None, ...], tuple[Item, bool]] = {}
    for element in hardware:
        options = element.get("configuration", "").split()
        if element.tag not in ("Item", "StorageItem", "EthernetPortItem"):
            continue
        if element.get("bound") in ("min", "max") or (options and option not in options):
            continue
        # Reversed, so that the first of several Connections counts.
        item = {field.tag: field.text for field in reversed(element) if field.text}
        key = (item.get("InstanceID"), item.get("ResourceType"))
        earlier, was_specific = latest.get(key, (None, False))
        if earlier is not None and key[0] and (options or was_specific):
            earlier.update(item if options else item | earlier)
        else:
            items.append(item)
            latest[key] = item, bool(options)
    return items


def _of(items: list[Item], *types: str) -> list[Item]:
    found = [item for item in items if item.get("ResourceType") in types]
    if len(found) > MOST_DEVICES:
        message = (
            f"the descriptor has {len(found)} devices of one type; the limit is {MOST_DEVICES}"
        )
        raise BadOva(message, "LimitExceeded")
    return found


def _processors(items: list[Item]) -> tuple[int, int]:
    item = next(iter(_of(items, _CPU)), {})
    cpus = number(item.get("VirtualQuantity"), "the number of CPUs")
    if not 0 < cpus <= _MOST_CPUS:
        raise BadOva(f"the number of CPUs is {cpus}, and must be from 1 to {_MOST_CPUS}")
    return cpus, number(item.get("CoresPerSocket", "1"), "CoresPerSocket") or 1


def _memory_mib(items: list[Item]) -> int:
    item = next(iter(_of(items, _MEMORY)), {})
    size = byte_count(item.get("VirtualQuantity"), item.get("AllocationUnits"), "the memory size")
    if not MIB <= size <= _MOST_MEMORY:
        raise BadOva(f"the memory size comes to {size} bytes; check its AllocationUnits")
    return ceil_div(size, MIB)


def _attached_disks(
    system: Element, items: list[Item], storage: Storage
) -> list[tuple[Disk, Bus | None]]:
    """In boot order: those that VMware's boot order names, then as the descriptor lists them."""
    controllers = {item.get("InstanceID"): item for item in _of(items, *_PLAIN_BUSES)}
    boot = [one.get("instanceId") for one in system.findall("BootOrderSection")]
    rank = {name: place for place, name in enumerate(boot) if name}
    attached: dict[str, tuple[Disk, Bus | None]] = {}
    for item in sorted(
        _of(items, *_DISKS), key=lambda item: rank.get(item.get("InstanceID", ""), len(boot))
    ):
        disk, controller = storage.disk_of(item), controllers.get(item.get("Parent", ""), {})
        if disk.id in attached:
            raise BadOva(f"disk {shown(disk.id)} is attached twice")
        plain = _PLAIN_BUSES.get(controller.get("ResourceType", ""))
        attached[disk.id] = disk, bus_of(controller.get("ResourceSubType", "")) or plain
    return list(attached.values())


def _nics(system: Element, items: list[Item]) -> Iterator[SourceNic]:
    # VirtualBox writes one item for each enabled adapter, and keeps the MAC to its own section.
    adapters = system.findall("Machine/Hardware/Network/Adapter")
    macs = iter([one.get("MACAddress") for one in adapters if is_true(one.get("enabled"))])
    for item in _of(items, _NIC):
        given = item.get("Address", next(macs, None))
        digits = re.sub(r"[-:.]", "", given or "").lower()
        if given and not re.fullmatch(r"[0-9a-f]{12}", digits):
            raise BadOva(f"a network adapter has the address {shown(given)}, which is no MAC")
        kind = item.get("ResourceSubType", "").lower()
        yield SourceNic(
            network=item.get("Connection", ""),
            mac=":".join(re.findall("..", digits)) if digits.strip("0") else None,
            model=next((model for word, model in _NIC_MODELS if word in kind), None),
        )


def _virtualbox(system: Element, device: str) -> str:
    found = system.find(f"Machine/Hardware/{device}")
    return "" if found is None else found.get("type", "").lower()


def _guest_os(system: Element) -> str:
    if (section := system.find("OperatingSystemSection")) is None:
        return ""
    # VMware's older identifiers, such as winXPProGuest, do not spell the name out.
    kind = re.sub(r"^win(?!dows)", "Windows ", section.get("osType", ""))
    return (section.findtext("Description") or section.findtext("OSType") or kind)[:200]


def _left_out(items: list[Item]) -> Iterator[Finding]:
    for item in _of(items, *_DRIVES):
        if image := item.get("HostResource"):
            message = f"the CD-ROM image {shown(image.rpartition('/')[2])} is not imported"
            yield Finding.warning(
                "CdromDropped", message, "attach it yourself if the guest needs it"
            )

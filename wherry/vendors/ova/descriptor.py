"""The VM that an OVF descriptor describes. Pure."""

import re
from collections import Counter
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from wherry.contracts.sources import SourceVm
from wherry.util.units import MIB, TIB, ceil_div
from wherry.vendors.ova import hardware
from wherry.vendors.ova.dialects import Dialect
from wherry.vendors.ova.storage import Disk, Item, Storage
from wherry.vendors.ova.text import BadOva, byte_count, is_true, number, parse_xml, shown

LARGEST_DESCRIPTOR = 4 * MIB

_MOST_CPUS, _MOST_MEMORY = 4096, 64 * TIB


@dataclass(frozen=True)
class Appliance:
    vm: SourceVm
    disks: list[Disk]
    """In the order of `vm.disks`."""
    reordered: bool


class Descriptor:
    def __init__(self, data: bytes, option: str | None = None) -> None:
        """`option` names a deployment option; by default the descriptor's own choice holds."""
        if len(data) > LARGEST_DESCRIPTOR:
            raise too_large("the descriptor")
        root = parse_xml(data)
        if root.tag != "Envelope":
            raise BadOva(f"not an OVF descriptor: its root is {shown(root.tag)}, not Envelope")
        self._systems = list(root.iter("VirtualSystem"))
        if not self._systems:
            raise BadOva("the descriptor has no VirtualSystem")
        self._option, self._storage = _deployment_option(root, option), Storage(root)

    @property
    def names(self) -> list[str]:
        """What each VM is chosen by: its name or, if another has that too, its id."""
        names = [_name(system) for system in self._systems]
        counts = Counter(names)
        return [
            name if counts[name] == 1 else system.get("id", "")
            for name, system in zip(names, self._systems, strict=True)
        ]

    @property
    def capacities(self) -> list[int]:
        """Of the disks that have a file, whichever VM they belong to."""
        return self._storage.capacities()

    def appliance(self, name: str | None = None) -> Appliance:
        """`name` counts only in a vApp of several VMs."""
        system = self._system(name)
        if (section := system.find("VirtualHardwareSection")) is None:
            raise BadOva("the descriptor has no VirtualHardwareSection")
        items, dialect = _items(section, self._option), Dialect(system, section)
        attached, reordered = hardware.disks(system, items, self._storage, dialect)
        cpus, cores = _processors(items, dialect)
        vm = SourceVm(
            id=system.get("id", ""),
            name=_name(system),
            guest_os=_guest_os(system),
            cpus=cpus,
            cores_per_socket=cores,
            memory_mib=_memory_mib(items),
            firmware="efi" if dialect.efi else "bios",
            secure_boot=dialect.secure_boot,
            tpm=dialect.tpm or any(map(hardware.is_tpm, items)),
            disks=[described for described, _ in attached],
            nics=hardware.nics(items, dialect),
            findings=list(hardware.findings(items)),
        )
        return Appliance(vm, [disk for _, disk in attached], reordered)

    def _system(self, name: str | None) -> Element:
        systems, names = self._systems, self.names
        if len(systems) == 1:
            return systems[0]
        for keys in (names, [system.get("id") for system in systems]):
            if name and keys.count(name) == 1:
                return systems[keys.index(name)]
        raise BadOva(
            f"the descriptor is a vApp of {len(systems)} VMs: {', '.join(map(shown, names[:20]))}; "
            "choose one with virtualMachineName, or --vm for wherry inspect",
            "MultipleVms",
        )


def _name(system: Element) -> str:
    return (system.findtext("Name") or system.get("id") or "vm")[:200]


def too_large(what: str) -> BadOva:
    return BadOva(f"{what} is over the limit of {LARGEST_DESCRIPTOR // MIB} MiB", "LimitExceeded")


def _deployment_option(root: Element, asked: str | None) -> str | None:
    options = root.findall("DeploymentOptionSection/Configuration")
    names = [option.get("id", "") for option in options]
    if asked and asked not in names:
        known = ", ".join(map(shown, names[:20])) or "none"
        raise BadOva(f"there is no deployment option {shown(asked)}; the descriptor has {known}")
    defaults = [option.get("id", "") for option in options if is_true(option.get("default"))]
    return asked or next(iter(defaults + names), None)


def _items(section: Element, option: str | None) -> list[Item]:
    """An item of the chosen option amends the general one that has its InstanceID."""
    items: list[Item] = []
    latest: dict[tuple[str | None, ...], tuple[Item, bool]] = {}
    for element in section:
        options = element.get("configuration", "").split()
        if element.tag not in ("Item", "StorageItem", "EthernetPortItem"):
            continue
        if element.get("bound") in ("min", "max") or (options and option not in options):
            continue
        # Reversed, so that the first of several Connections counts.
        item = {field.tag: field.text for field in reversed(element) if field.text}
        item |= {
            option.get("key", ""): option.get("value", "")
            for option in element.findall("Config")
            if option.get("key", "").startswith("backing.")
        }
        key = (item.get("InstanceID"), item.get("ResourceType"))
        earlier, was_specific = latest.get(key, (None, False))
        if earlier is not None and key[0] and (options or was_specific):
            earlier.update(item if options else item | earlier)
        else:
            items.append(item)
            latest[key] = item, bool(options)
    return items


def _processors(items: list[Item], dialect: Dialect) -> tuple[int, int]:
    item = next(iter(hardware.of_type(items, hardware.CPU)), {})
    cores = dialect.cores_per_socket(item)
    if "VirtualQuantity" not in item and "num_of_sockets" in item:  # An older oVirt.
        cpus = cores * number(item["num_of_sockets"], "num_of_sockets")
    else:
        cpus = number(item.get("VirtualQuantity"), "the number of CPUs")
    if not 0 < cpus <= _MOST_CPUS:
        raise BadOva(f"the number of CPUs is {cpus}, and must be from 1 to {_MOST_CPUS}")
    return cpus, cores


def _memory_mib(items: list[Item]) -> int:
    item = next(iter(hardware.of_type(items, hardware.MEMORY)), {})
    size = byte_count(item.get("VirtualQuantity"), item.get("AllocationUnits"), "the memory size")
    if not MIB <= size <= _MOST_MEMORY:
        raise BadOva(f"the memory size comes to {size} bytes; check its AllocationUnits")
    return ceil_div(size, MIB)


def _guest_os(system: Element) -> str:
    if (section := system.find("OperatingSystemSection")) is None:
        return ""
    given = (section.findtext("Description"), section.findtext("OSType"), section.get("osType"))
    # Identifiers such as VMware's winXPProGuest do not spell the name out.
    names = [re.sub(r"(?i)^win(?!dows)", "Windows ", name) for name in given if name]
    return max(names, key=lambda name: "windows" in name.lower(), default="")[:200]

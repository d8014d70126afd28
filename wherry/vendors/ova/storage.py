"""From a descriptor's disk item to the file that holds the disk."""

import re
from contextlib import suppress
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from wherry.disks.compression import COMPRESSIONS, without_suffix
from wherry.disks.sparse import LARGEST_DISK, SECTOR
from wherry.util.units import human_size, round_up
from wherry.vendors.ova.text import BadOva, byte_count, is_true, number, shown

Item = dict[str, str]
"""A hardware item's fields."""

# Words of the URI that names a format. Microsoft's page number stands for VHD, and Wikipedia's
# page on the byte is oVirt's name for raw.
_FORMAT_WORDS = {
    "vmdk": "vmdk",
    "qcow": "qcow2",
    "qcow2": "qcow2",
    "vhdx": "vhdx",
    "vhd": "vhd",
    "vhdspec": "vhd",
    "bb676673": "vhd",
    "vdi": "vdi",
    "raw": "raw",
    "byte": "raw",
}


@dataclass(frozen=True)
class DiskFile:
    href: str
    size: int | None
    """As stored, all chunks together."""
    compression: str | None
    chunk_size: int | None
    format: str | None


@dataclass(frozen=True)
class Disk:
    id: str
    capacity: int
    populated: int = 0
    file: DiskFile | None = None
    """None for a blank disk."""
    boots: bool = False
    interface: str = ""
    """oVirt names the controller here, and not in an item."""


class Storage:
    def __init__(self, root: Element) -> None:
        self._files = _by(root.findall("References/File"), "id")
        self.disks = _by(root.findall("DiskSection/Disk"), "diskId")
        self._properties = {
            f"${{{option.get('key')}}}": option.get("value") for option in root.iter("Property")
        }

    def disk_of(self, item: Item) -> Disk:
        if not (reference := item.get("HostResource")):
            name = f"item-{item.get('InstanceID')}"
            return Disk(
                name, _capacity(name, item.get("VirtualQuantity"), item.get("AllocationUnits"))
            )
        name = re.sub(r"^(ovf:)?/?disk/", "", reference)
        if (disk := self.disks.get(name)) is None:
            raise BadOva(f"a disk item refers to {shown(reference)}, which DiskSection lacks")
        if disk.get("parentRef"):
            raise BadOva(f"disk {shown(name)} is a delta on another disk", "ExternalReference")
        populated = disk.get("populatedSize", "")
        return Disk(
            name,
            self._capacity(name),
            # Only a hint, and often nonsense.
            int(populated) if re.fullmatch("[0-9]{1,20}", populated) else 0,
            self._file(disk) if disk.get("fileRef") else None,
            boots=any(is_true(disk.get(mark)) for mark in ("boot", "isBootable")),
            interface=disk.get("disk-interface", ""),
        )

    def capacities(self) -> list[int]:
        """Of the disks with a file. One that is misstated counts only once it is attached."""
        found = []
        for name in (name for name, disk in self.disks.items() if disk.get("fileRef")):
            with suppress(BadOva):
                found.append(self._capacity(name))
        return found

    def _capacity(self, name: str) -> int:
        amount, units = (
            self.disks[name].get(key, "") for key in ("capacity", "capacityAllocationUnits")
        )
        return _capacity(name, self._properties.get(amount, amount), units)

    def _file(self, disk: Element) -> DiskFile:
        reference = disk.attrib["fileRef"]
        file = self._files.get(reference)
        if file is None or not (href := file.get("href")):
            raise BadOva(f"a disk refers to the file {shown(reference)}, which References lacks")
        if re.match(r"[/\\]|\w+:[/\\]", href) or ".." in re.split(r"[/\\]", href):
            raise BadOva(f"the disk {shown(href)} lies outside the package", "ExternalReference")
        compression = file.get("compression", "").lower().replace("identity", "")
        if compression not in ("", *COMPRESSIONS):
            raise BadOva(f"{shown(href)} has the unknown compression {shown(compression)}")
        size, chunk_size = (
            number(file.get(key), f"ovf:{key} of {shown(href)}") if file.get(key) else None
            for key in ("size", "chunkSize")
        )
        suffix = without_suffix(href).lower().rpartition(".")[2]
        words = [*re.split(r"\W+", disk.get("format", "").lower()), suffix]
        stated = next((_FORMAT_WORDS[word] for word in words if word in _FORMAT_WORDS), None)
        return DiskFile(href, size, compression or None, chunk_size, stated)


def _by(elements: list[Element], key: str) -> dict[str, Element]:
    found: dict[str, Element] = {}
    for element in elements:
        if found.setdefault(name := element.get(key, ""), element) is not element:
            raise BadOva(f"two {element.tag} elements have the {key} {shown(name)}")
    return found


def _capacity(name: str, amount: str | None, units: str | None) -> int:
    what = f"the capacity of disk {shown(name)}"
    if not (size := byte_count(amount, units, what)):
        raise BadOva(f"{what} is zero")
    return importable_size(size, what)


def importable_size(size: int, what: str) -> int:
    if size > LARGEST_DISK:
        message = f"{what} is {human_size(size)}; the limit is {human_size(LARGEST_DISK)}"
        raise BadOva(message, "LimitExceeded")
    return round_up(size, SECTOR)

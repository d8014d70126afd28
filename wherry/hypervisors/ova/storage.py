"""From a descriptor's disk item to the file that holds the disk."""

import re
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from wherry.disks.sparse import LARGEST_DISK, SECTOR
from wherry.hypervisors.ova.text import BadOva, byte_count, number, shown
from wherry.units import human_size, round_up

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
    gzip: bool
    chunk_size: int | None
    format: str | None


@dataclass(frozen=True)
class Disk:
    id: str
    capacity: int
    populated: int = 0
    file: DiskFile | None = None
    """None for a blank disk."""


class Storage:
    def __init__(self, root: Element) -> None:
        self._files = _by(root.findall("References/File"), "id")
        self.disks = _by(root.findall("DiskSection/Disk"), "diskId")
        self._properties = {
            f"${{{one.get('key')}}}": one.get("value") for one in root.iter("Property")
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
        amount = disk.get("capacity", "")
        units = disk.get("capacityAllocationUnits")
        populated = disk.get("populatedSize", "")
        return Disk(
            name,
            _capacity(name, self._properties.get(amount, amount), units),
            # Only a hint, and often nonsense.
            int(populated) if re.fullmatch("[0-9]{1,20}", populated) else 0,
            self._file(disk) if disk.get("fileRef") else None,
        )

    def _file(self, disk: Element) -> DiskFile:
        reference = disk.attrib["fileRef"]
        file = self._files.get(reference)
        if file is None or not (href := file.get("href")):
            raise BadOva(f"a disk refers to the file {shown(reference)}, which References lacks")
        if re.match(r"[/\\]|\w+:[/\\]", href) or ".." in re.split(r"[/\\]", href):
            raise BadOva(f"the disk {shown(href)} lies outside the package", "ExternalReference")
        compression = file.get("compression", "").lower()
        if compression not in ("", "identity", "gzip"):
            raise BadOva(f"{shown(href)} has the unknown compression {shown(compression)}")
        size, chunk_size = (
            number(file.get(key), f"ovf:{key} of {shown(href)}") if file.get(key) else None
            for key in ("size", "chunkSize")
        )
        suffix = href.lower().removesuffix(".gz").rpartition(".")[2]
        words = [*re.split(r"\W+", disk.get("format", "").lower()), suffix]
        stated = next((_FORMAT_WORDS[word] for word in words if word in _FORMAT_WORDS), None)
        return DiskFile(href, size, compression == "gzip", chunk_size, stated)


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
    if size > LARGEST_DISK:
        message = f"{what} is {human_size(size)}; the limit is {human_size(LARGEST_DISK)}"
        raise BadOva(message, "LimitExceeded")
    return round_up(size, SECTOR)

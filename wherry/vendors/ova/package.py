"""An OVA's descriptor, manifest and disks, held against each other."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from wherry.contracts.sources import SourceVm
from wherry.disks import formats
from wherry.disks.compression import compression_of, without_suffix
from wherry.disks.dry_run import check_vmdk
from wherry.disks.errors import BadDisk
from wherry.disks.sparse import SECTOR
from wherry.disks.vmdk import is_stream_optimized
from wherry.disks.writer import DiskWriter, Read, drain, peek
from wherry.errors import BadTransfer
from wherry.resources.findings import Finding
from wherry.util.units import human_size, round_up
from wherry.vendors.ova.archive import Member
from wherry.vendors.ova.contents import FIRST_PART, Contents, Taken
from wherry.vendors.ova.descriptor import Descriptor
from wherry.vendors.ova.files import File
from wherry.vendors.ova.storage import Disk, DiskFile, importable_size
from wherry.vendors.ova.text import BadOva, shown
from wherry.vendors.ova.unpack import open_archive

# A guess at how far a disk inflates, to reserve spool when the descriptor does not say.
_INFLATION = 3
_HEADLESS = ("raw", "vhd")


@dataclass(frozen=True)
class _OpenDisk:
    head: bytes
    read: Read
    """All of it, decompressed."""
    format: str
    compressed: bool
    capacity: int
    """The descriptor's, unless the disk itself is larger."""

    @property
    def streams(self) -> bool:
        return self.format == "vmdk" and is_stream_optimized(self.head)


class Package:
    def __init__(self, file: File, option: str | None = None) -> None:
        self._archive = open_archive(file)
        self._contents = Contents(self._archive)
        self.descriptor = Descriptor(self._contents.descriptor, option)
        self._archive.expect(sum(map(formats.longest_file, self.descriptor.capacities)))
        self.digest = hashlib.sha256(self._contents.descriptor).hexdigest()

    def describe(self, name: str | None = None) -> SourceVm:
        """Checks all that the start of each disk can show. `name` chooses a VM of a vApp."""
        appliance = self.descriptor.appliance(name)
        findings, disks = list(appliance.vm.findings), []
        for described, disk in zip(appliance.vm.disks, appliance.disks, strict=True):
            sizes = {}
            if file := disk.file:
                with _naming(file):
                    opened = self._open(disk, file, *self._contents.open(file, {}))
                stored = sum(part.size for part in self._contents.parts(file))
                findings += self._findings(disk, file, opened, stored)
                sizes = {"capacity": opened.capacity, **_room(disk, opened, stored)}
            disks.append(described.model_copy(update=sizes))
        return appliance.vm.model_copy(update={"disks": disks, "findings": findings})

    def verify(self, name: str | None = None) -> None:
        """Read every disk and check its digest. Those that can be streamed are decoded too."""
        for disk in self.descriptor.appliance(name).disks:
            if disk.file:
                self._dry_run(disk, disk.file)

    def export(self, index: int, writer: DiskWriter, name: str | None = None) -> str | None:
        """Returns `algorithm:hex`, if the manifest has one digest for the whole disk."""
        disk = self.descriptor.appliance(name).disks[index]
        if not (file := disk.file):
            with writer.create(disk.capacity):
                return None
        taken: Taken = {}
        seekable = self._contents.open_seekable(file, taken) if writer.resumes else None
        with self._verified(disk, file, taken, seekable) as opened:
            writer.size = writer.largest = opened.capacity
            writer.seekable = seekable[1] if seekable and not opened.compressed else None
            formats.decode_disk(opened.read, writer, file.format)
        with _naming(file):
            if opened.format == "raw":
                _require_whole(writer.size, disk.capacity)
            # A capacity beyond the image's asks for the disk to be enlarged.
            writer.enlarge(opened.capacity)
        return self._contents.digest_of(file, taken)

    def _findings(
        self, disk: Disk, file: DiskFile, opened: _OpenDisk, stored: int
    ) -> Iterator[Finding]:
        href = shown(file.href)
        if opened.format == "raw" and not opened.compressed:
            with _naming(file):
                _require_whole(stored, disk.capacity)
        if file.size not in (None, stored):
            sizes = f"it has {stored} bytes, and the descriptor's ovf:size says {file.size}"
            if stored < (file.size or 0) and not self._may_be_short(disk, file, opened):
                raise BadOva(f"the disk {href} is truncated: {sizes}", "SizeMismatch")
            message = f"the size of the disk {href} is misstated: {sizes}"
            yield Finding.warning("SizeMismatch", message, "the disk itself is checked instead")
        if opened.capacity > disk.capacity:
            message = (
                f"the disk {href} has {human_size(opened.capacity)}, "
                f"and the descriptor's ovf:capacity says {disk.capacity} bytes"
            )
            yield Finding.warning("CapacityMismatch", message, "the disk's own size is used")
        if self._contents.is_listed(file) is False:
            message = f"no manifest gives a digest for {href}"
            yield Finding.warning("Unverified", message, "add one to be sure")

    def _may_be_short(self, disk: Disk, file: DiskFile, opened: _OpenDisk) -> bool:
        """Whether something other than ovf:size shows the file to be whole, now or at its export.

        Many tools edit a disk and keep the old size, and XenCenter states the allocated bytes.
        """
        if opened.streams:
            try:
                self._dry_run(disk, file)
            except (BadDisk, BadTransfer) as error:
                if error.reason not in ("CorruptDisk", "DigestMismatch"):
                    raise
                return False
        # A raw disk is held against its capacity, which shows nothing if that is too small too.
        unmeasured = opened.format == "raw" and opened.capacity > disk.capacity
        if not unmeasured and (
            opened.compressed or formats.shows_truncation(opened.head, opened.format)
        ):
            return True
        self._contents.read_manifest()
        return bool(self._contents.is_listed(file))

    def _dry_run(self, disk: Disk, file: DiskFile) -> None:
        with self._verified(disk, file, {}) as opened:
            if opened.streams:
                check_vmdk(opened.read, opened.capacity)
            drain(opened.read)

    def _open(self, disk: Disk, file: DiskFile, first: Member, stored: Read) -> _OpenDisk:
        start, stored = peek(stored, SECTOR)
        if file.compression not in (None, compression_of(start)):
            raise BadDisk(f"it is no {file.compression} stream, though ovf:compression says so")
        # A guest can write any header at the start of a raw disk or a fixed VHD.
        stated = bool(file.compression) or without_suffix(file.href) != file.href
        compressed = bool(compression_of(start)) and (stated or file.format not in _HEADLESS)
        head, read = formats.unpacked(stored, disk.capacity, may_be_compressed=compressed)
        kind = formats.admit(head, file.format)
        size = formats.virtual_size(head, kind) or 0
        if kind in _HEADLESS and not (size or compressed or first.name.endswith(FIRST_PART)):
            size = first.size - SECTOR * (kind == "vhd")
        capacity = importable_size(max(disk.capacity, size), "its capacity")
        if first.size > formats.longest_file(capacity):
            message = f"it has {human_size(first.size)}, far more than the disk that it holds"
            raise BadDisk(message, "LimitExceeded")
        return _OpenDisk(head, read, kind, compressed, capacity)

    @contextmanager
    def _verified(
        self, disk: Disk, file: DiskFile, taken: Taken, begun: tuple[Member, Read] | None = None
    ) -> Iterator[_OpenDisk]:
        """The disk is to be read to its end."""
        first, stored = begun or self._contents.open(file, taken)
        with _naming(file):
            try:
                yield self._open(disk, file, first, stored)
            except BadDisk as error:
                if error.reason == "CorruptDisk":
                    # The digest tells whether it was damaged on the way, which a retry may cure.
                    drain(stored)
                    self._contents.check(taken)
                raise
        self._contents.check(taken)
        self._contents.check_whole(file)


def _require_whole(size: int, capacity: int) -> None:
    """A raw disk has nothing but its length to show that it is whole."""
    if round_up(size, SECTOR) < capacity:
        raise BadDisk(f"it is truncated: {size} of {capacity} bytes")


def _room(disk: Disk, opened: _OpenDisk, stored: int) -> dict[str, int]:
    held = min(opened.capacity, max(disk.populated, _INFLATION * stored))
    file_size = held if opened.compressed else stored
    staged = not formats.is_streamed(opened.format, opened.head)
    scratch = formats.scratch_needed(opened.format, opened.head, file_size, held)
    return {"used": held + staged * file_size, "scratch": scratch}


@contextmanager
def _naming(file: DiskFile) -> Iterator[None]:
    try:
        yield
    except BadDisk as error:
        raise BadDisk(f"{shown(file.href)}: {error.message}", error.reason) from None

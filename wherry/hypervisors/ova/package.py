"""An OVA's descriptor, manifest and disks, held against each other."""

import gzip
import hashlib
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from types import SimpleNamespace
from urllib.parse import unquote

from wherry.contracts.sources import SourceVm
from wherry.disks import formats
from wherry.disks.errors import BadDisk, BadTransfer
from wherry.disks.rehearsal import rehearse_vmdk
from wherry.disks.sparse import SparseDisk
from wherry.disks.transfer import Digesting, Read, Transfer, peek, read_up_to
from wherry.disks.vmdk import is_stream_optimized
from wherry.hypervisors.ova.archive import Archive, File, Member
from wherry.hypervisors.ova.descriptor import LARGEST_DESCRIPTOR, parse_descriptor, too_large
from wherry.hypervisors.ova.digests import ALGORITHMS, Digest, parse_manifest
from wherry.hypervisors.ova.storage import Disk, DiskFile
from wherry.hypervisors.ova.text import BadOva, file_name, shown
from wherry.resources.imports import Finding
from wherry.units import MIB

# A guess at how far a disk inflates, to reserve spool when the descriptor does not say.
_INFLATION = 3

_Taken = dict[str, dict[str, Digesting]]
"""For each file that was read, its digest by each algorithm."""


class Package:
    def __init__(self, file: File, option: str | None = None) -> None:
        self._archive = Archive(file)
        self._digests: dict[str, Digest] | None = None
        self._manifest: bytes | None = None
        if not (member := self._find(lambda name: name.lower().endswith(".ovf"))):
            raise BadOva("the archive holds no .ovf descriptor")
        self._name, self._descriptor = member.name, self._text(member)
        self._folder = "".join(member.name.rpartition("/")[:2])
        if file.seeks:
            self._read_manifest()
        self._appliance = parse_descriptor(self._descriptor, option)
        self.digest = hashlib.sha256(self._descriptor).hexdigest()

    def describe(self) -> SourceVm:
        """Checks all that it can without downloading a disk."""
        vm, findings, disks = self._appliance.vm, [], []
        for described, disk in zip(vm.disks, self._appliance.disks, strict=True):
            stored = (disk.file.size or self._archive.file.length) if disk.file else 0
            if disk.file and self._archive.file.seeks:
                parts = list(self._parts(disk.file))
                stored = sum(part.size for part in parts)
                read = self._stored(disk.file, {})
                with _naming(disk.file):
                    head = read_up_to(_gunzip(read) if disk.file.gzip else read, formats.HEAD)
                    formats.admit(head, disk.file.format)
                if not any(
                    self._expected(name) for name in (parts[0].name, *self._names(disk.file))
                ):
                    message = f"no manifest gives a digest for {shown(disk.file.href)}"
                    findings.append(Finding.warning("Unverified", message, "add one to be sure"))
            disks.append(described.model_copy(update={"used": _room(disk, stored)}))
        return vm.model_copy(update={"disks": disks, "findings": [*vm.findings, *findings]})

    def verify(self) -> None:
        """Read every disk and check its digest. Those that can be streamed are decoded too."""
        for disk in self._appliance.disks:
            if disk.file:
                with self._verified(disk.file, {}) as (head, read):
                    if formats.admit(head, disk.file.format) == "vmdk" and is_stream_optimized(
                        head
                    ):
                        rehearse_vmdk(read, disk.capacity)
                    _drain(read)

    def export(self, index: int, transfer: Transfer) -> str | None:
        """Returns `algorithm:hex`, if the manifest has one digest for the whole disk."""
        disk = self._appliance.disks[index]
        transfer.size = transfer.largest = disk.capacity
        if not (file := disk.file):
            with transfer.create(disk.capacity):
                return None
        taken: _Taken = {}
        with self._verified(file, taken) as (head, read):
            formats.decode_disk(read, transfer, file.format)
        with _naming(file), SparseDisk(transfer.directory) as written:
            if written.size < disk.capacity and formats.admit(head, file.format) == "raw":
                raise BadDisk(f"it is truncated: {written.size} of {disk.capacity} bytes")
            # A capacity beyond the image's asks for the disk to be enlarged.
            written.grow(disk.capacity)
        whole = (self._expected(name) for name in self._names(file) if name in taken)
        return next((":".join(digest) for digest in whole if digest), None)

    @contextmanager
    def _verified(self, file: DiskFile, taken: _Taken) -> Iterator[tuple[bytes, Read]]:
        """The disk's first bytes and a stream of all, which is to be read to its end."""
        stored = self._stored(file, taken)
        with _naming(file):
            try:
                yield peek(_gunzip(stored) if file.gzip else stored, formats.HEAD)
            except BadDisk as error:
                if error.reason == "CorruptDisk":
                    # The digest tells whether it was damaged on the way, which a retry may cure.
                    _drain(stored)
                    self._check(taken)
                raise
        self._check(taken)

    def _text(self, member: Member) -> bytes:
        if member.size > LARGEST_DESCRIPTOR:
            raise too_large(shown(member.name))
        return read_up_to(self._archive.open(member), member.size)

    def _find(self, wanted: Callable[[str], bool]) -> Member | None:
        """Picks up the manifest in passing: going back for it may mean a second download."""
        if self._manifest is None:
            member = self._archive.find(lambda name: wanted(name) or _is_manifest(name))
            if member and _is_manifest(member.name):
                self._manifest = self._text(member)
        return self._archive.find(wanted)

    def _read_manifest(self) -> None:
        """May go to the end of the archive."""
        if self._digests is None:
            self._find(_is_manifest)
            listed = parse_manifest(self._manifest or b"")
            self._digests = {
                self._folder + spelling: digest
                for name, digest in listed.items()
                for spelling in (file_name(unquote(name)), name)
            }
        expected = self._expected(self._name)
        if (
            expected
            and hashlib.new(expected.algorithm, self._descriptor).hexdigest() != expected.hex
        ):
            raise BadOva(_mismatch(self._name, expected), "DigestMismatch")
        if self._archive.file.seeks:
            self._archive.read_all_headers()

    def _expected(self, name: str) -> Digest | None:
        return (self._digests or {}).get(name)

    def _names(self, file: DiskFile) -> list[str]:
        """An href should be percent-encoded, but often is not."""
        return [self._folder + file_name(name) for name in (unquote(file.href), file.href)]

    def _parts(self, file: DiskFile) -> Iterator[Member]:
        """Finds each part only when asked, so that an archive in order is read in one pass."""
        names, total = self._names(file), 0
        for index in count():
            wanted = {f"{name}.{index:09}" for name in names if file.chunk_size}
            part = self._find((wanted if index else {*wanted, *names}).__contains__)
            if not part and not index:
                raise BadOva(f"the archive lacks the disk {shown(file.href)}")
            if not part:
                break
            total += part.size
            yield part
            if part.name in names or total == file.size:
                break
        if file.size not in (None, total):
            what = "truncated" if total < (file.size or 0) else "too long"
            raise BadOva(
                f"the disk {shown(file.href)} is {what}: it has {total} bytes, "
                f"and the descriptor's ovf:size says {file.size}",
                "SizeMismatch",
            )

    def _stored(self, file: DiskFile, taken: _Taken) -> Read:
        """The file's bytes as the archive holds them, with digests taken on the way."""

        def digesting(name: str, read: Read) -> Read:
            expected = self._expected(name)
            # A manifest that comes after the disk may use any algorithm.
            unknown = ALGORITHMS if self._digests is None else ()
            for algorithm in [expected.algorithm] if expected else unknown:
                read = taken.setdefault(name, {})[algorithm] = Digesting(read, algorithm)
            return read

        parts = self._parts(file)
        first = next(parts)
        if self._manifest is not None:
            self._read_manifest()
        current: Read | None = digesting(first.name, self._archive.open(first))

        def joined(size: int) -> bytes:
            nonlocal current
            while current:
                if data := current(size):
                    return data
                part = next(parts, None)
                current = digesting(part.name, self._archive.open(part)) if part else None
            return b""

        whole = first.name.removesuffix(".000000000")
        return joined if whole == first.name else digesting(whole, joined)

    def _check(self, taken: _Taken) -> None:
        self._read_manifest()
        for name, digests in taken.items():
            expected = self._expected(name)
            if expected and digests[expected.algorithm].hexdigest() != expected.hex:
                raise BadTransfer("DigestMismatch", _mismatch(name, expected))


def _is_manifest(name: str) -> bool:
    return name.lower().endswith(".mf")


def _mismatch(name: str, expected: Digest) -> str:
    return f"{shown(name)} does not match its {expected.algorithm.upper()} digest in the manifest"


def _room(disk: Disk, stored: int | None) -> int:
    if stored is None:
        return disk.capacity
    held = min(disk.capacity, max(disk.populated, _INFLATION * stored))
    staged = disk.file and disk.file.format not in ("vmdk", "raw")
    return held + (stored if staged else 0)


def _drain(read: Read) -> None:
    while read(MIB):
        pass


def _gunzip(read: Read) -> Read:
    file = gzip.GzipFile(
        fileobj=SimpleNamespace(read=lambda size: read_up_to(read, size)), mode="rb"
    )

    def inflated(size: int) -> bytes:
        try:
            return file.read(size)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise BadDisk(f"its gzip stream is truncated or corrupt: {error}") from None

    return inflated


@contextmanager
def _naming(file: DiskFile) -> Iterator[None]:
    try:
        yield
    except BadDisk as error:
        raise BadDisk(f"{shown(file.href)}: {error.message}", error.reason) from None

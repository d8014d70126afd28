"""A package's files as they are stored, held against its manifest."""

import hashlib
from collections.abc import Callable, Iterator
from itertools import count
from urllib.parse import unquote

from wherry.disks.resuming import SeekableFile
from wherry.disks.writer import Digesting, Read, read_up_to
from wherry.errors import BadTransfer
from wherry.vendors.ova.archive import Archive, Member
from wherry.vendors.ova.descriptor import LARGEST_DESCRIPTOR, too_large
from wherry.vendors.ova.digests import ALGORITHMS, Digest, parse_manifest
from wherry.vendors.ova.storage import DiskFile
from wherry.vendors.ova.text import BadOva, file_name, shown

FIRST_PART = ".000000000"

Taken = dict[str, dict[str, Digesting | SeekableFile]]
"""For each file that was read, its digest by each algorithm."""


class Contents:
    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._digests: dict[str, Digest] | None = None
        self._manifest: bytes | None = None
        if not (member := self._find(lambda name: name.lower().endswith(".ovf"))):
            raise BadOva("the archive holds no .ovf descriptor")
        self._name, self.descriptor = member.name, self._text(member)
        self._folder = "".join(member.name.rpartition("/")[:2])
        if archive.seeks:
            self.read_manifest()

    def is_listed(self, file: DiskFile) -> bool | None:
        """Whether the manifest has a digest for it. None if the manifest may be yet to come."""
        if self._digests is None:
            return None
        names = self._names(file)
        return any(map(self._expected, [*names, *(name + FIRST_PART for name in names)]))

    def digest_of(self, file: DiskFile, taken: Taken) -> str | None:
        """`algorithm:hex`, if the manifest has one digest for the whole file."""
        whole = (self._expected(name) for name in self._names(file) if name in taken)
        return next((":".join(digest) for digest in whole if digest), None)

    def check_whole(self, file: DiskFile) -> None:
        """Where the manifest vouches for too little, a compressed archive's checksum must."""
        if not (self.is_listed(file) and self._expected(self._name)):
            self._archive.check_whole()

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

    def read_manifest(self) -> None:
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
            and hashlib.new(expected.algorithm, self.descriptor).hexdigest() != expected.hex
        ):
            raise BadOva(_mismatch(self._name, expected), "DigestMismatch")
        if self._archive.seeks:
            self._archive.read_all_headers()

    def _expected(self, name: str) -> Digest | None:
        return (self._digests or {}).get(name)

    def _names(self, file: DiskFile) -> list[str]:
        """An href should be percent-encoded, but often is not."""
        return [self._folder + file_name(name) for name in (unquote(file.href), file.href)]

    def parts(self, file: DiskFile) -> Iterator[Member]:
        """Finds each part only when asked, so that an archive in order is read in one pass."""
        names, total = self._names(file), 0
        for index in count():
            wanted = {f"{name}.{index:09}" for name in names}
            part = self._find((wanted if index else {*wanted, *names}).__contains__)
            if not part and not index:
                raise BadOva(f"the archive lacks the disk {shown(file.href)}")
            if not part:
                self.read_manifest()
                if lost := next(filter(self._expected, wanted), None):
                    raise BadOva(f"the archive lacks {shown(lost)}, which its manifest lists")
                break
            total += part.size
            yield part
            if part.name in names or total == file.size:
                return
        # Some exports number a disk's snapshots in the same way, and those must not be joined.
        if index > 1 and not file.chunk_size:
            raise BadOva(
                f"the archive holds {shown(file.href)} as {index} numbered parts, but the "
                "descriptor has neither an ovf:chunkSize nor an ovf:size that they add up to"
            )

    def open(self, file: DiskFile, taken: Taken) -> tuple[Member, Read]:
        """The file's first member, and all its bytes, with digests taken on the way."""

        def digesting(name: str, read: Read) -> Read:
            expected = self._expected(name)
            # A manifest that comes after the disk may use any algorithm.
            unknown = ALGORITHMS if self._digests is None else ()
            for algorithm in [expected.algorithm] if expected else unknown:
                read = taken.setdefault(name, {})[algorithm] = Digesting(read, algorithm)
            return read

        parts = self.parts(file)
        first = next(parts)
        if self._manifest is not None:
            self.read_manifest()
        current: Read | None = digesting(first.name, self._archive.open(first))

        def joined(size: int) -> bytes:
            nonlocal current
            while current:
                if data := current(size):
                    return data
                part = next(parts, None)
                current = digesting(part.name, self._archive.open(part)) if part else None
            return b""

        whole = first.name.removesuffix(FIRST_PART)
        return first, joined if whole == first.name else digesting(whole, joined)

    def open_seekable(self, file: DiskFile, taken: Taken) -> tuple[Member, SeekableFile] | None:
        """Like `open`, for a file in one piece that can be read from any offset."""
        if not self._archive.seeks_within_members():
            return None
        member = next(self.parts(file))
        algorithm = expected.algorithm if (expected := self._expected(member.name)) else "sha1"
        if member.name.endswith(FIRST_PART) or not SeekableFile.supports(algorithm):
            return None
        read = SeekableFile(lambda offset: self._archive.open(member.rest(offset)), algorithm)
        taken[member.name] = {algorithm: read}
        return member, read

    def check(self, taken: Taken) -> None:
        self.read_manifest()
        for name, digests in taken.items():
            expected = self._expected(name)
            if expected and digests[expected.algorithm].hexdigest() != expected.hex:
                raise BadTransfer("DigestMismatch", _mismatch(name, expected))


def _is_manifest(name: str) -> bool:
    return name.lower().endswith(".mf")


def _mismatch(name: str, expected: Digest) -> str:
    return f"{shown(name)} does not match its {expected.algorithm.upper()} digest in the manifest"

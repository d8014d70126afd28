"""A tar file that is read only as far as it must be, since every byte may be a download.

`tarfile` parses each header, but does not walk them: it takes a damaged header for the end of the
archive, and reads an extended header of any size into memory.
"""

import io
import re
import tarfile
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from wherry.disks.transfer import Read, read_up_to
from wherry.hypervisors.ova.text import BadOva, decode, file_name, shown
from wherry.units import KIB, round_up

MOST_MEMBERS = 10_000

_BLOCK = tarfile.BLOCKSIZE
_LARGEST_EXTENSION = 64 * KIB
_LONGEST_NAME = 1024
_PAX_FIELD = re.compile(rb"^\d+ (path|size|GNU\.sparse)[\w.]*=(.*)$", re.M)
_OTHER_FILES = {
    b"\x1f\x8b": "it is compressed with gzip; unpack it once",
    b"PK\3\4": "it is a zip file",
    b"KDMV": "it is a bare VMDK",
    b"QFI\xfb": "it is a bare qcow2 image",
}


class File(Protocol):
    length: int | None
    seeks: bool
    """Whether skipping ahead or going back is cheap."""

    def read_at(self, offset: int, size: int) -> bytes:
        """Up to that many bytes, and none only at the end."""


class LocalFile:
    seeks = True

    def __init__(self, file: io.BufferedIOBase) -> None:
        self._file = file
        self.length: int | None = file.seek(0, io.SEEK_END)

    def read_at(self, offset: int, size: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(size)


def reading(file: File, offset: int = 0) -> Read:
    def read(size: int) -> bytes:
        nonlocal offset
        data = file.read_at(offset, size)
        offset += len(data)
        return data

    return read


def is_markup(head: bytes) -> bool:
    return decode(head[:256]).lstrip().startswith("<")


@dataclass(frozen=True)
class Member:
    name: str
    offset: int
    size: int


class Archive:
    def __init__(self, file: File) -> None:
        self.file = file
        self.members: dict[str, Member] = {}
        """Those passed so far."""
        self._next: int | None = 0
        self._headers = 0

    def find(self, wanted: Callable[[str], bool]) -> Member | None:
        """The first member with such a name."""
        found = next((one for name, one in self.members.items() if wanted(name)), None)
        while found is None and (member := self._advance()):
            found = member if wanted(member.name) else None
        return found

    def read_all_headers(self) -> None:
        self.find(lambda _: False)

    def open(self, member: Member) -> Read:
        rest, left = reading(self.file, member.offset), member.size

        def read(size: int) -> bytes:
            nonlocal left
            data = rest(min(size, left)) if left else b""
            if left and not data:
                raise _truncated(member.name)
            left -= len(data)
            return data

        return read

    def _advance(self) -> Member | None:
        extended: dict[bytes, bytes] = {}
        while self._next is not None and (info := self._header(self._next)):
            name = file_name(decode(extended.get(b"path") or info.name.encode("latin-1")))
            stated = extended.get(b"size", b"")
            size = int(stated) if stated.isdigit() and len(stated) <= 20 else info.size
            if size < 0 or len(name) > _LONGEST_NAME:
                raise BadOva(f"the archive has a damaged header at byte {self._next}")
            member = Member(name, self._next + _BLOCK, size)
            if self.file.length is not None and member.offset + size > self.file.length:
                raise _truncated(name)
            self._next = member.offset + round_up(size, _BLOCK)
            if info.type in (tarfile.GNUTYPE_LONGNAME, tarfile.XHDTYPE):
                extended |= self._extension(member, info.type)
            elif info.type == tarfile.GNUTYPE_SPARSE or b"GNU.sparse" in extended:
                raise BadOva(f"{shown(name)} is a sparse tar member; pack it without --sparse")
            elif not info.isreg() or name.rpartition("/")[2].startswith("._"):
                # Links are never followed, and macOS adds a ._ file beside each real one.
                extended = {}
            elif self.members.setdefault(name, member) is member:
                return member
            else:
                raise BadOva(f"the archive holds {shown(name)} twice")
        self._next = None
        return None

    def _extension(self, member: Member, kind: bytes) -> dict[bytes, bytes]:
        if member.size > _LARGEST_EXTENSION:
            raise BadOva(f"the archive has an extended header of {member.size} bytes")
        body = read_up_to(self.open(member), member.size)
        if kind == tarfile.GNUTYPE_LONGNAME:
            return {b"path": body.rstrip(b"\0")}
        return dict(_PAX_FIELD.findall(body))

    def _header(self, offset: int) -> tarfile.TarInfo | None:
        block = read_up_to(reading(self.file, offset), _BLOCK)
        # Some writers leave out the closing blocks of zeros.
        if offset and not any(block):
            return None
        self._headers += 1
        if self._headers > MOST_MEMBERS:
            raise BadOva(
                f"the archive is over the limit of {MOST_MEMBERS} members", "LimitExceeded"
            )
        try:
            return tarfile.TarInfo.frombuf(block, "latin-1", "strict")
        except tarfile.HeaderError:
            if offset:
                raise BadOva(f"the archive is truncated or damaged at byte {offset}") from None
            raise BadOva(f"not an OVA, which is a tar archive: {_what_else(block)}") from None


def _truncated(name: str) -> BadOva:
    return BadOva(f"the archive is truncated within {shown(name)}")


def _what_else(head: bytes) -> str:
    if is_markup(head):
        return "it is a web page, or a bare descriptor to be packed with its disks"
    known = (what for mark, what in _OTHER_FILES.items() if head.startswith(mark))
    return next(known, "it has no tar header" if head else "it is empty")

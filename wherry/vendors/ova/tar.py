"""A tar file that is read only as far as it must be, since every byte may be a download.

`tarfile` parses each header, but does not walk them: it takes a damaged header for the end of the
archive, and reads an extended header of any size into memory.
"""

import re
import tarfile

from wherry.disks.writer import Read, drain, read_up_to, reading
from wherry.util.units import KIB, MIB, round_up
from wherry.vendors.ova.archive import MOST_MEMBERS, Archive, Member, too_many_members
from wherry.vendors.ova.files import DecompressedFile, File, is_markup
from wherry.vendors.ova.text import BadOva, decode, file_name, shown

_BLOCK = tarfile.BLOCKSIZE
_LARGEST_EXTENSION = 64 * KIB
_LONGEST_NAME = 1024
_LONGEST_PADDING = 64 * MIB
_PAX_FIELD = re.compile(rb"^\d+ (path|size|GNU\.sparse)[\w.]*=(.*)$", re.M)
_OTHER_FILES = {b"KDMV": "it is a bare VMDK", b"QFI\xfb": "it is a bare qcow2 image"}


class Tar(Archive):
    def __init__(self, file: File) -> None:
        super().__init__(seeks=file.seeks)
        self._file = file
        self._next, self._ended, self._headers = 0, False, 0

    def expect(self, size: int) -> None:
        if isinstance(self._file, DecompressedFile):
            self._file.limit += size

    def check_whole(self) -> None:
        if isinstance(self._file, DecompressedFile):
            self.read_all_headers()
            self._file.limit = self._next + _LONGEST_PADDING
            drain(reading(self._file, self._next + _BLOCK))

    def seeks_within_members(self) -> bool:
        return self.seeks

    def open(self, member: Member) -> Read:
        rest, left = reading(self._file, member.offset), member.size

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
        while not self._ended and (info := self._header(self._next)):
            name = file_name(decode(extended.get(b"path") or info.name.encode("latin-1")))
            stated = extended.get(b"size", b"")
            size = int(stated) if stated.isdigit() and len(stated) <= 20 else info.size
            if size < 0 or len(name) > _LONGEST_NAME:
                raise BadOva(f"the archive has a damaged header at byte {self._next}")
            member = Member(name, self._next + _BLOCK, size)
            if self._file.length is not None and member.offset + size > self._file.length:
                raise _truncated(name)
            self._next = member.offset + round_up(size, _BLOCK)
            if info.type in (tarfile.GNUTYPE_LONGNAME, tarfile.XHDTYPE):
                extended |= self._extension(member, info.type)
            elif info.type == tarfile.GNUTYPE_SPARSE or b"GNU.sparse" in extended:
                raise BadOva(f"{shown(name)} is a sparse tar member; pack it without --sparse")
            elif not info.isreg() or name.rpartition("/")[2].startswith("._"):
                # Links are never followed, and macOS adds a ._ file beside each real one.
                extended = {}
            else:
                return member
        self._ended = True
        return None

    def _extension(self, member: Member, kind: bytes) -> dict[bytes, bytes]:
        if member.size > _LARGEST_EXTENSION:
            raise BadOva(f"the archive has an extended header of {member.size} bytes")
        body = read_up_to(self.open(member), member.size)
        if kind == tarfile.GNUTYPE_LONGNAME:
            return {b"path": body.rstrip(b"\0")}
        return dict(_PAX_FIELD.findall(body))

    def _header(self, offset: int) -> tarfile.TarInfo | None:
        block = read_up_to(reading(self._file, offset), _BLOCK)
        # Some writers leave out the closing blocks of zeros.
        if offset and not any(block):
            return None
        self._headers += 1
        if self._headers > MOST_MEMBERS:
            raise too_many_members()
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

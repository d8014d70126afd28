"""Reads a qcow2 file that someone else wrote, trusting none of its numbers."""

import os
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from wherry.disks.errors import BadDisk
from wherry.disks.qcow2 import MAGIC
from wherry.disks.sparse import SECTOR
from wherry.disks.writer import DiskWriter
from wherry.util.units import MIB, ceil_div

_HEADER = struct.Struct(">4sIQIIQIIQ24xQ")
_DIRTY, _CORRUPT, _DATA_FILE, _ZSTD, _EXTENDED_L2 = (1 << bit for bit in range(5))
_OFFSET = 0x00FF_FFFF_FFFF_FE00
_COPIED, _COMPRESSED, _ZERO = 1 << 63, 1 << 62, 1
# QEMU's own limit.
_LARGEST_L1 = 32 * MIB


@dataclass(frozen=True)
class Header:
    cluster_bits: int
    size: int
    l1_offset: int
    features: int

    @classmethod
    def parse(cls, head: bytes) -> "Header":
        if not head.startswith(MAGIC):
            raise BadDisk("not a qcow2 image", "UnsupportedFormat")
        if len(head) < _HEADER.size:
            raise BadDisk("the qcow2 image is truncated within its header")
        _, version, backing, _, bits, size, cipher, l1_entries, l1_offset, features = (
            _HEADER.unpack_from(head)
        )
        if version not in (2, 3):
            raise BadDisk(f"qcow version {version} is not supported", "UnsupportedFormat")
        features = features if version == 3 else 0
        if backing or features & _DATA_FILE:
            other = "a backing file" if backing else "an external data file"
            raise BadDisk(f"the qcow2 image refers to {other}; flatten it", "ExternalReference")
        if cipher:
            raise BadDisk("the qcow2 image is encrypted", "UnsupportedFormat")
        if features & _CORRUPT:
            raise BadDisk("the qcow2 image is marked corrupt; repair it with qemu-img check")
        if features & ~(_DIRTY | _ZSTD | _EXTENDED_L2):
            raise BadDisk("the qcow2 image uses unknown features", "UnsupportedFormat")
        header = cls(bits, size, l1_offset, features)
        if not (
            9 <= bits <= 21
            and header.tables <= l1_entries <= _LARGEST_L1 // 8
            and l1_offset
            and l1_offset % header.cluster == 0
        ):
            raise BadDisk("the qcow2 header is corrupt: its sizes do not fit together")
        return header

    @property
    def is_plain(self) -> bool:
        """Whether `decode_qcow2` can read it."""
        return not self.features & (_ZSTD | _EXTENDED_L2)

    @property
    def cluster(self) -> int:
        return 1 << self.cluster_bits

    @property
    def span(self) -> int:
        """The bytes of the guest's disk that one L2 table covers."""
        return self.cluster * (self.cluster // 8)

    @property
    def tables(self) -> int:
        return ceil_div(self.size, self.span)


class _Reader:
    def __init__(self, file: BinaryIO) -> None:
        self._descriptor = file.fileno()
        self._length = self._unread = os.fstat(self._descriptor).st_size
        self.header = Header.parse(os.pread(self._descriptor, _HEADER.size, 0))

    def clusters(self) -> Iterator[tuple[int, bytes]]:
        header = self.header
        for outer, table in self._entries(header.l1_offset, header.tables):
            if not (place := self._place(table)):
                continue
            for inner, entry in self._entries(place, header.cluster // 8):
                offset = outer * header.span + inner * header.cluster
                if (wanted := min(header.cluster, header.size - offset)) <= 0:
                    break
                if entry & _COMPRESSED:
                    yield offset, self._inflate(entry, offset)[:wanted]
                elif not entry & _ZERO and (data := self._place(entry)):
                    yield offset, self._take(data, wanted)

    def _entries(self, place: int, count: int) -> Iterator[tuple[int, int]]:
        entries = struct.iter_unpack(">Q", self._take(place, 8 * count))
        return ((index, entry) for index, (entry,) in enumerate(entries) if entry)

    def _place(self, entry: int) -> int:
        place = entry & ~_COPIED
        if place & ~_OFFSET or place % self.header.cluster:
            raise BadDisk("the qcow2 image has a corrupt table entry")
        return place

    def _take(self, place: int, length: int) -> bytes:
        if place + length > self._length:
            raise BadDisk(f"the qcow2 image is truncated: it refers to byte {place + length}")
        self._spend(length)
        return os.pread(self._descriptor, length, place)

    def _spend(self, length: int) -> None:
        # A sound image uses no byte twice. One that does could unfold into terabytes.
        self._unread -= length
        if self._unread < 0:
            raise BadDisk("the qcow2 image is corrupt: its clusters overlap")

    def _inflate(self, entry: int, offset: int) -> bytes:
        size_bits = self.header.cluster_bits - 8
        sectors, place = divmod(entry & (_COMPRESSED - 1), 1 << 62 - size_bits)
        # The length is known only to a sector, so other bytes may follow, or the file may end.
        packed = os.pread(self._descriptor, (sectors + 1) * SECTOR - place % SECTOR, place)
        inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        try:
            data = inflater.decompress(packed, self.header.cluster + 1)
        except zlib.error:
            data = b""
        if len(data) != self.header.cluster or not inflater.eof:
            raise BadDisk(f"the qcow2 cluster for byte {offset} is truncated or corrupt")
        self._spend(len(packed) - len(inflater.unused_data))
        return data


def decode_qcow2(path: Path, writer: DiskWriter) -> None:
    with path.open("rb", buffering=0) as file:
        reader = _Reader(file)
        with writer.create(reader.header.size) as disk:
            for offset, data in reader.clusters():
                disk.write(offset, data)
                writer.advance(offset)

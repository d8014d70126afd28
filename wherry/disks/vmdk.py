"""Decodes a streamOptimized VMDK in one forward pass.

VMware writes grains, then their tables, a directory and a footer. qemu-img puts the directory and
tables first. Xen Orchestra writes all tables twice at the end, each time behind one marker that
states no length, and may put zeros before them. In each layout the grains are held against the
tables, because a zeroed marker looks exactly like padding or the end of the stream.
"""

import os
import re
import struct
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import deflate

from wherry.disks.errors import BadDisk
from wherry.disks.sparse import SECTOR
from wherry.disks.vmdk_ledger import Ledger, words
from wherry.disks.writer import Disk, DiskWriter, Read
from wherry.util.units import MIB, ceil_div, round_up

MAGIC = b"KDMV"

_HEADER = struct.Struct("<4sIIQQQQIQQQ")
_MARKER = struct.Struct("<QII")
_GRAIN_DATA = 12
# The last is not in the format's technical note. VMware sends it while it skips a run of zeros.
_END, _TABLE, _DIRECTORY, _FOOTER, _PROGRESS = range(5)
_STREAM_FLAGS = 0b11 << 16  # compressed grains, and markers
_DIRECTORY_AT_END = 2**64 - 1
_PARENT = re.compile(rb"^[ \t]*(parentFileNameHint\s*=|parentCID\s*=(?!\s*ffffffff))", re.I | re.M)
_LARGEST_METADATA = 16 * MIB

_PADDING_STEP = MIB // 4

_BATCH = 2 * MIB
# One lease gives some 30 MB/s; more threads than this only cost memory.
_THREADS = min(4, os.cpu_count() or 1)

_Grain = tuple[int, memoryview]


class NotStreamOptimized(BadDisk):
    """A disk of another format, or a VMDK of another subformat."""


@dataclass(frozen=True)
class _Header:
    capacity: int
    grain: int
    descriptor: int
    descriptor_size: int
    table_entries: int
    directory: int | None
    first_marker: int

    @classmethod
    def parse(cls, sector: memoryview) -> "_Header":
        magic, version, flags, capacity, grain, text, text_size, entries, _, directory, overhead = (
            _HEADER.unpack_from(sector)
        )
        if magic != MAGIC or flags & _STREAM_FLAGS != _STREAM_FLAGS:
            raise NotStreamOptimized("not a streamOptimized VMDK", "UnsupportedFormat")
        if not (version <= 3 and 8 <= grain <= 4096 and 128 <= entries <= 4096 and overhead):
            raise BadDisk("the VMDK header is corrupt")
        return cls(
            capacity * SECTOR,
            grain * SECTOR,
            text * SECTOR,
            text_size * SECTOR,
            entries,
            None if directory == _DIRECTORY_AT_END else directory * SECTOR,
            overhead * SECTOR,
        )

    @property
    def tables(self) -> int:
        return ceil_div(self.capacity, self.grain * self.table_entries)

    @property
    def table_size(self) -> int:
        return round_up(4 * self.table_entries, SECTOR)


class _Stream:
    """Hands out views of large blocks, so a grain is not copied on its way to a thread."""

    def __init__(self, read: Read) -> None:
        self._read = read
        self._rest = memoryview(b"")
        self.position = 0

    def peek(self, size: int) -> memoryview:
        if len(self._rest) < size:
            blocks, have = [bytes(self._rest)], len(self._rest)
            while have < size and (block := self._read(MIB)):
                blocks.append(block)
                have += len(block)
            self._rest = memoryview(b"".join(blocks))
        return self._rest[:size]

    def take(self, size: int) -> memoryview:
        if size > _LARGEST_METADATA:
            raise BadDisk(f"the VMDK claims a record of {size} bytes at byte {self.position}")
        view = self.peek(size)
        if len(view) < size:
            raise BadDisk(f"the VMDK is truncated at byte {self.position + len(view)}")
        self._rest = self._rest[size:]
        self.position += size
        return view

    def skip_empty_sectors(self) -> None:
        """A limited number, so that the caller can see to other things."""
        ahead = bytes(self.peek(_PADDING_STEP))
        self.take((len(ahead) - len(ahead.lstrip(b"\0"))) // SECTOR * SECTOR)

    def jump(self, position: int, read: Read) -> None:
        """Go on with another stream, which begins at `position`."""
        self._read, self._rest, self.position = read, memoryview(b""), position

    def seek(self, position: int) -> None:
        if position < self.position:
            raise BadDisk(f"the VMDK's metadata overlaps at byte {position}")
        while self.position < position:
            self.take(min(MIB, position - self.position))


def is_stream_optimized(head: bytes) -> bool:
    flags = int.from_bytes(head[8:12], "little")
    return head.startswith(MAGIC) and flags & _STREAM_FLAGS == _STREAM_FLAGS


def capacity(head: bytes) -> int:
    """Of a sparse VMDK of any subformat."""
    return int(SECTOR * _HEADER.unpack_from(head)[3])


def embedded_descriptor(head: bytes) -> bytes:
    """From the start of a sparse VMDK of any subformat. Raises if it names a parent."""
    if len(head) < SECTOR:
        raise BadDisk(f"the VMDK is truncated at byte {len(head)}")
    text, text_size = (SECTOR * field for field in _HEADER.unpack_from(head)[5:7])
    _refuse_parent(descriptor := head[text : text + text_size])
    return descriptor


def require_single_file(head: bytes) -> None:
    """Raise unless this begins a sparse VMDK that holds a whole disk."""
    sparse = head.startswith(MAGIC)
    if not sparse and b"createType" not in head:
        raise NotStreamOptimized("not a VMDK, streamOptimized or other", "UnsupportedFormat")
    if sparse and b"createType" not in embedded_descriptor(head):
        raise BadDisk("the VMDK is one extent of a disk in several files", "ExternalReference")
    # A header without a capacity only wraps a descriptor.
    if not sparse or not capacity(head):
        raise BadDisk("the VMDK is a descriptor that refers to other files", "ExternalReference")


def _refuse_parent(descriptor: bytes | memoryview) -> None:
    if _PARENT.search(descriptor):
        raise BadDisk("the VMDK refers to a parent disk; consolidate it", "ExternalReference")


def decode_vmdk(read: Read, writer: DiskWriter) -> None:
    """Write the stream's disk into `writer`, and read the stream to its end."""
    stream = _Stream(read)
    if stream.peek(len(MAGIC)) != MAGIC[: len(stream.peek(len(MAGIC)))]:
        raise NotStreamOptimized("not a streamOptimized VMDK", "UnsupportedFormat")
    header = _Header.parse(stream.take(SECTOR))
    if header.descriptor:
        stream.seek(header.descriptor)
        _refuse_parent(stream.take(header.descriptor_size))
    ledger, directory = Ledger(header.grain, header.table_entries, header.tables), None
    if header.directory is not None and header.directory < header.first_marker:
        directory = _leading_tables(stream, header, header.directory, ledger)
    stream.seek(header.first_marker)
    if (resumed := writer.resume()) and writer.seekable:
        ledger.resume(resumed.decoder_state, range(stream.position, resumed.position))
        stream.jump(resumed.position, read := writer.seekable)
    with writer.create(header.capacity) as disk, ThreadPoolExecutor(_THREADS) as pool:
        running: deque[Future[None]] = deque()
        batch: list[_Grain] = []
        for grain in _grains(stream, header, directory, ledger, writer):
            batch.append(grain)
            if len(batch) * header.grain >= _BATCH:
                running.append(pool.submit(_inflate, batch, header, disk))
                batch = []
                writer.advance(grain[0])
                wants_checkpoint = writer.wants_checkpoint()
                while len(running) > (0 if wants_checkpoint else 2 * _THREADS):
                    running.popleft().result()
                if wants_checkpoint:
                    writer.checkpoint(stream.position, ledger.state())
        _inflate(batch, header, disk)
        for future in running:
            future.result()
    while read(MIB):
        writer.pause(0)


def _grains(
    stream: _Stream,
    header: _Header,
    directory: memoryview | None,
    ledger: Ledger,
    writer: DiskWriter,
) -> Iterator[_Grain]:
    self_describing, needs_footer = directory is not None, header.directory is None
    # qemu-img may stop after its last grain; its tables then say whether that was the last.
    while not self_describing or stream.peek(1):
        place, head = stream.position, stream.peek(SECTOR)
        value, size, kind = _MARKER.unpack_from(
            head if len(head) == SECTOR else stream.take(SECTOR)
        )
        if size:
            offset = value * SECTOR
            if offset % header.grain or offset >= header.capacity or size > 2 * header.grain:
                raise BadDisk(f"the VMDK has a corrupt grain marker at byte {place}")
            ledger.grain(place, offset)
            record = stream.take(round_up(_GRAIN_DATA + size, SECTOR))
            yield offset, record[_GRAIN_DATA : _GRAIN_DATA + size]
            continue
        marker = stream.take(SECTOR)
        if kind == _END and directory is not None and not self_describing:
            break
        if kind == _END and not value:
            # Zeros end nothing yet: grains may follow that damaged tables do not list.
            stream.skip_empty_sectors()
            writer.pause(0)
            if not stream.peek(1):
                break
        elif kind == _PROGRESS:
            stream.take(value * SECTOR)
            reached = SECTOR * int.from_bytes(marker[_MARKER.size :][:8], "little")
            writer.advance(min(reached, header.capacity))
        elif kind == _TABLE:
            _marked_tables(stream, header, value * SECTOR, ledger, writer)
        elif kind == _DIRECTORY:
            directory = stream.take(value * SECTOR or round_up(4 * header.tables, SECTOR))
        elif kind != _FOOTER:
            raise BadDisk(f"the VMDK has a corrupt marker at byte {place}")
        elif _Header.parse(stream.take((value or 1) * SECTOR)).capacity != header.capacity:
            raise BadDisk("the VMDK's header and footer disagree on its capacity")
        else:
            needs_footer = False
    if directory is None or needs_footer:
        part = "grain directory" if directory is None else "footer"
        raise BadDisk(f"the VMDK is truncated or corrupt: it ends before its {part}")
    ledger.settle(directory)


def _marked_tables(
    stream: _Stream, header: _Header, length: int, ledger: Ledger, writer: DiskWriter
) -> None:
    end = stream.position + (length or header.tables * header.table_size)
    while (left := end - stream.position) > 0:
        ledger.table(stream.position, stream.take(min(left, header.table_size)))
        writer.pause(0)


def _leading_tables(stream: _Stream, header: _Header, place: int, ledger: Ledger) -> memoryview:
    stream.seek(place)
    directory = stream.take(4 * header.tables)
    for sector in sorted(filter(None, words(directory, header.tables))):
        stream.seek(sector * SECTOR)
        ledger.table(sector * SECTOR, stream.take(4 * header.table_entries))
    return directory


def _inflate(batch: list[_Grain], header: _Header, disk: Disk) -> None:
    for offset, packed in batch:
        wanted = min(header.grain, header.capacity - offset)
        try:
            data = deflate.zlib_decompress(packed, header.grain)
        except deflate.DeflateError:
            data = bytearray()
        if len(data) < wanted:
            raise BadDisk(f"the VMDK's grain for byte {offset} of the disk is corrupt")
        # Some writers pad the last grain past the disk's end.
        disk.write(offset, data if len(data) == wanted else data[:wanted])
    if offsets := [offset for offset, _ in batch]:
        disk.begin_sync(min(offsets), max(offsets) + header.grain)

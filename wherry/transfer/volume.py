"""A volume as the transfer pod sees it: a block device, or a raw file on a filesystem."""

import ctypes
import errno
import math
import mmap
import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from wherry.disks.extents import Extent, split
from wherry.disks.sparse import write_all
from wherry.errors import Permanent
from wherry.transfer.protocol import new_digest
from wherry.util.units import KIB, MIB, human_size, round_up

# Direct I/O wants offsets, lengths and memory in multiples of a sector, which is at most this.
_ALIGNMENT = 4 * KIB
# What is written to clear one stray byte. Thin pools allocate at least this much.
_ZEROS = bytes(64 * KIB)
_SCAN = 4 * MIB
_SCAN_OF_ZEROS = bytes(_SCAN)
_PUNCH_HOLE_AND_KEEP_SIZE = 0x3
_ZERO_SECONDS = 5

_REMEDIES = {
    (errno.EACCES, True): "set device_ownership_from_security_context in the container runtime",
    (errno.EACCES, False): "the storage must honour the pod's fsGroup",
    (errno.ENOENT, False): "the storage has lost disk.img, or gives each node its own",
}


class Volume:
    """Threads may use it at once, on different ranges. What a call changes is flushed."""

    def __init__(
        self, path: Path, wanted_size: int, *, is_block: bool, is_new: bool = True
    ) -> None:
        self._path, self._is_block = path, is_block
        self._partial_blocks = threading.Lock()
        with self._translated():
            # An empty file must not take the place of one that the storage has lost.
            create = os.O_CREAT if is_new and not is_block else 0
            self._descriptor = _open(path, os.O_RDWR | create)
            try:
                self.size = self._fit(wanted_size)
            except BaseException:
                os.close(self._descriptor)
                raise

    def _fit(self, wanted: int) -> int:
        room = os.lseek(self._descriptor, 0, os.SEEK_END) // _ALIGNMENT * _ALIGNMENT
        if not self._is_block:
            filesystem = os.statvfs(self._path.parent)
            taken = os.fstat(self._descriptor).st_blocks * 512
            room = filesystem.f_bavail * filesystem.f_frsize + taken
        if room < wanted:
            message = f"it has room for {human_size(room)}, and the disk has {human_size(wanted)}"
            raise Permanent("VolumeTooSmall", message)
        if self._is_block:
            return room
        os.ftruncate(self._descriptor, wanted)
        # Or a node that loses power may forget the file's name.
        directory = os.open(self._path.parent, os.O_RDONLY)
        try:
            os.fsync(directory)
        finally:
            os.close(directory)
        return wanted

    def write(
        self, extents: Sequence[Extent], data: memoryview, holes: Sequence[Extent] = ()
    ) -> str:
        """`data` must begin on a page. Returns the digest of what the storage then holds."""
        position, digest = 0, new_digest()
        for extent in (*extents, *holes):
            self._require_within(extent.offset, extent.end)
        with self._translated():
            for hole in holes:
                self._zero(hole.offset, hole.end, deadline=math.inf)
            for offset, length in extents:
                piece = data[position : position + length]
                is_aligned = not (offset | length | position) % _ALIGNMENT
                (self._write_blocks if is_aligned else self._patch)(offset, piece)
                position += length
            os.fdatasync(self._descriptor)
            for offset, length in extents:
                first, blocks = self._read_around(offset, length)
                digest.update(blocks[offset - first :][:length])
        return digest.hexdigest()

    def zero(self, start: int, stop: int) -> int:
        """Make the range read as zeros, and allocate nothing. Returns how far it got in time."""
        self._require_within(start, stop)
        with self._translated():
            position = self._zero(start, stop, deadline=time.monotonic() + _ZERO_SECONDS)
            os.fdatasync(self._descriptor)
        return position

    def hash(self, extent: Extent) -> str | None:
        """The digest of what the storage holds, or None if that is zeros."""
        self._require_within(extent.offset, extent.end)
        digest, is_zero = new_digest(), True
        with self._translated():
            if self._is_hole(extent):
                return None
            for offset, length in split(extent, _SCAN):
                first, blocks = self._read_around(offset, length)
                digest.update(data := blocks[offset - first :][:length])
                is_zero = is_zero and _SCAN_OF_ZEROS.startswith(data)
        return None if is_zero else digest.hexdigest()

    def _is_hole(self, extent: Extent) -> bool:
        try:
            return os.lseek(self._descriptor, extent.offset, os.SEEK_DATA) >= extent.end
        except OSError as error:
            # A device does not know the question.
            return error.errno == errno.ENXIO and not self._is_block

    def _zero(self, start: int, stop: int, deadline: float) -> int:
        position = min(round_up(start, _ALIGNMENT), stop)
        self._clear(start, position)
        if position < (whole := stop - stop % _ALIGNMENT) and self._punch(position, whole):
            position = whole
        while position < stop and time.monotonic() < deadline:
            position = self._clear(position, min(position + _SCAN, stop))
        return position

    def _punch(self, start: int, stop: int) -> bool:
        """A device fails this unless it can promise zeros, which a plain discard does not."""
        fallocate = ctypes.CDLL(None).fallocate
        offset, length = ctypes.c_int64(start), ctypes.c_int64(stop - start)
        if fallocate(self._descriptor, _PUNCH_HOLE_AND_KEEP_SIZE, offset, length):
            return False
        # The promise costs little to check at both ends.
        sample = min(len(_ZEROS), stop - start)
        return not any(any(self._noise(at, at + sample)) for at in (start, stop - sample))

    def _clear(self, start: int, stop: int) -> int:
        for offset, length in list(self._noise(start, stop)):
            is_aligned = not (offset | length) % _ALIGNMENT
            zeros = memoryview(mmap.mmap(-1, length))
            (self._write_blocks if is_aligned else self._patch)(offset, zeros)
        return stop

    def _noise(self, start: int, stop: int) -> Iterator[Extent]:
        """The runs that do not read as zeros."""
        first, blocks = self._read_around(start, stop - start)
        run = None
        for offset in range(start, stop, len(_ZEROS)):
            if not _ZEROS.startswith(blocks[offset - first : stop - first][: len(_ZEROS)]):
                run = offset if run is None else run
            elif run is not None:
                yield Extent(run, offset - run)
                run = None
        if run is not None:
            yield Extent(run, stop - run)

    def _patch(self, offset: int, data: memoryview) -> None:
        # A neighbouring write may share the first or the last block.
        with self._partial_blocks:
            first, blocks = self._read_around(offset, len(data))
            blocks[offset - first : offset - first + len(data)] = data
            self._write_blocks(first, blocks)

    def _write_blocks(self, offset: int, data: memoryview) -> None:
        write_all(self._descriptor, data, offset)

    def _read_around(self, offset: int, length: int) -> tuple[int, memoryview]:
        """The whole blocks around a range and where they begin, until this thread reads again."""
        first = offset - offset % _ALIGNMENT
        blocks = _READ_BUFFER.of(round_up(offset + length, _ALIGNMENT) - first)
        # For a filesystem that has no direct I/O.
        os.posix_fadvise(self._descriptor, first, len(blocks), os.POSIX_FADV_DONTNEED)
        if os.preadv(self._descriptor, [blocks], first) < len(blocks):
            raise OSError(errno.EIO, "it has become shorter")
        return first, blocks

    def _require_within(self, start: int, stop: int) -> None:
        if not 0 <= start <= stop <= self.size:
            raise Permanent("VolumeTooSmall", f"it ends at byte {self.size}, before {stop}")

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise Permanent("VolumeFull", "its storage has no space left") from None
            remedy = _REMEDIES.get((error.errno or 0, self._is_block))
            message = "; ".join(filter(None, [f"the pod cannot use it: {error.strerror}", remedy]))
            raise Permanent("VolumeNotWritable", message) from None


class PageAlignedBuffer(threading.local):
    """One for each thread. It is kept, because fresh memory costs more than a read into it."""

    _memory = memoryview(b"")

    def of(self, size: int) -> memoryview:
        if size > len(self._memory) or self._memory.readonly:
            self._memory = memoryview(mmap.mmap(-1, round_up(size + 1, _SCAN), mmap.MAP_PRIVATE))
        return self._memory[:size]


_READ_BUFFER = PageAlignedBuffer()


def _open(path: Path, flags: int) -> int:
    """Past the page cache, or reading back would prove nothing."""
    try:
        return os.open(path, flags | os.O_DIRECT, 0o660)
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
        return os.open(path, flags, 0o660)

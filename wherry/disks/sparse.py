"""A guest's disk as a sparse file, beside a map of the clusters that hold data.

The map is a second sparse file with one byte per cluster. On disk it costs no memory, and unlike
SEEK_DATA it means the same on every filesystem.
"""

import errno
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from wherry.disks.errors import BadDisk, writing_to
from wherry.util.units import KIB, TIB, ceil_div, human_size, round_up

SECTOR = 512
CLUSTER = 64 * KIB
LARGEST_DISK = 64 * TIB

_ZEROS = bytes(CLUSTER)
_RUN = re.compile(rb"\x01+")
_MAP_PAGE = 64 * KIB


def nonzero_pieces(
    offset: int, data: bytes | bytearray, disk_size: int
) -> Iterator[tuple[int, bytes | bytearray]]:
    """The parts that are worth storing, each within one cluster and with its offset."""
    if offset + len(data) > disk_size:
        raise BadDisk(f"data at byte {offset} runs past the disk's end at {disk_size}")
    start = 0
    while start < len(data):
        end = min(len(data), start + CLUSTER - (offset + start) % CLUSTER)
        piece = data if end - start == len(data) else data[start:end]
        if not _ZEROS.startswith(piece):
            yield offset + start, piece
        start = end


def write_all(descriptor: int, data: bytes | bytearray | memoryview, offset: int) -> None:
    # A nearly full filesystem writes part and reports no error until the next call.
    while (written := os.pwrite(descriptor, data, offset)) < len(data):
        data, offset = data[written:], offset + written


def require_disk_size(size: int) -> None:
    if not 0 < size <= LARGEST_DISK:
        limit = human_size(LARGEST_DISK)
        raise BadDisk(f"a disk of {size} bytes is not between one sector and {limit}")


class SparseDisk:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.path = directory / "data"
        self.file = self.path.open("r+b", buffering=0)
        self._map = (directory / "map").open("r+b", buffering=0)
        self.size = os.fstat(self.file.fileno()).st_size
        self.clusters = ceil_div(self.size, CLUSTER)

    @classmethod
    def create(cls, directory: Path, size: int) -> Self:
        """An empty disk, its size rounded up to a whole sector."""
        lengths = {"data": round_up(size, SECTOR), "map": ceil_div(size, CLUSTER)}
        with writing_to(directory):
            directory.mkdir(parents=True, exist_ok=True)
            for name, length in lengths.items():
                with (directory / name).open("wb") as file:
                    file.truncate(length)
        return cls(directory)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.file.close()
        self._map.close()

    def grow(self, size: int) -> None:
        self.size, self.clusters = round_up(size, SECTOR), ceil_div(size, CLUSTER)
        with writing_to(self.directory):
            self.file.truncate(self.size)
            self._map.truncate(self.clusters)

    def map_written(self) -> None:
        """Enter in the map whatever another program has written to the data file."""
        end = 0
        while True:
            try:
                start = os.lseek(self.file.fileno(), end, os.SEEK_DATA)
            except OSError as error:
                if error.errno == errno.ENXIO:
                    return
                raise
            end = min(os.lseek(self.file.fileno(), start, os.SEEK_HOLE), start + TIB)
            first = start // CLUSTER
            with writing_to(self.directory):
                os.pwrite(self._map.fileno(), b"\x01" * (ceil_div(end, CLUSTER) - first), first)

    def write(self, offset: int, data: bytes | bytearray) -> None:
        """Store what is not zero. Threads may write at once, each range at most once."""
        with writing_to(self.directory):
            for start, piece in nonzero_pieces(offset, data, self.size):
                write_all(self.file.fileno(), piece, start)
                os.pwrite(self._map.fileno(), b"\x01", start // CLUSTER)

    def clusters_with_data(self) -> Iterator[tuple[int, bytes]]:
        """Each with its offset."""
        for first in range(0, self.clusters, _MAP_PAGE):
            for run in self.runs(first, _MAP_PAGE):
                for offset in range(run.start * CLUSTER, run.stop * CLUSTER, CLUSTER):
                    yield offset, os.pread(self.file.fileno(), CLUSTER, offset)

    def begin_sync(self, start: int, stop: int) -> None:
        """Send bytes that were just written on their way, so that `sync` has little left to do."""
        # Linux starts writing dirty pages out on this advice, and keeps them in the cache.
        if sys.platform == "linux":
            os.posix_fadvise(self.file.fileno(), start, stop - start, os.POSIX_FADV_DONTNEED)

    def sync(self) -> None:
        with writing_to(self.directory):
            os.fsync(self.file.fileno())
            os.fsync(self._map.fileno())

    def count(self, first: int, length: int) -> int:
        """How many of these clusters hold data."""
        page = self._page(first, length)
        return page.count(1) if 1 in page else 0

    def runs(self, first: int, length: int) -> Iterator[range]:
        """The runs of these clusters that hold data."""
        for run in _RUN.finditer(self._page(first, length)):
            yield range(first + run.start(), first + run.end())

    def _page(self, first: int, length: int) -> bytes:
        return os.pread(self._map.fileno(), length, first)

"""Holding a reader against the start of the source's documented export. Blocking."""

import time
from pathlib import Path
from typing import Self

from wherry.contracts.warm import READER_MISMATCH
from wherry.disks.extents import Extent, with_holes
from wherry.disks.random_access import RandomAccessDisk, read_blocks
from wherry.disks.sparse import CLUSTER, nonzero_pieces
from wherry.disks.writer import Disk, DiskWriter
from wherry.errors import Permanent
from wherry.util.units import MIB

_ENOUGH_BYTES, _ENOUGH_SECONDS = 4 * MIB, 60


class SampleComplete(Exception):
    """Ends the export."""


class Sample(DiskWriter):
    """Keeps the first data of an export in memory. It is its own `Disk`."""

    def __init__(self) -> None:
        super().__init__(Path())
        self.pieces: dict[int, bytes | bytearray] = {}
        self._deadline = time.monotonic() + _ENOUGH_SECONDS

    def advance(self, position: int) -> None:
        super().advance(position)
        has_enough = len(self.pieces) * CLUSTER >= _ENOUGH_BYTES
        if has_enough or (self.pieces and time.monotonic() > self._deadline):
            raise SampleComplete

    def require_same(self, disk: RandomAccessDisk, capacity: int, name: str) -> None:
        """In each piece, and in the hole that follows it, going by the reader's map of the disk."""
        offsets = sorted(self.pieces)
        for offset, following in zip(offsets, [*offsets[1:], 0], strict=False):
            data = self.pieces[offset]
            stop = max(offset + len(data), min(following, offset + 2 * CLUSTER))
            within = Extent.between(offset, min(stop, capacity))
            blocks = read_blocks(disk.read, with_holes(disk.allocated(within), within))
            read = b"".join(block.data or bytes(block.extent.length) for block in blocks)
            if read != data.ljust(within.length, b"\0"):
                message = f"near byte {offset}, {name} reads differently than by an export lease"
                remedy = "use another reader, or import it cold with reader: ExportLease"
                raise Permanent(READER_MISMATCH, f"{message}; {remedy}")

    def _new_disk(self, size: int) -> Disk:
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def grow(self, size: int) -> None:
        self.size = size

    def write(self, offset: int, data: bytes | bytearray) -> None:
        self.pieces.update(nonzero_pieces(offset, data, self.size))

    def begin_sync(self, start: int, stop: int) -> None:
        pass

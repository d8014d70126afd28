"""A source's disk that can be read at any offset. Blocking."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple, Protocol

from wherry.disks.extents import Extent, split, with_holes
from wherry.disks.writer import DiskWriter
from wherry.util.units import MIB

LONGEST_READ = MIB
# Some storage zeroes no faster than it reads, and a caller must get to note its progress.
_LONGEST_HOLE = 128 * MIB
# So many reads follow each other without a pause. A map of the disk is asked for only in between.
_READS_IN_A_ROW = 256


class RandomAccessDisk(Protocol):
    """Raises only Permanent or Transient. After a failure it can only be closed."""

    def read(self, extents: Sequence[Extent]) -> Iterator[bytearray]:
        """Each of them in turn. They are whole sectors, and at most LONGEST_READ long."""

    def allocated(self, within: Extent) -> Iterator[Extent]:
        """All the rest reads as zeros. This must not depend on Changed Block Tracking."""

    def interrupt(self) -> None:
        """Make a call in another thread raise."""

    def close(self) -> None: ...


class Block(NamedTuple):
    extent: Extent
    data: bytearray | memoryview | None
    """None for a hole."""


def read_blocks(
    read: Callable[[Sequence[Extent]], Iterator[bytearray]], parts: Iterable[tuple[Extent, bool]]
) -> Iterator[Block]:
    """`parts` says of each extent whether it may hold data. Only those are read."""
    pieces = (
        (piece, is_data)
        for extent, is_data in parts
        for piece in split(extent, LONGEST_READ if is_data else _LONGEST_HOLE)
    )
    while row := list(islice(pieces, _READS_IN_A_ROW)):
        wanted = [extent for extent, is_data in row if is_data]
        answers = read(wanted) if wanted else iter([])
        for extent, is_data in row:
            yield Block(extent, next(answers) if is_data else None)


def copy_disk(disk: RandomAccessDisk, capacity: int, writer: DiskWriter) -> None:
    """Write all of it, or the rest of it if the writer has a checkpoint."""
    writer.on_stop(disk.interrupt)
    writer.has_random_access = True
    rest = Extent.between(resumed.position if (resumed := writer.resume()) else 0, capacity)
    with writer.create(capacity) as copy:
        for extent, data in read_blocks(disk.read, with_holes(disk.allocated(rest), rest)):
            if data is not None:
                copy.write(extent.offset, bytes(data))
                writer.pause(writer.bandwidth.spend(len(data)))
            writer.advance(extent.end)
            if writer.wants_checkpoint():
                writer.checkpoint(extent.end)

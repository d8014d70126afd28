"""Ranges of a guest's disk. Each function takes and gives them lazily, in ascending order."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self


class Extent(NamedTuple):
    offset: int
    length: int

    @classmethod
    def between(cls, start: int, stop: int) -> Self:
        return cls(start, stop - start)

    @property
    def end(self) -> int:
        return self.offset + self.length


def clipped(extents: Iterable[Extent], within: Extent) -> Iterator[Extent]:
    """Also drops what an extent shares with an earlier one."""
    start = within.offset
    for extent in extents:
        if extent.offset >= within.end:
            return
        if (stop := min(extent.end, within.end)) > (start := max(start, extent.offset)):
            yield Extent.between(start, stop)
            start = stop


def split(extent: Extent, longest: int) -> Iterator[Extent]:
    """Cut at the multiples of `longest`."""
    start = extent.offset
    while start < extent.end:
        stop = min(extent.end, start - start % longest + longest)
        yield Extent.between(start, stop)
        start = stop


def with_holes(extents: Iterable[Extent], within: Extent) -> Iterator[tuple[Extent, bool]]:
    """All of `within`, each part with whether it is one of `extents`."""
    position = within.offset
    for extent in clipped(extents, within):
        if position < extent.offset:
            yield Extent.between(position, extent.offset), False
        yield extent, True
        position = extent.end
    if position < within.end:
        yield Extent.between(position, within.end), False


def append_merging(extents: list[Extent], extent: Extent) -> None:
    if extents and extents[-1].end == extent.offset:
        extents[-1] = Extent.between(extents[-1].offset, extent.end)
    else:
        extents.append(extent)

"""Ranges of a disk's bytes."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator

Range = tuple[int, int]
Extent = tuple[int, int, int]
"""A start, an end and a value."""


class Extents:
    """Ranges that do not overlap, each with a number. A later one replaces what it covers."""

    def __init__(self, extents: Iterable[Extent] = ()) -> None:
        # Arrays, because a large disk that has been busy for hours has 100,000 extents.
        self._starts, self._ends, self._values = array("q"), array("q"), array("q")
        self.covered = 0
        for extent in extents:
            self.put(*extent)

    def __iter__(self) -> Iterator[Extent]:
        return zip(self._starts, self._ends, self._values, strict=True)

    def put(self, start: int, end: int, value: int) -> None:
        starts, ends, values = self._starts, self._ends, self._values
        first, last = bisect_right(ends, start), bisect_left(starts, end)
        self.covered += end - start - sum(to - at for at, to, _ in self.within(start, end))
        new = [(start, end, value)]
        if first < last and starts[first] < start:
            new.insert(0, (starts[first], start, values[first]))
        if first < last and ends[last - 1] > end:
            new.append((end, ends[last - 1], values[last - 1]))
        for column, items in zip((starts, ends, values), zip(*new, strict=True), strict=True):
            column[first:last] = array("q", items)

    def within(self, start: int, end: int) -> Iterator[Extent]:
        """Clipped to that range."""
        for index in range(bisect_right(self._ends, start), bisect_left(self._starts, end)):
            yield max(start, self._starts[index]), min(end, self._ends[index]), self._values[index]

    def whole(self, start: int, end: int) -> Iterator[Extent]:
        """Those that touch that range, not clipped."""
        for index in range(bisect_right(self._ends, start), bisect_left(self._starts, end)):
            yield self._starts[index], self._ends[index], self._values[index]

    def copy(self) -> "Extents":
        twin = Extents()
        twin._starts, twin._ends, twin._values = self._starts[:], self._ends[:], self._values[:]
        twin.covered = self.covered
        return twin


def rounded(ranges: Iterable[Range], unit: int) -> list[Range]:
    """Sorted ranges, widened to multiples of `unit` and joined where they then touch."""
    joined: list[Range] = []
    for start, end in ranges:
        low, high = start // unit * unit, -(-end // unit) * unit
        if joined and low <= joined[-1][1]:
            low = joined.pop()[0]
        joined.append((low, high))
    return joined


def split(ranges: Iterable[Range], most: int) -> Iterator[Range]:
    for start, end in ranges:
        for offset in range(start, end, most):
            yield offset, min(offset + most, end)

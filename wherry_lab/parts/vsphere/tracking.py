"""Changed Block Tracking of one disk, and the pages in which it answers."""

import itertools
import random
import re
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from pyVmomi import vim

from wherry_lab.parts.vsphere.behaviour import Behaviour
from wherry_lab.parts.vsphere.content import Content
from wherry_lab.parts.vsphere.extents import Extents, Range, rounded
from wherry_lab.parts.vsphere.faults import file_fault, invalid_argument


class Tracker:
    """One epoch. Each range has the counter of the first change id that includes its last write."""

    def __init__(self, in_use: Iterable[Range]) -> None:
        self.epoch = f"52 {random.randbytes(7).hex(' ')}-{random.randbytes(8).hex(' ')}"
        # Soon to gain a digit, for a client that compares counters as text.
        self.began = self.counter = 6
        self.map = Extents((start, end, self.began) for start, end in rounded(in_use, 1))

    def note(self, start: int, end: int) -> None:
        self.map.put(start, end, self.counter + 1)

    def mark(self) -> "Mark":
        self.counter += 2
        return Mark(self, self.counter, self.map.copy())

    def now(self) -> "Mark":
        return Mark(self, self.counter, self.map)


@dataclass(frozen=True)
class Mark:
    """The map as it was when a change id was given out."""

    tracker: Tracker
    counter: int
    map: Extents

    @property
    def change_id(self) -> str:
        return f"{self.tracker.epoch}/{self.counter}"

    def since(self, change_id: str, file: str) -> list[Range]:
        if not (parts := re.fullmatch(r"([0-9a-f -]{47})/(\d+)", change_id)):
            raise invalid_argument("changeId")
        counter = int(parts[2])
        if parts[1] != self.tracker.epoch or counter < self.tracker.began:
            raise file_fault(file)
        if counter > self.counter:
            raise invalid_argument("changeId")
        return [(start, end) for start, end, written in self.map if written > counter]

    def in_use(self, content: Content, storage: str, file: str) -> list[Range]:
        """The answer to `*`. It comes from the map, so it lacks what the map lacks."""
        if storage == "vSAN":
            raise file_fault(file)
        if storage == "NFS":
            return [(0, content.capacity)]
        known = (self.map.within(*one) for one in rounded(content.allocated(), 1))
        return [(start, end) for start, end, _ in itertools.chain.from_iterable(known)]


def page(ranges: list[Range], start: int, capacity: int, behaviour: Behaviour) -> Any:
    areas = rounded(ranges, behaviour.area_bytes)
    if areas and not behaviour.areas_overrun:
        areas[-1] = (areas[-1][0], min(areas[-1][1], capacity))
    end = min(edge for edge in (*_empty_page(areas, capacity), capacity) if edge > start)
    first = bisect_right(areas, start, key=lambda area: area[1])
    listed = [
        area for area in areas[first : first + behaviour.areas_per_reply + 1] if area[0] < end
    ]
    if len(listed) > behaviour.areas_per_reply:
        listed.pop()
        end = listed[-1][1]
    info = vim.VirtualMachine.DiskChangeInfo
    changed = [
        info.DiskChangeExtent(start=max(low, start), length=high - max(low, start))
        for low, high in listed
    ]
    return info(startOffset=start, length=end - start, changedArea=changed)


def _empty_page(areas: list[Range], capacity: int) -> Range:
    """The gap before an area that is nearest the middle. It gets a reply of its own."""
    gaps = [(one[1], other[0]) for one, other in itertools.pairwise([(0, 0), *areas]) if other[0]]
    return min(gaps, key=lambda gap: abs(sum(gap) - capacity), default=(0, 0))

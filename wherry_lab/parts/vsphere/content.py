"""The bytes of a disk at one instant.

What a guest writes is never stored. Each extent only says where its bytes come from: the file that
the disk began as, zeros, or some place in a ring of noise. None of those ever changes, so a
Content can be read without a lock.
"""

import os
import random
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from wherry_lab.images import GRAIN, data_ranges, inspect_disk, read_grain, vmdk_grains
from wherry_lab.parts.vsphere.extents import Extents, Range, rounded, split

IMAGE, ZEROS, HOLE = -1, -2, -3
"""Any other value of an extent says how far the ring of noise is turned for it."""
RING = 4_194_301
"""A prime, so that no two sectors of one write are alike."""


@cache
def _noise() -> memoryview:
    return memoryview(random.Random(0).randbytes(RING))


class Image:
    """The caller's file, raw or streamOptimized. It is only ever read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.capacity, self.is_vmdk = inspect_disk(path)

    @cached_property
    def data(self) -> Extents:
        """What it holds, each with its place in the file."""
        if self.is_vmdk:
            return Extents(vmdk_grains(self.path))
        return Extents((start, end, start) for start, end in data_ranges(self.path))

    def read_into(self, zeroed: memoryview, offset: int) -> None:
        end = offset + len(zeroed)
        with self.path.open("rb", buffering=0) as file:
            if not self.is_vmdk:
                os.preadv(file.fileno(), [zeroed], offset)
                return
            for start, stop, place in self.data.whole(offset, end):
                low, grain = max(start, offset), memoryview(read_grain(file.fileno(), place))
                part = grain[low - start : min(stop, end) - start]
                zeroed[low - offset : low - offset + len(part)] = part


@dataclass(frozen=True)
class Content:
    image: Image
    capacity: int
    sources: Extents

    @property
    def is_image(self) -> bool:
        """Whether the caller's file still says it all."""
        same_size = self.capacity == self.image.capacity
        return same_size and all(source == IMAGE for _, _, source in self.sources)

    def read(self, start: int, end: int) -> bytearray:
        data = bytearray(end - start)
        view = memoryview(data)
        for low, high, source in self.sources.within(start, end):
            part = view[low - start : high - start]
            if source == IMAGE:
                self.image.read_into(part, low)
            elif source >= 0:
                _fill(part, (low + source) % RING)
        return data

    def allocated(self) -> Iterator[Range]:
        """Zeros that a guest wrote take room. What it discarded does not."""
        for start, end, source in self.sources:
            if source == IMAGE:
                yield from ((low, high) for low, high, _ in self.image.data.within(start, end))
            elif source != HOLE:
                yield start, end

    def grains(self) -> Iterator[tuple[int, bytes]]:
        """Those that are not all zeros, with their offsets."""
        for start, end in split(rounded(self.allocated(), GRAIN), GRAIN):
            data = self.read(start, min(end, self.capacity))
            if data != bytes(len(data)):
                yield start, bytes(data)


def _fill(target: memoryview, turn: int) -> None:
    while target:
        part = _noise()[turn : turn + len(target)]
        target[: len(part)] = part
        target, turn = target[len(part) :], 0

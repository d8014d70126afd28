"""A sparse disk presented as an image file that is never written out."""

import os
from collections.abc import Iterator
from typing import Protocol

from wherry.disks.errors import BadDisk
from wherry.disks.extents import Extent
from wherry.disks.sparse import SparseDisk
from wherry.util.units import MIB

Segment = bytes | Extent
"""Bytes as they are, or those to take from the sparse disk's data file."""


class Image(Protocol):
    disk: SparseDisk
    size: int

    def segments(self) -> Iterator[Segment]:
        """The image from its first byte to its last."""


class RawImage:
    def __init__(self, disk: SparseDisk) -> None:
        self.disk = disk
        self.size = disk.size

    def segments(self) -> Iterator[Segment]:
        yield Extent(0, self.size)


def window(image: Image, start: int, stop: int) -> Iterator[Segment]:
    """The segments of bytes `start` up to `stop`."""
    position = 0
    for segment in image.segments():
        length = segment.length if isinstance(segment, Extent) else len(segment)
        low, high = max(start - position, 0), min(stop - position, length)
        if low < high:
            is_extent = isinstance(segment, Extent)
            yield Extent(segment[0] + low, high - low) if is_extent else bytes(segment[low:high])
        position += length
        if position >= stop:
            return


def chunks(image: Image) -> Iterator[bytes | memoryview]:
    """The image's bytes. Each chunk is valid until the next is asked for."""
    # Small enough to stay in the processor's cache between the read and its use.
    buffer = memoryview(bytearray(MIB // 4))
    for segment in image.segments():
        if not isinstance(segment, Extent):
            yield segment
            continue
        offset, end = segment.offset, segment.offset + segment.length
        while offset < end:
            count = os.preadv(image.disk.file.fileno(), [buffer[: end - offset]], offset)
            if not count:
                raise BadDisk(f"{image.disk.path} was cut short")
            yield buffer[:count]
            offset += count

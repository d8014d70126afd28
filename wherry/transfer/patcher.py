"""Making ranges of a volume equal to a disk's, whatever the volume holds there. Blocking."""

import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Protocol, Self

from wherry.disks.extents import Extent, append_merging, split
from wherry.disks.random_access import Block
from wherry.disks.sparse import CLUSTER
from wherry.transfer.pipeline import BATCH, Pipeline
from wherry.transfer.protocol import MOST_EXTENTS, MOST_HOLE_BYTES, new_digest

_ZEROS = bytes(CLUSTER)

OnDifferences = Callable[[int], object]
"""Told how many clusters or holes differ, before they are repaired, by one thread at a time."""


class Pod(Protocol):
    def write(
        self, volume: int, extents: Sequence[Extent], data: bytes, holes: Sequence[Extent] = ()
    ) -> None: ...

    def hash(self, volume: int, extents: Sequence[Extent]) -> list[str | None]: ...


class VolumePatcher:
    """Blocks must not overlap between two flushes. Leaving it flushes, and waits for the pod."""

    def __init__(self, pod: Pod, volume: int, on_differences: OnDifferences | None) -> None:
        """With `on_differences`, it writes only what the pod does not find in the volume."""
        self._pod, self._volume, self._on_differences = pod, volume, on_differences
        self._pipeline = Pipeline()
        self._batch: list[Block] = []
        self._data_bytes = self._hole_bytes = 0
        self._telling = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        try:
            if error is None:
                self.flush()
        finally:
            self._pipeline.close()

    def put(self, block: Block) -> None:
        for piece in _clusters(block):
            if piece.data is not None:
                self._data_bytes += piece.extent.length
            else:
                if self._hole_bytes + piece.extent.length > MOST_HOLE_BYTES:
                    self._send()
                self._hole_bytes += piece.extent.length
            self._batch.append(piece)
            if self._data_bytes >= BATCH or len(self._batch) == MOST_EXTENTS:
                self._send()

    def flush(self) -> None:
        self._send()
        self._pipeline.drain()

    def _send(self) -> None:
        batch, self._batch, self._data_bytes, self._hole_bytes = self._batch, [], 0, 0
        if batch:
            request = (
                partial(self._repair, self._on_differences) if self._on_differences else self._write
            )
            self._pipeline.submit(partial(request, batch))

    def _repair(self, on_differences: OnDifferences, batch: list[Block]) -> None:
        found = self._pod.hash(self._volume, [block.extent for block in batch])
        wanted = [new_digest(block.data).hexdigest() if block.data else None for block in batch]
        if differing := [one for one, a, b in zip(batch, found, wanted, strict=True) if a != b]:
            with self._telling:
                on_differences(len(differing))
            self._write(differing)

    def _write(self, batch: list[Block]) -> None:
        extents: list[Extent] = []
        holes: list[Extent] = []
        for extent, data in batch:
            append_merging(holes if data is None else extents, extent)
        self._pod.write(self._volume, extents, b"".join(one.data or b"" for one in batch), holes)


def _clusters(block: Block) -> Iterator[Block]:
    """Zeros become holes, so that a thin volume stays thin."""
    if block.data is None:
        yield from (Block(hole, None) for hole in split(block.extent, MOST_HOLE_BYTES))
        return
    whole = memoryview(block.data)
    for extent in split(block.extent, CLUSTER):
        data = whole[extent.offset - block.extent.offset :][: extent.length]
        yield Block(extent, None if _ZEROS.startswith(data) else data)

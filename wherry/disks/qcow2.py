"""A sparse disk presented as uncompressed qcow2, its tables generated on the way out.

    header | L1 table | refcount table | refcount blocks | L2 table, its clusters | L2 table, ...

Every cluster of the file is used exactly once, so every refcount is 1.
"""

import struct
from collections.abc import Iterable, Iterator

from wherry.disks.image import Extent, Segment
from wherry.disks.sparse import CLUSTER, SparseDisk
from wherry.util.units import ceil_div, round_up

MAGIC = b"QFI\xfb"

_HEADER = struct.Struct(">4sIQIIQIIQQIIQQQQII")
_ENTRIES = CLUSTER // 8
_REFCOUNTS = CLUSTER // 2
_REFCOUNT_ORDER = 4
_COPIED = 1 << 63


class Qcow2Image:
    def __init__(self, disk: SparseDisk) -> None:
        self.disk = disk
        self._counts = [disk.count(first, _ENTRIES) for first in range(0, disk.clusters, _ENTRIES)]
        self._refcount_table = 1 + ceil_div(len(self._counts), _ENTRIES)
        payload = sum(1 + count for count in self._counts if count)
        # Refcount blocks count themselves too, so grow them until they cover the file.
        self._blocks = 0
        while True:
            self._first_block = self._refcount_table + ceil_div(self._blocks, _ENTRIES)
            self._clusters = self._first_block + self._blocks + payload
            if self._blocks * _REFCOUNTS >= self._clusters:
                break
            self._blocks = ceil_div(self._clusters, _REFCOUNTS)
        self.size = self._clusters * CLUSTER

    def segments(self) -> Iterator[Segment]:
        places = list(self._l2_places())
        yield self._header()
        yield _table([place and place * CLUSTER | _COPIED for place in places])
        yield _table([(self._first_block + block) * CLUSTER for block in range(self._blocks)])
        for first in range(0, self._blocks * _REFCOUNTS, _REFCOUNTS):
            yield (b"\0\1" * min(_REFCOUNTS, self._clusters - first)).ljust(CLUSTER, b"\0")
        for index, place in enumerate(places):
            if place:
                runs = list(self.disk.runs(index * _ENTRIES, _ENTRIES))
                yield _l2_table(runs, place + 1)
                yield from self._data(runs)

    def _l2_places(self) -> Iterator[int]:
        """The cluster of the file at which each L2 table stands; 0 for those left out."""
        place = self._first_block + self._blocks
        for count in self._counts:
            yield place if count else 0
            place += count and 1 + count

    def _header(self) -> bytes:
        version, no_backing_file, no_encryption = 3, (0, 0), 0
        no_snapshots, no_features = (0, 0), (0, 0, 0)
        return _HEADER.pack(
            MAGIC,
            version,
            *no_backing_file,
            CLUSTER.bit_length() - 1,
            self.disk.size,
            no_encryption,
            len(self._counts),
            CLUSTER,
            self._refcount_table * CLUSTER,
            self._first_block - self._refcount_table,
            *no_snapshots,
            *no_features,
            _REFCOUNT_ORDER,
            _HEADER.size,
        ).ljust(CLUSTER, b"\0")

    def _data(self, runs: Iterable[range]) -> Iterator[Segment]:
        for run in runs:
            start, stop = run.start * CLUSTER, run.stop * CLUSTER
            yield Extent(start, min(stop, self.disk.size) - start)
            if stop > self.disk.size:
                yield bytes(stop - self.disk.size)


def _l2_table(runs: Iterable[range], place: int) -> bytes:
    entries = [0] * _ENTRIES
    for run in runs:
        for cluster in run:
            entries[cluster % _ENTRIES] = place * CLUSTER | _COPIED
            place += 1
    return _table(entries)


def _table(entries: list[int]) -> bytes:
    packed = struct.pack(f">{len(entries)}Q", *entries)
    return packed.ljust(round_up(len(packed), CLUSTER), b"\0")

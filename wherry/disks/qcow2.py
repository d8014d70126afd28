"""A sparse disk presented as uncompressed qcow2, its tables generated on the way out.

    header | L1 table | refcount table | refcount blocks | L2 table, its clusters | L2 table, ...

Every cluster of the file is used exactly once, so every refcount is 1.
"""

import struct
from collections.abc import Iterable, Iterator

from wherry.disks.extents import Extent
from wherry.disks.image import Segment
from wherry.disks.sparse import CLUSTER, SparseDisk
from wherry.util.units import ceil_div, round_up

MAGIC = b"QFI\xfb"

_HEADER = struct.Struct(">4sIQIIQIIQQIIQQQQII")
ENTRIES = CLUSTER // 8
_REFCOUNTS = CLUSTER // 2
_REFCOUNT_ORDER = 4
COPIED = 1 << 63


class Qcow2Image:
    def __init__(self, disk: SparseDisk) -> None:
        self.disk = disk
        self._counts = [disk.count(first, ENTRIES) for first in range(0, disk.clusters, ENTRIES)]
        self._refcount_table = 1 + ceil_div(len(self._counts), ENTRIES)
        payload = sum(1 + count for count in self._counts if count)
        table_clusters, self._blocks = refcount_clusters(self._refcount_table + payload)
        self._first_block = self._refcount_table + table_clusters
        self._clusters = self._first_block + self._blocks + payload
        self.size = self._clusters * CLUSTER

    def segments(self) -> Iterator[Segment]:
        places = list(self._l2_places())
        yield header(self.disk.size, 1, range(self._refcount_table, self._first_block))
        yield table([place and place * CLUSTER | COPIED for place in places])
        yield from refcounts(
            range(self._first_block, self._first_block + self._blocks), self._clusters
        )
        for index, place in enumerate(places):
            if place:
                runs = list(self.disk.runs(index * ENTRIES, ENTRIES))
                yield _l2_table(runs, place + 1)
                yield from self._data(runs)

    def _l2_places(self) -> Iterator[int]:
        """The cluster of the file at which each L2 table stands; 0 for those left out."""
        place = self._first_block + self._blocks
        for count in self._counts:
            yield place if count else 0
            place += count and 1 + count

    def _data(self, runs: Iterable[range]) -> Iterator[Segment]:
        for run in runs:
            start, stop = run.start * CLUSTER, run.stop * CLUSTER
            yield Extent(start, min(stop, self.disk.size) - start)
            if stop > self.disk.size:
                yield bytes(stop - self.disk.size)


def refcount_clusters(others: int) -> tuple[int, int]:
    """How many the refcount table takes, and how many its blocks, in a file with so many others."""
    blocks = 0
    # Refcount blocks count themselves too, so grow them until they cover the file.
    while blocks * _REFCOUNTS < (total := others + ceil_div(blocks, ENTRIES) + blocks):
        blocks = ceil_div(total, _REFCOUNTS)
    return ceil_div(blocks, ENTRIES), blocks


def refcounts(blocks: range, clusters: int) -> Iterator[bytes]:
    """The refcount table and then its blocks, for a file of so many clusters."""
    yield table([block * CLUSTER for block in blocks])
    for first in range(0, len(blocks) * _REFCOUNTS, _REFCOUNTS):
        yield (b"\0\1" * min(_REFCOUNTS, clusters - first)).ljust(CLUSTER, b"\0")


def header(size: int, l1_cluster: int, refcount_table: range) -> bytes:
    version, no_backing_file, no_encryption = 3, (0, 0), 0
    no_snapshots, no_features = (0, 0), (0, 0, 0)
    return _HEADER.pack(
        MAGIC,
        version,
        *no_backing_file,
        CLUSTER.bit_length() - 1,
        size,
        no_encryption,
        ceil_div(size, CLUSTER * ENTRIES),
        l1_cluster * CLUSTER,
        refcount_table.start * CLUSTER,
        len(refcount_table),
        *no_snapshots,
        *no_features,
        _REFCOUNT_ORDER,
        _HEADER.size,
    ).ljust(CLUSTER, b"\0")


def _l2_table(runs: Iterable[range], place: int) -> bytes:
    entries = [0] * ENTRIES
    for run in runs:
        for cluster in run:
            entries[cluster % ENTRIES] = place * CLUSTER | COPIED
            place += 1
    return table(entries)


def table(entries: list[int]) -> bytes:
    packed = struct.pack(f">{len(entries)}Q", *entries)
    return packed.ljust(round_up(len(packed), CLUSTER), b"\0")

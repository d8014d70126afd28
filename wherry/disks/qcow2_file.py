"""A qcow2 file that is written in one pass, as a disk is decoded.

header | L2 tables and clusters, as they come | L1 table | refcount table | refcount blocks
"""

import os
import threading
from pathlib import Path
from typing import Self

from wherry.disks import qcow2
from wherry.disks.errors import writing_to
from wherry.disks.sparse import CLUSTER, SECTOR, nonzero_pieces, write_all
from wherry.disks.writer import Disk, DiskWriter
from wherry.util.units import ceil_div, round_up


class Qcow2Writer(DiskWriter):
    FILE = "image"

    def _new_disk(self, size: int) -> Disk:
        return _Qcow2File(self.directory / self.FILE, size)


class _Qcow2File:
    def __init__(self, path: Path, size: int) -> None:
        self._directory, self._file = path.parent, path.open("w+b", buffering=0)
        self._allocating = threading.Lock()
        self._clusters = 1
        self._l2_tables: dict[int, int] = {}
        """The cluster of the file at which each stands. Their entries are only in the file."""
        self.grow(size)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        with self._file, writing_to(self._directory):
            if error is None:
                self._write_metadata()

    def grow(self, size: int) -> None:
        self.size = round_up(size, SECTOR)

    def write(self, offset: int, data: bytes | bytearray) -> None:
        with writing_to(self._directory):
            for start, piece in nonzero_pieces(offset, data, self.size):
                cluster, within = divmod(start, CLUSTER)
                write_all(self._file.fileno(), piece, self._place_of(cluster) + within)

    def begin_sync(self, start: int, stop: int) -> None:
        """Nothing waits for this file to be durable."""

    def _place_of(self, cluster: int) -> int:
        index, entry = divmod(cluster, qcow2.ENTRIES)
        with self._allocating:
            if index not in self._l2_tables:
                self._l2_tables[index] = self._allocate()
            at = self._l2_tables[index] * CLUSTER + 8 * entry
            if not (found := int.from_bytes(os.pread(self._file.fileno(), 8, at))):
                found = self._allocate() * CLUSTER | qcow2.COPIED
                write_all(self._file.fileno(), found.to_bytes(8), at)
        return found & ~qcow2.COPIED

    def _allocate(self, count: int = 1) -> int:
        self._clusters += count
        return self._clusters - count

    def _write_metadata(self) -> None:
        places = map(self._l2_tables.get, range(ceil_div(self.size, CLUSTER * qcow2.ENTRIES)))
        l1_table = qcow2.table([place * CLUSTER | qcow2.COPIED if place else 0 for place in places])
        l1_cluster = self._allocate(len(l1_table) // CLUSTER)
        table_clusters, blocks = qcow2.refcount_clusters(self._clusters)
        first, first_block = self._allocate(table_clusters), self._allocate(blocks)
        position = l1_cluster * CLUSTER
        for part in (
            l1_table,
            *qcow2.refcounts(range(first_block, self._clusters), self._clusters),
        ):
            write_all(self._file.fileno(), part, position)
            position += len(part)
        header = qcow2.header(self.size, l1_cluster, range(first, first_block))
        write_all(self._file.fileno(), header, 0)

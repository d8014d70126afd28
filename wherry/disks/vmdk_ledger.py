"""Checks that a VMDK's tables list the grains that came, without remembering each grain.

Both sides sum (place in the file) x (number of the grain + 1).
"""

import struct
from array import array
from collections.abc import Sequence

from wherry.disks.errors import BadDisk
from wherry.disks.sparse import SECTOR


class Ledger:
    def __init__(self, grain_size: int, table_entries: int, tables: int) -> None:
        self._grain_size, self._table_entries, self._tables = grain_size, table_entries, tables
        self._balance = 0
        self._empty: set[int] = set()
        self._places, self._sums, self._weighted = array("Q"), array("Q"), array("Q")
        self._last_grain = -1
        self._listed_among_grains = 0
        self._skipped = range(0)

    def grain(self, place: int, offset: int) -> None:
        self._last_grain = offset // self._grain_size
        self._balance += (place // SECTOR & 0xFFFFFFFF) * (self._last_grain + 1)

    def table(self, place: int, table: memoryview) -> None:
        # Twice, for a writer that keeps redundant tables.
        if len(self._empty) + len(self._places) > 2 * self._tables:
            raise BadDisk("the VMDK is corrupt: it has more tables than its capacity needs")
        entries = words(table, self._table_entries)
        if not any(entries):
            self._empty.add(place // SECTOR & 0xFFFFFFFF)
            return
        # An entry of 1 is a grain of zeros, which is not in the file.
        listed = [(index, entry) for index, entry in enumerate(entries) if entry > 1]
        self._places.append(place // SECTOR & 0xFFFFFFFF)
        self._sums.append(sum(entry for _, entry in listed))
        self._weighted.append(sum(entry * (index + 1) for index, entry in listed))
        if self._last_grain >= 0:
            self._listed_among_grains += self._sum(-1, self._last_grain // self._table_entries)

    def state(self) -> tuple[int, int]:
        """For a checkpoint, which has no room for the tables so far. So each is taken for that of
        the grain before it, as VMware writes them. If that is wrong, `settle` fails."""
        return self._balance - self._listed_among_grains, self._last_grain

    def resume(self, state: Sequence[int], skipped: range) -> None:
        self._balance, self._last_grain = state
        self._skipped = skipped

    def settle(self, directory: memoryview) -> None:
        """Only the tables that the directory names count."""
        seen = {place: number for number, place in enumerate(self._places)}
        for index, place in enumerate(words(directory, self._tables)):
            if (number := seen.get(place)) is not None:
                self._balance -= self._sum(number, index)
            elif place and place not in self._empty and place * SECTOR not in self._skipped:
                raise BadDisk("the VMDK is corrupt: its directory names a table that is not there")
        if self._balance:
            raise BadDisk("the VMDK is truncated or corrupt: its grains do not match its tables")

    def _sum(self, number: int, index: int) -> int:
        """Of the table that came as `number`, if the directory has it at `index`."""
        return self._weighted[number] + self._sums[number] * index * self._table_entries


def words(data: memoryview, count: int) -> tuple[int, ...]:
    if len(data) < 4 * count:
        raise BadDisk("the VMDK has a table that is too short")
    return struct.unpack_from(f"<{count}I", data)

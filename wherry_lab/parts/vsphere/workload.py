"""What a guest writes. Its writes fall due by the clock, and are made when someone next looks."""

import random
import time
from functools import cached_property
from typing import TYPE_CHECKING

from wherry_lab.base import LabError
from wherry_lab.guest import MIB
from wherry_lab.parts.vsphere.content import HOLE, RING, ZEROS
from wherry_lab.parts.vsphere.devices import Disk

if TYPE_CHECKING:
    from wherry_lab.parts.vsphere.machine import Machine

_SECTOR = 512
_KINDS = {"data": 14, "zero": 3, "discard": 3}
_SECTORS = {(1, 127): 5, (128, 512): 12, (513, 2048): 3}
"""The least and the most sectors of a write, and how common such writes are."""
_LAPS = 4
"""After going over its disks this often, a guest has left next to nothing as it was."""


class Workload:
    def __init__(self, vm: "Machine") -> None:
        self._vm = vm
        self._looked, self._owed = time.monotonic(), 0.0
        self.changed = 0
        self.halted = False
        """Its deltas have filled the datastore, and it can write no more."""

    @cached_property
    def _random(self) -> random.Random:
        return random.Random(self._vm.plain_name)

    def catch_up(self) -> None:
        """Call this before reading or changing anything that the guest's writes depend on."""
        vm, before, self._looked = self._vm, self._looked, time.monotonic()
        if vm.power != "poweredOn" or not vm.behaviour.writes or not (disks := self._disks()):
            self._owed, self.halted = 0, False
            return
        due = self._owed + (self._looked - before) * vm.behaviour.writes * MIB
        self._owed = min(due, _LAPS * sum(disk.capacity for disk in disks))
        skipped = int(due - self._owed)
        while self._has_room() and self._owed > 0:
            (kind,) = self._random.choices(list(_KINDS), list(_KINDS.values()))
            self._owed -= self._write_somewhere(disks, kind)
        if self.halted:
            self._owed = 0
        else:
            self.changed += skipped

    def stop(self) -> None:
        """However slowly it writes, its last write comes at the last moment."""
        self.catch_up()
        if self._vm.behaviour.writes and not self.halted and (disks := self._disks()):
            self._write_somewhere(disks, "data")

    def write(self, disk: Disk, offset: int, length: int, kind: str, hidden: bool = False) -> None:
        if kind not in _KINDS:
            raise LabError(f"a write is one of {', '.join(_KINDS)}, not {kind}")
        if offset < 0 or length <= 0 or offset + length > disk.capacity:
            raise LabError(f"{length} bytes at {offset} are not within the disk")
        source = {"zero": ZEROS, "discard": HOLE}.get(kind) or self._random.randrange(RING)
        disk.write(offset, offset + length, source, hidden)
        self.changed += length

    def _disks(self) -> list[Disk]:
        first = self._vm.behaviour.writes_from
        return [disk for disk in self._vm.hardware.disks if disk.capacity >= first + _SECTOR]

    def _has_room(self) -> bool:
        vm = self._vm
        self.halted = any(
            disk.top.parent and vm.home_of(disk).is_full for disk in vm.hardware.disks
        )
        return not self.halted

    def _write_somewhere(self, disks: list[Disk], kind: str) -> int:
        disk, first = self._random.choice(disks), -(-self._vm.behaviour.writes_from // _SECTOR)
        room = disk.capacity // _SECTOR - first
        (sizes,) = self._random.choices(list(_SECTORS), list(_SECTORS.values()))
        sectors = min(room, self._random.randint(*sizes))
        start = first + self._random.randint(0, room - sectors)
        self.write(disk, start * _SECTOR, sectors * _SECTOR, kind)
        return sectors * _SECTOR

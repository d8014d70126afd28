"""The controls for what a guest, an administrator or a backup does to a VM's disks."""

import dataclasses
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from wherry_lab.base import LabError
from wherry_lab.part import Host, Part, control
from wherry_lab.parts.vsphere.datastore import Home
from wherry_lab.parts.vsphere.devices import Disk
from wherry_lab.parts.vsphere.machine import Machine
from wherry_lab.timeline import PERSON


class ByHand(Part):
    """Each takes effect at once, whatever task is running."""

    def __init__(self, host: Host, lock: threading.RLock) -> None:
        super().__init__(host)
        self._lock = lock
        self._vms: dict[str, Machine] = {}

    @control
    def write(
        self,
        name: str,
        disk: int = 0,
        offset: int = 0,
        length: int = 65536,
        kind: str = "data",
        hidden: bool = False,
    ) -> None:
        """`kind` is data, zero or discard. Change tracking misses a write that is `hidden`."""
        with self._vm(name) as vm:
            vm.workload.write(vm.hardware.disks[disk], offset, length, kind, hidden)

    @control
    def reset_tracking(self, name: str) -> None:
        with self._vm(name) as vm:
            vm.changes.reset()

    @control
    def grow_disk(self, name: str, disk: int, capacity: int) -> None:
        with self._vm(name) as vm:
            grown = vm.hardware.disks[disk]
            if capacity <= grown.capacity or capacity % 512:
                raise LabError(f"a disk of {grown.capacity} bytes cannot grow to {capacity}")
            grown.top.capacity = capacity
            grown.mirror.forget()
            vm.changes.after("growth")

    @control
    def add_disk(self, name: str, file: str, **more: Any) -> None:
        with self._vm(name) as vm:
            disks = [*vm.hardware.disks, Disk(file, **more)]
            vm.hardware = dataclasses.replace(vm.hardware, disks=disks)

    @control
    def take_snapshot(self, name: str, snapshot_name: str) -> None:
        with self._vm(name) as vm:
            vm.snapshots.take(snapshot_name, "", PERSON)

    @control
    def remove_snapshot(self, name: str, snapshot_name: str | None = None) -> None:
        """Those of that name, or all."""
        with self._vm(name) as vm:
            doomed = [one for one in vm.snapshots.all if snapshot_name in (None, one.name)]
            if snapshot_name and not doomed:
                raise LabError(f"{name} has no snapshot named {snapshot_name}")
            vm.snapshots.remove(doomed, PERSON)

    @control
    def revert(self, name: str) -> None:
        """To the newest snapshot. The power stays as it is."""
        with self._vm(name) as vm:
            if not vm.snapshots.all:
                raise LabError(f"{name} has no snapshot")
            vm.snapshots.revert()

    @control
    def move_to_datastore(self, name: str, datastore: str) -> None:
        """Its files get new paths, and whoever reads the old ones is cut off."""
        with self._vm(name) as vm:
            vm.home = Home(vm, datastore)
            for disk in vm.hardware.disks:
                disk.datastore = None
            vm.nfc.cut()
            vm.changes.after("move" if vm.power == "poweredOn" else "cold move")

    @control
    def cut_nfc(self, name: str) -> None:
        with self._vm(name) as vm:
            vm.nfc.cut()

    @contextmanager
    def _vm(self, name: str) -> Iterator[Machine]:
        """Locked, and with all that its guest has written until now."""
        with self._lock:
            if name not in self._vms:
                raise LabError(f"vSphere has no VM named {name}")
            self._vms[name].workload.catch_up()
            yield self._vms[name]

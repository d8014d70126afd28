"""A VM's snapshots, and the merging of the deltas that they leave behind."""

import dataclasses
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from pyVmomi import vim

from wherry_lab.parts.vsphere.devices import Disk
from wherry_lab.parts.vsphere.faults import file_locked, named_fault
from wherry_lab.parts.vsphere.layers import Layer
from wherry_lab.parts.vsphere.soap import Managed
from wherry_lab.timeline import WHERRY

if TYPE_CHECKING:
    from wherry_lab.parts.vsphere.machine import Machine


class Snapshot(Managed):
    vim_type, prefix = vim.vm.Snapshot, "snapshot"

    def __init__(self, machine: "Machine", number: int, name: str, description: str) -> None:
        super().__init__(machine.objects)
        self.machine, self.vm, self.name = machine, machine.ref, name
        disks = list(machine.hardware.disks)
        self.hardware = dataclasses.replace(machine.hardware, disks=disks)
        self.layers = {disk: disk.top for disk in disks}
        self.marks = {disk: disk.tracker.mark() for disk in disks if disk.tracker}
        self._tracking = machine.changes.enabled
        self._facts = {"id": number, "description": description, "createTime": datetime.now(UTC)}

    @property
    def config(self) -> Any:
        ids = {disk: mark.change_id for disk, mark in self.marks.items()}
        return self.machine.describe(self.hardware, self.layers, ids, self._tracking)

    def tree(self, children: list[Any]) -> Any:
        # Without its memory, a snapshot is one of a VM that is off.
        return vim.vm.SnapshotTree(
            snapshot=self.ref,
            vm=self.vm,
            name=self.name,
            state="poweredOff",
            quiesced=False,
            childSnapshotList=children,
            **self._facts,
        )

    def RemoveSnapshot_Task(self, _: object, children: bool, consolidate: bool | None) -> Any:
        snapshots = self.machine.snapshots
        doomed = snapshots.all[snapshots.all.index(self) :] if children else [self]
        return snapshots.removal("vm.Snapshot.remove", doomed, consolidate is not False)

    def ExportSnapshot(self, login: Any) -> Any:
        return self.machine.export(login, self.layers, of_snapshot=True)


class Snapshots:
    """They form one line, oldest first, since a revert goes only to the newest."""

    def __init__(self, vm: "Machine") -> None:
        self._vm = vm
        self.all: list[Snapshot] = []
        self.taken = self.most = 0
        self.consolidation_needed = False

    @property
    def info(self) -> Any:
        trees: list[Any] = []
        for snapshot in reversed(self.all):
            trees = [snapshot.tree(trees)]
        if not trees:
            return None
        return vim.vm.SnapshotInfo(currentSnapshot=self.all[-1].ref, rootSnapshotList=trees)

    def take(self, name: str, description: str, by: str) -> Snapshot:
        vm = self._vm
        vm.workload.catch_up()
        vm.changes.after("snapshot")
        self.taken += 1
        self.all.append(snapshot := Snapshot(vm, self.taken, name, description))
        self.most = max(self.most, len(self.all))
        for disk in vm.hardware.disks:
            if not disk.is_independent:
                disk.top = Layer(disk.image, disk.top)
        vm.world.timeline.record(f"snapshots/{vm.plain_name}", "created", by)
        return snapshot

    def remove(self, doomed: list[Snapshot], by: str, consolidate: bool = True) -> None:
        self._vm.workload.catch_up()
        self._unlist(doomed, by)
        if consolidate:
            self._merge()
        self.consolidation_needed = bool(self._unmerged())
        self._vm.changes.after("removal")

    def revert(self) -> None:
        self._vm.workload.catch_up()
        for disk, layer in self.all[-1].layers.items():
            if not disk.is_independent:
                disk.top = Layer(disk.image, layer)
                disk.mirror.forget()
        self._vm.changes.after("revert")

    def creation(self, name: str, description: str) -> Any:
        def create() -> Any:
            self._check_possible()
            return self.take(name, description, WHERRY).ref

        began, behaviour = time.monotonic(), self._vm.behaviour
        return self._vm.exclusive_task(
            "VirtualMachine.createSnapshot",
            create,
            lambda: time.monotonic() - began >= behaviour.snapshot_seconds,
        )

    def removal(self, description: str, doomed: list[Snapshot], consolidate: bool) -> Any:
        has_merged = self._merging(doomed)

        def is_due() -> bool:
            if self._vm.behaviour.removal_unlists == "first":
                self._unlist(doomed, WHERRY)
            return not consolidate or has_merged()

        return self._vm.exclusive_task(
            description, lambda: self.remove(doomed, WHERRY, consolidate), is_due
        )

    def consolidation(self) -> Any:
        def consolidate() -> None:
            self.remove([], WHERRY)
            if left := self._unmerged():
                disk, delta = left[0]
                raise file_locked(self._vm.file_name(self._vm.hardware.disks.index(disk), delta))

        description = "VirtualMachine.consolidateDisks"
        return self._vm.exclusive_task(description, consolidate, self._merging([]))

    def _check_possible(self) -> None:
        vm = self._vm
        file = f"[{vm.home.name}] {vm.name}"
        if name := vm.behaviour.snapshot_fault:
            raise named_fault(name, f"The snapshot failed: {name}", file)
        if vm.power == "poweredOn" and any(disk.shared for disk in vm.hardware.disks):
            message = "A VM with a multi-writer disk cannot have a snapshot while it runs"
            cause = vim.fault.MultiWriterNotSupported(device="Hard disk", msg=message)
            raise vim.fault.SnapshotIncompatibleDeviceInVm(fault=cause, msg=message)
        if full := next((home.name for home in vm.homes if home.is_full), None):
            message = f"Insufficient disk space on datastore '{full}'"
            raise vim.fault.NoDiskSpace(file=file, datastore=full, msg=message)

    def _unlist(self, doomed: list[Snapshot], by: str) -> None:
        for snapshot in doomed:
            # A person may have been quicker.
            if snapshot in self.all:
                self.all.remove(snapshot)
                del snapshot.objects[snapshot.moid]
                self._vm.world.timeline.record(f"snapshots/{self._vm.plain_name}", "removed", by)

    def _unmerged(self, doomed: list[Snapshot] | None = None) -> list[tuple[Disk, Layer]]:
        """The deltas whose parents no snapshot needs, each disk's from the top down."""
        kept = [snapshot for snapshot in self.all if snapshot not in (doomed or [])]
        needed = {layer for snapshot in kept for layer in snapshot.layers.values()}
        return [
            (disk, layer)
            for disk in self._vm.hardware.disks
            for layer in disk.top.chain()
            if layer.parent and layer.parent not in needed
        ]

    def _merging(self, doomed: list[Snapshot]) -> Callable[[], bool]:
        """Tells whether the time that the merge takes has passed, at a rate that may change."""
        self._vm.workload.catch_up()
        left = float(sum(delta.written.covered for _, delta in self._unmerged(doomed)))
        looked = time.monotonic()

        def has_merged() -> bool:
            nonlocal left, looked
            rate, before, looked = self._vm.behaviour.removal_rate, looked, time.monotonic()
            left -= (looked - before) * (rate or 0)
            return rate is None or (rate > 0 and left <= 0)

        return has_merged

    def _merge(self) -> None:
        vm = self._vm
        for disk, delta in self._unmerged():
            parent = delta.parent
            assert parent
            # Whoever reads a layer has all those beneath it open too.
            readers = [layer for layer in disk.top.chain() if vm.is_open(layer)]
            locked = any(parent in layer.chain() for layer in readers)
            if locked and vm.behaviour.removal_under_reader == "blocked":
                continue
            parent.absorb(delta)
            for layer in list(disk.top.chain()):
                if layer.parent is delta:
                    layer.parent = parent
            if disk.top is delta:
                disk.top = parent
            for snapshot in self.all:
                if snapshot.layers.get(disk) is delta:
                    snapshot.layers[disk] = parent

"""A VM's Changed Block Tracking: when it starts and forgets, and what a query may ask."""

from typing import TYPE_CHECKING, Any

from pyVmomi import vim

from wherry_lab.parts.vsphere.extents import Range
from wherry_lab.parts.vsphere.faults import file_fault, invalid_argument
from wherry_lab.parts.vsphere.layers import Layer
from wherry_lab.parts.vsphere.snapshots import Snapshot
from wherry_lab.parts.vsphere.tracking import Tracker, page

if TYPE_CHECKING:
    from wherry_lab.parts.vsphere.machine import Machine


class Changes:
    def __init__(self, vm: "Machine") -> None:
        self._vm = vm
        self.enabled = False
        """The flag. Nothing is tracked until the VM is next stunned."""
        self._over_snapshot = self._needs_power_on = False

    @property
    def supported(self) -> bool:
        return self._vm.hardware.version >= 7

    def switch(self, on: bool, by: str) -> None:
        vm = self._vm
        if on == self.enabled:
            return
        vm.workload.catch_up()
        self.enabled, self._over_snapshot = on, bool(vm.snapshots.all)
        vm.world.timeline.record(
            f"tracking/{vm.plain_name}", f"switched {'on' if on else 'off'}", by
        )
        for disk in vm.hardware.disks:
            disk.tracker = None
        is_off = vm.power == "poweredOff"
        self._needs_power_on = is_off and vm.behaviour.tracking_when_off == "after_power_on"
        if is_off:
            self._start()

    def after(self, event: str) -> None:
        """Each of these events stuns the VM, which is when tracking can begin."""
        behaviour = self._vm.behaviour
        if event == "power on":
            self._needs_power_on = False
        if event in behaviour.tracking_lost_by:
            self.reset()
        too_soon = event == "snapshot" and behaviour.tracking_starts == "removal"
        if not too_soon and event not in ("growth", "power cut"):
            self._start()

    def reset(self) -> None:
        self._vm.workload.catch_up()
        for disk in self._vm.hardware.disks:
            if disk.tracker:
                disk.tracker = Tracker(disk.content().allocated())

    def query(self, snapshot: Snapshot | None, key: int, start: int, change_id: str) -> Any:
        vm = self._vm
        if snapshot is None and vm.power != "poweredOff":
            raise invalid_argument("snapshot")
        hardware = snapshot.hardware if snapshot else vm.hardware
        if not (disk := next((one for one in hardware.disks if one.key == key), None)):
            raise vim.fault.NotFound(msg=f"There is no disk with the key {key}")
        layer = snapshot.layers[disk] if snapshot else disk.top
        if not 0 <= start < layer.capacity:
            raise invalid_argument("startOffset")
        file = vm.file_name(hardware.disks.index(disk), layer)
        mark = snapshot.marks.get(disk) if snapshot else disk.tracker and disk.tracker.now()
        if not mark or mark.tracker is not disk.tracker:
            raise file_fault(file)
        if change_id == "*":
            ranges = mark.in_use(layer.content(), vm.behaviour.storage, file)
        else:
            ranges = mark.since(change_id, file)
        return page(ranges, start, layer.capacity, vm.behaviour)

    def _start(self) -> None:
        if self.enabled and not self._needs_power_on:
            for disk in self._vm.hardware.disks:
                if not disk.tracker and not disk.is_independent:
                    disk.tracker = Tracker(self._in_use(disk.top))

    def _in_use(self, top: Layer) -> list[Range]:
        """Switched on above a snapshot, it misses what lies beneath and never says so."""
        if self._over_snapshot and top.parent:
            return [(start, end) for start, end, _ in top.written]
        return list(top.content().allocated())

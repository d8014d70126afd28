"""A simulated VM: its power, its exports, and the calls that reach its snapshots and tracking."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any

from pyVmomi import VmomiSupport, vim, vmodl

from wherry_lab.parts.vsphere.behaviour import Behaviour
from wherry_lab.parts.vsphere.changes import Changes
from wherry_lab.parts.vsphere.datastore import Datastore, Home
from wherry_lab.parts.vsphere.devices import DATASTORE, Backing, Disk, Hardware
from wherry_lab.parts.vsphere.faults import file_locked, invalid_argument, named_fault
from wherry_lab.parts.vsphere.inventory import Entity, EsxiHost
from wherry_lab.parts.vsphere.layers import Layer
from wherry_lab.parts.vsphere.lease import Lease
from wherry_lab.parts.vsphere.nfc.usage import Usage
from wherry_lab.parts.vsphere.snapshots import Snapshot, Snapshots
from wherry_lab.parts.vsphere.tasks import Task, World
from wherry_lab.parts.vsphere.tools import network_report
from wherry_lab.parts.vsphere.workload import Workload
from wherry_lab.timeline import PERSON, WHERRY

_RECENT = timedelta(minutes=10)


@cache
def _capability(tracks_changes: bool) -> Any:
    fields = vim.vm.Capability._GetPropertyList()
    required = {one.name: True for one in fields if not one.flags & VmomiSupport.F_OPTIONAL}
    return vim.vm.Capability(**required | {"changeTrackingSupported": tracks_changes})


class Machine(Entity):
    vim_type, prefix = vim.VirtualMachine, "vm"

    def __init__(
        self, name: str, folder: Entity, host: EsxiHost, hardware: Hardware, world: World
    ) -> None:
        super().__init__(folder.objects, name, folder)
        self.plain_name, self.host, self.hardware, self.world = name, host, hardware, world
        self.behaviour = Behaviour()
        self.power = "poweredOff"
        self.shutting_down = False
        self.leases: list[Lease] = []
        self.most_leases = 0
        self.home = Home(self, DATASTORE)
        self.other_homes: dict[str, Home] = {}
        self.workload, self.changes, self.snapshots = Workload(self), Changes(self), Snapshots(self)
        self.nfc = Usage()
        self._tasks: list[Task] = []
        self._exclusive: Task | None = None

    @property
    def open_leases(self) -> int:
        return sum(lease.is_open for lease in self.leases)

    @property
    def running_tasks(self) -> list[str]:
        return [task.info.descriptionId for task in self._tasks if task.is_running]

    @property
    def config(self) -> Any:
        return self.describe(self.hardware, self._tops, {}, self.changes.enabled)

    @property
    def capability(self) -> Any:
        return _capability(self.changes.supported)

    @property
    def summary(self) -> Any:
        config = vim.vm.Summary.ConfigSummary(
            name=self.name, template=self.hardware.template, vmPathName=""
        )
        stats = vim.vm.Summary.QuickStats(guestHeartbeatStatus="gray")
        return vim.vm.Summary(
            config=config, runtime=self.runtime, quickStats=stats, overallStatus="green"
        )

    @property
    def network(self) -> Any:
        return vim.Network.Array(dict.fromkeys(nic.ref for nic in self.hardware.nics))

    @property
    def snapshot(self) -> Any:
        return self.snapshots.info

    @property
    def rootSnapshot(self) -> Any:
        return vim.vm.Snapshot.Array([snapshot.ref for snapshot in self.snapshots.all[:1]])

    @property
    def datastore(self) -> Any:
        return vim.Datastore.Array([home.ref for home in self.homes])

    @property
    def homes(self) -> list[Home]:
        return list(dict.fromkeys([self.home, *map(self.home_of, self.hardware.disks)]))

    def home_of(self, disk: Disk) -> Home:
        if disk.datastore is None or disk.datastore == self.home.name:
            return self.home
        if disk.datastore not in self.other_homes:
            self.other_homes[disk.datastore] = Home(self, disk.datastore)
        return self.other_homes[disk.datastore]

    @property
    def recentTask(self) -> Any:
        since = datetime.now(UTC) - _RECENT
        recent = [one for one in self._tasks if one.is_running or one.info.completeTime > since]
        return vim.Task.Array([task.ref for task in recent])

    @property
    def layoutEx(self) -> Any:
        return self.hardware.layout()

    @property
    def runtime(self) -> Any:
        return vim.vm.RuntimeInfo(
            host=self.host.ref,
            connectionState="connected",
            powerState=self.power,
            faultToleranceState="notConfigured",
            toolsInstallerMounted=False,
            numMksConnections=0,
            recordReplayState="inactive",
            onlineStandby=False,
            consolidationNeeded=self.snapshots.consolidation_needed,
        )

    @property
    def guest(self) -> Any:
        return vim.vm.GuestInfo(
            guestState="running" if self._tools_run else "notRunning",
            toolsRunningStatus="guestToolsRunning" if self._tools_run else "guestToolsNotRunning",
            **network_report(self.hardware.nics) if self._tools_run else {},
        )

    @property
    def _tools_run(self) -> bool:
        return self.power == "poweredOn" and self.behaviour.tools and not self.shutting_down

    @property
    def _tops(self) -> dict[Disk, Layer]:
        return {disk: disk.top for disk in self.hardware.disks}

    def describe(
        self, hardware: Hardware, layers: dict[Disk, Layer], ids: dict[Disk, str], tracking: bool
    ) -> Any:
        backings = []
        for index, (disk, top) in enumerate(layers.items()):
            files = [self._path(disk, index, layer) for layer in top.chain()]
            backings.append(Backing(files, top.capacity, self.home_of(disk).ref, ids.get(disk)))
        return hardware.config(self.name, backings, tracking)

    def file_name(self, index: int, layer: Layer) -> str:
        return self._path(self.hardware.disks[index], index, layer)

    def _path(self, disk: Disk, index: int, layer: Layer) -> str:
        return f"[{self.home_of(disk).name}] {self.name}/disk-{index}{layer.suffix}.vmdk"

    def layer_at(self, path: str) -> Layer | None:
        for index, disk in enumerate(self.hardware.disks):
            for layer in disk.top.chain():
                if self.file_name(index, layer) == path:
                    return layer
        return None

    def is_exported(self, layer: Layer) -> bool:
        return any(layer in lease.streaming and lease.is_open for lease in self.leases)

    def is_open(self, layer: Layer) -> bool:
        return layer.handles > 0 or self.is_exported(layer)

    def set_power(self, power: str, how: str, by: str = "") -> None:
        if self.power == "poweredOn" and power != "poweredOn":
            self.workload.stop()
        self.workload.catch_up()
        self.power, self.shutting_down = power, False
        self.world.timeline.record(f"vsphere/{self.plain_name}", how, by)
        if power == "poweredOn":
            self.world.events.post(self, vim.event.VmPoweredOnEvent)
            self.changes.after("power on")

    def finish_shutdown(self) -> None:
        if self.shutting_down and self.behaviour.shutdown != "held":
            self.set_power("poweredOff", "shut down")

    def exclusive_task(
        self, description: str, work: Callable[[], object], is_due: Callable[[], bool]
    ) -> Any:
        """One that no other task on this VM can run beside."""
        was_idle = not self._conflict()
        task = self._task(description, work, is_due)
        if was_idle:
            self._exclusive = task
        return task.ref

    def ShutdownGuest(self, _: object) -> None:
        if conflict := self._conflict():
            raise conflict
        self._require("poweredOn")
        if not self._tools_run:
            raise vim.fault.ToolsUnavailable(msg="VMware Tools is not running")
        self.world.timeline.record(f"vsphere/{self.plain_name}", "asked to shut down", WHERRY)
        if self.behaviour.shutdown != "ignored":
            self.shutting_down = True
            self.world.later(self.behaviour.shutdown_seconds, self.finish_shutdown)

    def PowerOffVM_Task(self, _: object) -> Any:
        def cut() -> None:
            self._require("poweredOn")
            self.set_power("poweredOff", "power cut", WHERRY)
            self.changes.after("power cut")

        return self._task("VirtualMachine.powerOff", cut).ref

    def PowerOnVM_Task(self, _: object, host: object) -> Any:
        def start() -> None:
            self._require("poweredOff")
            if any(lease.is_open and not lease.of_snapshot for lease in self.leases):
                raise vim.fault.InvalidState(msg="The method is disabled by an export")
            for index, disk in enumerate(self.hardware.disks):
                if disk.top.handles:
                    raise file_locked(self.file_name(index, disk.top))
            if self.behaviour.power_on_fails:
                raise vim.fault.InsufficientResourcesFault(msg="The host has too little memory")
            self.set_power("poweredOn", "on", WHERRY)
            if not self.behaviour.stays_on:
                self.set_power("poweredOff", "switched off by hand", PERSON)

        return self._task("VirtualMachine.powerOn", start).ref

    def ReconfigVM_Task(self, _: object, spec: Any) -> Any:
        def reconfigure() -> None:
            if spec.changeTrackingEnabled is None or not self.changes.supported:
                raise vmodl.fault.NotSupported(msg="The operation is not supported on the object")
            self.changes.switch(spec.changeTrackingEnabled, WHERRY)

        return self._task("VirtualMachine.reconfigure", reconfigure).ref

    def CreateSnapshot_Task(
        self, _: object, name: str, description: str | None, memory: bool, quiesce: bool
    ) -> Any:
        return self.snapshots.creation(name, description or "")

    def RemoveAllSnapshots_Task(self, _: object, consolidate: bool | None, spec: object) -> Any:
        description, doomed = "VirtualMachine.removeAllSnapshots", list(self.snapshots.all)
        return self.snapshots.removal(description, doomed, consolidate is not False)

    def ConsolidateVMDisks_Task(self, _: object) -> Any:
        return self.snapshots.consolidation()

    def QueryChangedDiskAreas(
        self, _: object, snapshot: Any, key: int, start: int, change_id: str
    ) -> Any:
        if snapshot is None:
            return self.changes.query(None, key, start, change_id)
        if not (found := self.objects.get(snapshot._moId)):
            raise vmodl.fault.ManagedObjectNotFound(obj=snapshot, msg="It has been deleted")
        if not isinstance(found, Snapshot) or found.machine is not self:
            raise invalid_argument("snapshot")
        return self.changes.query(found, key, start, change_id)

    def ExportVm(self, login: Any) -> Any:
        self._require("poweredOff")
        return self.export(login, self._tops, of_snapshot=False)

    def export(self, login: Any, layers: dict[Disk, Layer], of_snapshot: bool) -> Any:
        fault = self._conflict() or self._export_fault()
        if fault and self.behaviour.faults_by == "call":
            raise fault
        self.leases.append(
            Lease(self, self.host, layers, self.behaviour, login, fault, of_snapshot)
        )
        self.world.timeline.record(f"leases/{self.plain_name}", "created", WHERRY)
        self.most_leases = max(self.most_leases, self.open_leases)
        self.host.count_lease(self.leases[-1])
        return self.leases[-1].ref

    def _export_fault(self) -> Any:
        behaviour, iso = self.behaviour, self.hardware.iso
        datastore = self.objects[self.hardware.datastore._moId]
        assert isinstance(datastore, Datastore)
        name = behaviour.export_fault
        if iso and iso not in datastore.files:
            name = "FileNotFound"
        elif behaviour.leases and self.open_leases >= behaviour.leases:
            name = behaviour.refusal
        file = f"[{DATASTORE}] {iso or 'disk-0.vmdk'}"
        return named_fault(name, f"The export failed: {name}", file) if name else None

    def _task(
        self,
        description: str,
        work: Callable[[], object],
        is_due: Callable[[], bool] = lambda: True,
    ) -> Task:
        conflict = self._conflict()
        if conflict and self.behaviour.task_faults_by == "call":
            raise conflict

        def refuse() -> None:
            raise conflict

        steps = (refuse, lambda: True) if conflict else (work, is_due)
        self._tasks.append(task := Task(self, self.world, description, *steps))
        return task

    def _conflict(self) -> Any:
        if not self._exclusive or not self._exclusive.is_running:
            return None
        message = "Another task is already in progress"
        return vim.fault.TaskInProgress(task=self._exclusive.ref, msg=message)

    def _require(self, power: str) -> None:
        if self.power != power:
            raise vim.fault.InvalidPowerState(
                existingState=self.power, msg=f"The VM is in the wrong state ({self.power})"
            )

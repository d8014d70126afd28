"""A simulated VM: its power, its guest and its exports."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from pyVmomi import vim, vmodl

from wherry_lab.parts.vsphere.devices import DATASTORE, Hardware
from wherry_lab.parts.vsphere.inventory import Entity, EsxiHost, EventManager
from wherry_lab.parts.vsphere.lease import Lease, Streams
from wherry_lab.parts.vsphere.soap import Managed
from wherry_lab.timeline import PERSON, WHERRY, Timeline

_TASK_SECONDS = 0.05


@dataclass
class Behaviour(Streams):
    tools: bool = True
    shutdown: str = "prompt"
    """prompt; ignored; or held, where the guest begins and ends only when the test says."""
    shutdown_seconds: float = 0.2
    power_on_fails: bool = False
    stays_on: bool = True
    """If not, someone switches it off before whoever switched it on can look."""
    denied: list[str] = field(default_factory=list)
    """Privileges that the user is said to lack."""


@dataclass(frozen=True)
class World:
    """What a VM needs of the simulator around it."""

    lock: threading.RLock
    events: EventManager
    timeline: Timeline = field(repr=False)

    def later(self, seconds: float, action: Callable[[], object]) -> None:
        def locked() -> None:
            with self.lock:
                action()

        timer = threading.Timer(seconds, locked)
        timer.daemon = True
        timer.start()


class Task(Managed):
    vim_type, prefix = vim.Task, "task"

    def __init__(self, owner: "Machine | Datastore", work: Callable[[], object]) -> None:
        super().__init__(owner.objects)
        self.info = vim.TaskInfo(
            key=self.moid,
            task=self.ref,
            descriptionId="VirtualMachine.power",
            state="running",
            cancelled=False,
            cancelable=False,
            reason=vim.TaskReasonUser(userName="lab"),
            queueTime=datetime.now(UTC),
            eventChainId=0,
        )
        owner.world.later(_TASK_SECONDS, lambda: self._finish(work))

    def _finish(self, work: Callable[[], object]) -> None:
        try:
            self.info.result = work()
            self.info.state = "success"
        except vmodl.MethodFault as fault:
            self.info.error, self.info.state = fault, "error"


class Browser(Managed):
    vim_type = vim.host.DatastoreBrowser
    datastore: "Datastore"

    def SearchDatastore_Task(self, _: object, path: str, wanted: object) -> Any:
        def search() -> Any:
            places = [file.rpartition("/") for file in self.datastore.files]
            names = [name for folder, _, name in places if path == f"[{DATASTORE}] {folder}"]
            if not names and path != f"[{DATASTORE}] ":
                raise vim.fault.FileNotFound(file=path, msg=f"File {path} was not found")
            found = [self.vim_type.FileInfo(path=name) for name in names]
            return self.vim_type.SearchResults(folderPath=path, file=found)

        return Task(self.datastore, search).ref


class Datastore(Managed):
    vim_type, prefix = vim.Datastore, "datastore"

    def __init__(self, objects: dict[str, Managed], world: World) -> None:
        super().__init__(objects)
        self.world, self.files, browser = world, {"iso/installer.iso"}, Browser(objects)
        self.browser, browser.datastore = browser.ref, self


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

    @property
    def open_leases(self) -> int:
        return sum(lease.is_open for lease in self.leases)

    @property
    def config(self) -> Any:
        return self.hardware.config(self.name)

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
            consolidationNeeded=False,
        )

    @property
    def guest(self) -> Any:
        return vim.vm.GuestInfo(
            guestState="running" if self._tools_run else "notRunning",
            toolsRunningStatus="guestToolsRunning" if self._tools_run else "guestToolsNotRunning",
        )

    @property
    def _tools_run(self) -> bool:
        return self.power == "poweredOn" and self.behaviour.tools and not self.shutting_down

    def set_power(self, power: str, how: str, by: str = "") -> None:
        self.power, self.shutting_down = power, False
        self.world.timeline.record(f"vsphere/{self.plain_name}", how, by)
        if power == "poweredOn":
            self.world.events.post(self, vim.event.VmPoweredOnEvent)

    def finish_shutdown(self) -> None:
        if self.shutting_down and self.behaviour.shutdown != "held":
            self.set_power("poweredOff", "shut down")

    def ShutdownGuest(self, _: object) -> None:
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

        return Task(self, cut).ref

    def PowerOnVM_Task(self, _: object, host: object) -> Any:
        def start() -> None:
            self._require("poweredOff")
            if self.open_leases:
                raise vim.fault.InvalidState(msg="The method is disabled by an export")
            if self.behaviour.power_on_fails:
                raise vim.fault.InsufficientResourcesFault(msg="The host has too little memory")
            self.set_power("poweredOn", "on", WHERRY)
            if not self.behaviour.stays_on:
                self.set_power("poweredOff", "switched off by hand", PERSON)

        return Task(self, start).ref

    def ExportVm(self, login: Any) -> Any:
        self._require("poweredOff")
        fault = self._export_fault()
        if fault and self.behaviour.faults_by == "call":
            raise fault
        self.leases.append(
            Lease(self, self.host, self.hardware.disks, self.behaviour, login, fault)
        )
        self.world.timeline.record(f"leases/{self.plain_name}", "created", WHERRY)
        machines = [one for one in self.objects.values() if isinstance(one, Machine)]
        on_host = sum(one.open_leases for one in machines if one.host is self.host)
        self.most_leases = max(self.most_leases, self.open_leases)
        self.host.most_leases = max(self.host.most_leases, on_host)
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
        if not name:
            return None
        fault = getattr(vim.fault, name)(msg=f"The export failed: {name}")
        if isinstance(fault, vim.fault.FileFault):
            fault.file = f"[{DATASTORE}] {iso or 'disk-0.vmdk'}"
        elif isinstance(fault, vim.fault.TaskInProgress):
            fault.task = vim.Task("task-0")
        return fault

    def _require(self, power: str) -> None:
        if self.power != power:
            raise vim.fault.InvalidPowerState(
                existingState=self.power, msg=f"The VM is in the wrong state ({self.power})"
            )

"""A simulated VM: its power, its guest and its exports."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from pyVmomi import vim, vmodl

from wherry_lab.parts.vsphere.devices import Hardware
from wherry_lab.parts.vsphere.inventory import Entity, EsxiHost, EventManager, Folder
from wherry_lab.parts.vsphere.lease import Lease, Streams
from wherry_lab.parts.vsphere.soap import Managed

_TASK_SECONDS = 0.05


@dataclass
class Behaviour(Streams):
    tools: bool = True
    shutdown: str = "prompt"
    """prompt; ignored; or held, where the guest begins and ends only when the test says."""
    shutdown_seconds: float = 0.2
    power_on_fails: bool = False
    denied: list[str] = field(default_factory=list)
    """Privileges that the user is said to lack."""


@dataclass(frozen=True)
class World:
    """What a VM needs of the simulator around it."""

    lock: threading.RLock
    events: EventManager
    timeline: list[tuple[str, str]] = field(repr=False)

    def later(self, seconds: float, action: Callable[[], object]) -> None:
        def locked() -> None:
            with self.lock:
                action()

        timer = threading.Timer(seconds, locked)
        timer.daemon = True
        timer.start()


class Task(Managed):
    vim_type, prefix = vim.Task, "task"

    def __init__(self, vm: "Machine", work: Callable[[], None]) -> None:
        super().__init__(vm.objects)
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
        vm.world.later(_TASK_SECONDS, lambda: self._finish(work))

    def _finish(self, work: Callable[[], None]) -> None:
        try:
            work()
            self.info.state = "success"
        except vmodl.MethodFault as fault:
            self.info.error, self.info.state = fault, "error"


class Machine(Entity):
    vim_type, prefix = vim.VirtualMachine, "vm"

    def __init__(
        self, name: str, folder: Folder, host: EsxiHost, hardware: Hardware, world: World
    ) -> None:
        super().__init__(folder.objects, name, folder)
        self.plain_name, self.host, self.hardware, self.world = name, host, hardware, world
        self.behaviour = Behaviour()
        self.power = "poweredOff"
        self.shutting_down = False
        self.leases: list[Lease] = []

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

    def set_power(self, power: str, how: str) -> None:
        self.power, self.shutting_down = power, False
        self.world.timeline.append((f"vsphere/{self.plain_name}", how))
        if power == "poweredOn":
            self.world.events.post(self, vim.event.VmPoweredOnEvent)

    def finish_shutdown(self) -> None:
        if self.shutting_down and self.behaviour.shutdown != "held":
            self.set_power("poweredOff", "shut down")

    def ShutdownGuest(self, _: object) -> None:
        self._require("poweredOn")
        if not self._tools_run:
            raise vim.fault.ToolsUnavailable(msg="VMware Tools is not running")
        self.world.timeline.append((f"vsphere/{self.plain_name}", "asked to shut down"))
        if self.behaviour.shutdown != "ignored":
            self.shutting_down = True
            self.world.later(self.behaviour.shutdown_seconds, self.finish_shutdown)

    def PowerOffVM_Task(self, _: object) -> Any:
        def cut() -> None:
            self._require("poweredOn")
            self.set_power("poweredOff", "power cut")

        return Task(self, cut).ref

    def PowerOnVM_Task(self, _: object, host: object) -> Any:
        def start() -> None:
            self._require("poweredOff")
            if any(lease.is_open for lease in self.leases):
                raise vim.fault.InvalidState(msg="The method is disabled by an export")
            if self.behaviour.power_on_fails:
                raise vim.fault.InsufficientResourcesFault(msg="The host has too little memory")
            self.set_power("poweredOn", "on")

        return Task(self, start).ref

    def ExportVm(self, login: Any) -> Any:
        self._require("poweredOff")
        self.leases.append(Lease(self, self.host, self.hardware.disks, self.behaviour, login))
        return self.leases[-1].ref

    def _require(self, power: str) -> None:
        if self.power != power:
            raise vim.fault.InvalidPowerState(
                existingState=self.power, msg=f"The VM is in the wrong state ({self.power})"
            )

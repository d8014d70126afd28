"""Prism Central's state: VMs, and tasks that end once someone looks late enough."""

import itertools
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from wherry_lab.base import Object, dig
from wherry_lab.parts.nutanix import inventory, schema
from wherry_lab.simulator import Faults, Model
from wherry_lab.timeline import Timeline

_TASK_SECONDS = 0.05


class Refusal(Exception):
    def __init__(self, status: int, code: str, group: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.problem = {"code": code, "errorGroup": group, "message": message, "severity": "ERROR"}


class Violation(Exception):
    """A request that does not fit the schema. The gateway answers these in a shape of its own."""


def _invalid(message: str) -> Refusal:
    return Refusal(400, "VMM-30102", "VM_INVALID_ARGUMENT", message)


@dataclass
class PrismFaults(Faults):
    """Its tasks are create, power-on, detach and delete."""

    stale_etags: int = 0
    """How many tasks will find that their VM changed while they were queued."""
    list_lag: float = 1
    """For how long a new VM is missing from the list."""
    rate_factor: float = 1
    """Multiplies the rate limits, which are those of the smallest Prism Central."""
    versions: list[str] = field(default_factory=lambda: ["v4.0"])
    replay: Literal["first task", "refused", "failed task"] = "first task"
    """The answer to a request id that was used before. Nutanix does not publish it."""
    roles: list[str] = field(default_factory=lambda: ["Virtual Machine Admin", "Prism Viewer"])
    """The user's. These are the fewest that docs/nutanix.md asks for."""


@dataclass
class Vm:
    body: Object
    address: str
    ext_id: str = field(default_factory=lambda: str(uuid.uuid4()))
    created: float = field(default_factory=time.time)
    started: float | None = None
    revision: int = 1
    volume_groups: list[str] = field(default_factory=list)

    @property
    def etag(self) -> str:
        return f"{self.ext_id[:8]}-{self.revision}"


@dataclass
class Task:
    operation: str
    vm_id: str
    effect: Callable[[], object]
    due: float
    ext_id: str = field(default_factory=lambda: f"ZXJnb24=:{uuid.uuid4()}")
    status: str = "RUNNING"
    errors: list[Object] = field(default_factory=list)

    def shown(self) -> Object:
        affected = [{"extId": inventory.ext_id("pe1"), "rel": "clustermgmt:config:cluster"}]
        if self.status != "RUNNING" and self.vm_id:
            affected.append({"extId": self.vm_id, "rel": "vmm:ahv:config:vm"})
        shown = {"extId": self.ext_id, "status": self.status, "entitiesAffected": affected}
        return shown | ({"errorMessages": self.errors} if self.errors else {})


class Prism(Model[PrismFaults]):
    def __init__(self, timeline: Timeline, booted: Callable[[Vm], None]) -> None:
        super().__init__(PrismFaults())
        self.vms: dict[str, Vm] = {}
        self.tasks: dict[str, Task] = {}
        self.requests: dict[str, Task] = {}
        self.running: list[Task] = []
        self._timeline, self._booted, self._hosts = timeline, booted, itertools.count(10)

    def _advance(self) -> None:
        for task in self.running:
            if task.operation not in self.faults.hold and task.due <= time.monotonic():
                try:
                    if (error := self.faults.fail.get(task.operation)) is None:
                        task.effect()
                        task.status = "SUCCEEDED"
                        continue
                    if task.operation == "create":
                        task.effect()  # A failed create can leave its VM behind.
                    raise Refusal(500, "VMM-10000", "INTERNAL_ERROR", error)
                except Refusal as refusal:
                    task.status, task.errors = "FAILED", [refusal.problem]
        self.running = [task for task in self.running if task.status == "RUNNING"]

    def _spawn(self, operation: str, vm: Vm, effect: Callable[[], object]) -> Task:
        task = Task(operation, vm.ext_id, effect, time.monotonic() + _TASK_SECONDS)
        self.tasks[task.ext_id] = task
        self.running.append(task)
        return task

    def new_vm(self, body: Object) -> Vm:
        host = next(self._hosts)
        return Vm(body, f"10.30.{host // 250}.{host % 250 + 1}")

    def vm(self, vm_id: str) -> Vm:
        if vm_id not in self.vms:
            raise Refusal(404, "VMM-30100", "VM_NOT_FOUND", f"VM {vm_id} is not found")
        return self.vms[vm_id]

    def shown(self, vm: Vm) -> Object:
        shown = {key: value for key, value in vm.body.items() if key != "guestCustomization"}
        if vm.started:
            learnt = [{"value": value} for value in ("169.254.7.7", vm.address)]
            info = {"ipv4Info": {"learnedIpAddresses": learnt}}
            shown["nics"] = [
                {"networkInfo": n["networkInfo"] | info} for n in shown.get("nics", [])
            ]
        reference = {"$objectType": "vmm.v4.ahv.config.ADSFVolumeGroupReference"}
        for group in vm.volume_groups:
            disk = {"backingInfo": reference | {"volumeGroupExtId": group}}
            shown["disks"] = [*shown.get("disks", []), disk]
        power = "ON" if vm.started else "OFF"
        return shown | {
            "$objectType": "vmm.v4.ahv.config.Vm",
            "extId": vm.ext_id,
            "powerState": power,
        }

    def create(self, body: Object, version: str) -> Task:
        _check(body, schema.VM_FIELDS | (schema.SINCE_V4_2 if version >= "v4.2" else {}))
        vm = self.new_vm(body)

        def effect() -> None:
            vm.created = time.time()
            self.vms[vm.ext_id] = vm
            self._timeline.record(body["name"], "create")

        return self._spawn("create", vm, effect)

    def act(self, operation: str, vm_id: str, etag: str | None) -> Task:
        vm = self.vm(vm_id)
        if etag is None:
            raise Refusal(428, "PLAT-10004", "MISSING_ETAG_HEADER", "If-Match is required")
        if etag != vm.etag:
            raise Refusal(412, "PLAT-10005", "INVALID_ETAG", "Invalid eTag header")

        def effect() -> None:
            self.vm(vm_id)
            if self.faults.stale_etags:
                self.faults.stale_etags -= 1
                vm.revision += 1
            if etag != vm.etag:
                raise Refusal(412, "VMM-30303", "VM_ETAG_MISMATCH", "the VM has changed")
            if operation == "delete" and vm.volume_groups:
                raise _invalid("the VM has volume groups attached")
            if operation == "delete":
                del self.vms[vm_id]
            else:
                self.power(vm, on=operation == "power-on")
            self._timeline.record(vm.body["name"], operation)

        return self._spawn(operation, vm, effect)

    def duplicate(self) -> Task:
        task = Task("duplicate", "", lambda: None, 0, status="FAILED")
        task.errors = [_invalid("the request id was used before").problem]
        self.tasks[task.ext_id] = task
        return task

    def detach(self, group: str, vm_id: str) -> Task:
        vm = self.vm(vm_id)

        def effect() -> None:
            if group not in vm.volume_groups:
                raise Refusal(400, "VOL-40101", "NOT_ATTACHED", "the VM is not attached")
            vm.volume_groups.remove(group)
            vm.revision += 1

        return self._spawn("detach", vm, effect)

    def power(self, vm: Vm, *, on: bool) -> None:
        if on == bool(vm.started):
            raise Refusal(400, "VMM-30105", "VM_INVALID_POWER_STATE", "invalid power state")
        vm.started, vm.revision = time.time() if on else None, vm.revision + 1
        if on:
            self._booted(vm)


def _check(body: Object, fields: Object) -> None:
    if unknown := schema.unknown_fields(body, fields):
        raise Violation(f"properties which are not allowed by the schema: {unknown}")
    disks, init = body.get("disks", []), dig(body, "guestCustomization", "config")
    sources = [dig(disk, "backingInfo", "dataSource", "reference") for disk in disks]
    backings = [disk["backingInfo"] for disk in disks]
    members = [*backings, *sources, body.get("bootConfig"), init, dig(init, "cloudInitScript")]
    if any(member and "$objectType" not in member for member in members):
        raise Violation("a polymorphic member lacks $objectType")
    references = [
        (inventory.CLUSTERS[1:], [dig(body, "cluster", "extId")]),
        (inventory.IMAGES, [source["imageExtId"] for source in sources if source]),
        (inventory.CATEGORIES, [one["extId"] for one in body.get("categories", [])]),
        (inventory.SUBNETS, [n["networkInfo"]["subnet"]["extId"] for n in body.get("nics", [])]),
    ]
    for known, used in references:
        if absent := set(used) - {row["extId"] for row in known}:
            raise _invalid(f"there is no entity {absent.pop()}")
    slots = [tuple(one["diskAddress"].values()) for one in (*disks, *body.get("cdRoms", []))]
    if len(set(slots)) < len(slots):
        raise _invalid("two drives have one address")
    if dig(body, "bootConfig", "isSecureBootEnabled") and body.get("machineType") != "Q35":
        raise _invalid("secure boot needs the machine type Q35")

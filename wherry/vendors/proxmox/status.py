"""The status, conditions and Events of a guest's object, in kubemox's words."""

from typing import NamedTuple

from wherry.contracts.base import StatusUpdate, workflow_id
from wherry.contracts.machines import MACHINE_VERB, NEEDS_EDIT, MachineOutcome, Vm
from wherry.kube.client import Kube
from wherry.kube.events import timestamp
from wherry.kube.status import write_status
from wherry.machines.provider import Machine
from wherry.resources.conditions import condition, find_condition
from wherry.resources.objects import Object, dig
from wherry.resources.proxmox_images import PROXMOX_TEMPLATE
from wherry.resources.proxmox_modes import seen_condition, version_of

UNKNOWN = "nil"

_TEMPLATE_REASONS = {"Created": "VMTemplateCreated", "Deleting": "VMTemplateDeleting"}


class Observation(NamedTuple):
    vm: Vm
    fields: Object
    """Of status."""


def node_of(machine: Machine) -> str:
    """Where its guest is created. A template spells the field differently."""
    return str(machine.spec.get("nodeName") or machine.spec.get("node"))


def format_uptime(seconds: int) -> str:
    minutes, hours = seconds // 60, seconds // 3600
    return f"{hours // 24}d{hours % 24}h{minutes % 60}m{seconds % 60}s"


def observed(vm: Vm) -> Object:
    """The fields of status that describe the guest."""
    qemu = {
        "id": int(vm.id),
        "node": vm.location,
        "state": vm.state,
        "uptime": format_uptime(vm.uptime_seconds or 0),
        "IPAddress": vm.addresses[0] if vm.addresses else UNKNOWN,
        "OSInfo": vm.os or UNKNOWN,
        "cpus": vm.cpus or 0,
        "memory": vm.memory_mib or 0,
    }
    running = vm.state == "running"
    reason = "Ready" if running else vm.state.title().replace("-", "")
    available = condition("Available", running, reason, f"the guest is {vm.state}")
    if vm.state == "unknown":
        available["status"] = "Unknown"
    return {"status": qemu, "lastObserved": timestamp(), "conditions": [available]}


async def creating(kube: Kube, machine: Machine) -> None:
    message = f"creating guest {machine.reservation} on {node_of(machine)}"
    conditions = [condition("Available", False, "Creating", message), _seen(machine, None, False)]
    update = StatusUpdate(
        state="Reconciling",
        reason="Creating",
        message=message,
        fields={"status": None, "id": None, "conditions": conditions},
        event="Normal",
    )
    await _write(kube, machine, update)


async def deleting(kube: Kube, machine: Machine) -> None:
    message = "deleting the guest"
    conditions = [
        condition("Deleting", message=message) | {"status": "Unknown"},
        condition("Available", False, "Deleting", message),
    ]
    update = StatusUpdate(
        state="Reconciling",
        reason="Deleting",
        message=message,
        fields={"conditions": conditions},
        event="Normal",
    )
    await _write(kube, machine, update)


async def replacing(kube: Kube, machine: Machine) -> None:
    update = StatusUpdate(
        state="Reconciling",
        reason="Replacing",
        message=f"fetching the new image, to replace guest {machine.vm_id}",
        fields={"conditions": [_seen(machine, None, False)]},
        event="Normal",
    )
    await _write(kube, machine, update)


async def settled(
    kube: Kube,
    machine: Machine,
    outcome: MachineOutcome,
    found: Observation | None,
    note: str | None = None,
) -> None:
    seen = _seen(machine, outcome.version, True)
    vm, fields = found or (None, {"conditions": []})
    if not vm and seen["message"] != "Disable":
        fields["conditions"] = [condition("Available", False, "NotFound", "there is no guest")]
        if old := dig(machine.obj, "status", "status"):
            fields["status"] = old | {"state": UNKNOWN, "IPAddress": UNKNOWN}
    fields["conditions"].append(seen)
    created = vm and find_condition(machine.obj, "Available").get("reason") == "Creating"
    update = StatusUpdate(
        state="Ready",
        reason="Created" if created else seen["message"] if note or not vm else "Ready",
        message=note or _summary(vm),
        generation=seen["observedGeneration"],
        fields=fields,
        event="Normal" if created or note else None,
    )
    await _write(kube, machine, update)


def _summary(vm: Vm | None) -> str:
    if vm is None:
        return "there is no guest"
    state = "a template" if vm.state == "template" else vm.state
    return f"guest {vm.id} is {state} on {vm.location}"


async def stalled(
    kube: Kube, machine: Machine, outcome: MachineOutcome, found: Observation | None
) -> None:
    seen = _seen(machine, outcome.version, outcome.reason in NEEDS_EDIT)
    fields = found.fields if found else {"conditions": []}
    if not found and find_condition(machine.obj, "Available").get("reason") != "Creating":
        fields["conditions"] = [condition("Available", False, outcome.reason, outcome.message)]
    fields["conditions"].append(seen)
    update = StatusUpdate(
        state="Stalled",
        reason=outcome.reason,
        message=outcome.message,
        generation=seen["observedGeneration"],
        fields=fields,
        event="Warning",
    )
    await _write(kube, machine, update)


def _seen(machine: Machine, version: str | None, done: bool) -> Object:
    return seen_condition(version or version_of(machine.obj), done=done)


async def _write(kube: Kube, machine: Machine, update: StatusUpdate) -> None:
    if owner := machine.owner:
        reasons = _TEMPLATE_REASONS if owner.kind == PROXMOX_TEMPLATE.kind else {}
        reason = reasons.get(update.reason, update.reason)
        update = update.model_copy(update={"owner": owner, "reason": reason})
        await write_status(kube, update, workflow_id(MACHINE_VERB, machine.obj), seen=machine.obj)

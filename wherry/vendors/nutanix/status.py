"""A Machine's phase, conditions, labels and Events, in OpenShift's words."""

import re

from wherry.contracts.base import StatusUpdate
from wherry.contracts.machines import NEEDS_EDIT, MachineOutcome, Vm
from wherry.kube.client import Kube
from wherry.kube.events import record_event, timestamp
from wherry.kube.status import merge_fields, write_status
from wherry.machines.provider import Machine, edit_object
from wherry.resources import openshift
from wherry.resources.conditions import condition
from wherry.resources.objects import Object, dig, is_deleting
from wherry.resources.openshift import PREFIX, PROVIDER_ID
from wherry.vendors.nutanix.api.vms import STATES

POWER_STATE = f"{PREFIX}instance-power-state"
_INSTANCE_STATE = f"{PREFIX}instance-state"


def is_provisioned(obj: Object) -> bool:
    return bool(dig(obj, "spec", "providerID") or dig(obj, "status", "addresses"))


def power_of(vm: Vm) -> str:
    return next((power for power, state in STATES.items() if state == vm.state), "UNDETERMINED")


def addresses_of(vm: Vm) -> list[Object]:
    names = [{"type": type_, "address": vm.name} for type_ in ("InternalDNS", "Hostname")]
    return [{"type": "InternalIP", "address": address} for address in vm.addresses] + names


def hooks(obj: Object, stage: str) -> list[str]:
    return [hook["name"] for hook in dig(obj, "spec", "lifecycleHooks", stage, default=[])]


def verdict(type_: str, problem: str | None = None, message: str = "") -> Object:
    """A Machine's own conditions have a reason and a severity only when they do not hold."""
    found = {"type": type_, "status": str(not problem), "reason": problem}
    return found | {"message": message or None, "severity": "Warning" if problem else None}


def _outcome(type_: str, problem: str = "") -> Object:
    return condition(type_, not problem, type_ + ("Failed" if problem else "Succeeded"), problem)


def _label(text: str) -> str:
    return re.sub(r"[^-\w.]+", "-", text, flags=re.ASCII)[:63].strip("-_.")


class StatusWriter:
    def __init__(self, kube: Kube, machine: Machine) -> None:
        self._kube, self._machine, self._obj = kube, machine, machine.obj

    async def event(self, reason: str, message: str, *, warning: bool = False) -> None:
        if owner := self._machine.owner:
            await record_event(
                self._kube, owner, "Warning" if warning else "Normal", reason, message
            )

    async def write(
        self, *conditions: Object, provider: Object | None = None, **fields: object
    ) -> None:
        """`provider` is merged into providerStatus, and its conditions one by one."""
        standing = []
        for type_, stage in (("Drainable", "preDrain"), ("Terminable", "preTerminate")):
            names = ", ".join(hooks(self._obj, stage))
            held = ("HookPresent", f"held by the {stage} hooks {names}") if names else ()
            standing.append(verdict(type_, *held))
        if named := openshift.authority(self._obj):
            paused = openshift.is_paused(self._obj)
            reason = f"AuthoritativeAPI{'Not' * paused}MachineAPI"
            standing.append(condition("Paused", paused, reason, f"{named} is authoritative"))
            if not dig(self._obj, "status", "authoritativeAPI"):
                fields["authoritativeAPI"] = named

        def derive(status: Object) -> None:
            inner = status.get("providerStatus") or {}
            merge_fields(inner, provider or {}, {})
            status.update(providerStatus=inner, lastUpdated=timestamp())

        merged = fields | {"conditions": [*standing, *conditions]}
        update = StatusUpdate(owner=self._machine.owner, fields=merged)
        await write_status(self._kube, update, derive=derive)

    async def provisioning(self) -> None:
        absent = verdict("InstanceExists", "InstanceNotCreated", "the VM is being created")
        provider = {"vmUUID": None, "createdFrom": openshift.fingerprint(self._machine.spec)}
        await self.write(absent, provider=provider, phase="Provisioning")

    async def created(self, vm_id: str) -> None:
        await self.write(provider={"vmUUID": vm_id, "conditions": [_outcome("MachineCreation")]})
        await self.event("Create", f"created VM {vm_id}")

    async def cannot_look(self, message: str) -> None:
        unknown = verdict("InstanceExists", "ErrorCheckingProvider", message)
        await self.write(unknown | {"status": "Unknown", "severity": None})

    async def _annotate(self, notes: Object, labels: Object, provider_id: str | None) -> None:
        def edit(obj: Object) -> None:
            obj["metadata"].setdefault("annotations", {}).update(notes)
            obj["metadata"].setdefault("labels", {}).update(labels)
            if provider_id:
                obj["spec"]["providerID"] = provider_id

        await edit_object(self._kube, self._machine, edit)

    async def identify(self, vm: Vm, region: str, zone: str) -> None:
        places = {"region": region, "zone": zone, "instance-type": "AHV"}
        labels = {PREFIX + name: _label(value) for name, value in places.items()}
        notes = {_INSTANCE_STATE: "COMPLETE", POWER_STATE: power_of(vm)}
        await self._annotate(notes, labels, PROVIDER_ID + vm.id)

    async def provisioned(self, outcome: MachineOutcome, vm: Vm, node: Object | None) -> None:
        running, now = vm.state == "running", openshift.fingerprint(self._machine.spec)
        original = dig(self._obj, "status", "providerStatus", "createdFrom", default=now)
        ignored = (
            "" if original == now else "providerSpec was edited; replace the Machine to apply it"
        )
        ready = "Machine instance is ready" if running else "Machine instance is not ready"
        provider = {
            "vmUUID": vm.id,
            "createdFrom": original,
            "observedVersion": outcome.version,
            "conditions": [
                _outcome("MachineUpdate"),
                condition("MachineInstanceReady", running, ready),
                condition("SpecApplied", not ignored, "Immutable" if ignored else "", ignored),
            ],
        }
        node = node or dig(self._obj, "status", "nodeRef")
        fields: Object = {
            "phase": "Running" if node else "Provisioned",
            "addresses": addresses_of(vm),
            "nodeRef": node,
        }
        await self.write(verdict("InstanceExists"), provider=provider, **fields)
        if any(dig(self._obj, "status", name) != value for name, value in fields.items()):
            await self.event("Update", f"the Machine is {fields['phase']}")
        if ignored:
            await self.event("SpecChangeIgnored", ignored, warning=True)

    async def frozen(self, outcome: MachineOutcome) -> None:
        await self.write(provider={"observedVersion": outcome.version})

    async def stalled(self, outcome: MachineOutcome) -> None:
        obj, fields, conditions = self._obj, Object(), []
        stages = ("MachineUpdate", "FailedUpdate"), ("MachineCreation", "FailedCreate")
        stage, event = stages[not is_provisioned(obj)]
        if is_deleting(obj):
            stage, event = "MachineDeletion", "FailedDelete"
        provider: Object = {"conditions": [_outcome(stage, outcome.message)]}
        if outcome.reason in NEEDS_EDIT:
            provider["observedVersion"] = outcome.version or openshift.version_of(obj)
        if outcome.reason == "InvalidSpec":
            event = "FailedValidate"
        elif outcome.reason in NEEDS_EDIT:
            await self._annotate({_INSTANCE_STATE: "Unknown"}, {}, None)
            fields = {"phase": "Failed", "errorMessage": outcome.message}
            if outcome.reason == "InstanceMissing":
                conditions.append(verdict("InstanceExists", outcome.reason, outcome.message))
            else:
                fields["errorReason"] = outcome.reason
        await self.write(*conditions, provider=provider, **fields)
        await self.event(event, outcome.message, warning=True)

    async def deleted(self) -> None:
        await self.write(provider={"conditions": [_outcome("MachineDeletion")]}, addresses=None)
        await self.event("Delete", "the VM is gone")

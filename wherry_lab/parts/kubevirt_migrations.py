"""KubeVirt's placement of instances, and its migration controller. It walks the phases only."""

from typing import Any

from wherry_lab.api import Key, Resource
from wherry_lab.base import Object, dig
from wherry_lab.crds import ForeignCrd
from wherry_lab.kinds import NODE, VMI
from wherry_lab.objects import conditions, timestamp
from wherry_lab.part import Controller, Host, Part, control
from wherry_lab.parts.virtink.kinds import POOL_LABEL

VMIM = Resource(
    "kubevirt.io/v1", "VirtualMachineInstanceMigration", "virtualmachineinstancemigrations"
)

_FINALIZER = "kubevirt.io/migrationJobFinalize"
_PHASES = ("", "Pending", "Scheduling", "Scheduled", "PreparingTarget", "TargetReady", "Running")
_ENDED = ("Succeeded", "Failed")


class KubeVirtMigrations(Part):
    name = "kubevirt_migrations"
    stories = ("migrate",)
    crds = (ForeignCrd(VMIM, short_names=("vmim",)),)

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._holds: dict[Key, str | None] = {}
        self._faults: dict[Key, list[str]] = {}
        self._controller = Controller(self.api, self._reconcile)

    def start(self) -> None:
        name = "migration-create-validator.kubevirt.io"
        self.host.admit(name, VMIM, ["CREATE"], self._objection)
        self._controller.watch(VMI).watch(
            VMIM, lambda request: [(request["metadata"]["namespace"], request["spec"]["vmiName"])]
        )

    @control
    def hold(self, namespace: str, phase: str | None, name: str) -> None:
        """Keep the instance's migrations in `phase`. None lets them go on."""
        self._holds[namespace, name] = phase
        self._controller.poke((namespace, name))

    @control
    def fail(self, namespace: str, name: str, *faults: str) -> None:
        """`send` spoils one transfer; with `abort`, an abort comes too late."""
        self._faults[namespace, name] = list(faults)

    def reset(self) -> None:
        held, self._holds, self._faults = self._holds, {}, {}
        for key in held:
            self._controller.poke(key)

    def _requests(self, namespace: str, name: str) -> list[Object]:
        return [one for one in self.api.list(VMIM, namespace) if one["spec"]["vmiName"] == name]

    def _objection(self, new: Any, _: Any) -> str | None:
        key = (new["metadata"]["namespace"], dig(new, "spec", "vmiName"))
        if not key[1] or not (instance := self.api.get(VMI, *key)):
            return f'the VMI "{key[0]}/{key[1]}" does not exist'
        migratable = conditions(instance).get("LiveMigratable", {})
        if migratable.get("status") == "False":
            return f"Cannot migrate VMI, Reason: {migratable['reason']}"
        if any(dig(one, "status", "phase") not in _ENDED for one in self._requests(*key)):
            return "in-flight migration detected"
        return None

    def _nodes(self, instance: Object, narrowed: Object) -> list[str]:
        # Instances with no selector keep to the lab's own nodes, and off those of tests.
        selector = narrowed | (instance["spec"].get("nodeSelector") or {POOL_LABEL: "virt"})
        labels = ",".join(f"{name}={value}" for name, value in selector.items())
        return [
            node["metadata"]["name"]
            for node in self.api.list(NODE, labelSelector=labels)
            if not node["spec"].get("unschedulable")
            and node["metadata"]["name"] != instance["status"].get("nodeName")
        ]

    def _reconcile(self, namespace: str, name: str) -> None:
        key = (namespace, name)
        instance = self.api.get(VMI, *key)
        running = dig(instance, "status", "phase") == "Running"
        if running and "nodeName" not in instance["status"]:
            for node in self._nodes(instance, {})[:1]:
                self._show(VMI, instance, nodeName=node, conditions=[_migratable(instance)])
            return
        for request in self._requests(*key):
            meta, ended = request["metadata"], dig(request, "status", "phase") in _ENDED
            wanted = None if ended or not running else [_FINALIZER]
            if meta.get("finalizers") != wanted and not (wanted and "deletionTimestamp" in meta):
                self.api.patch(VMIM, namespace, meta["name"], {"metadata": {"finalizers": wanted}})
            elif not running:
                self.api.delete(VMIM, namespace, meta["name"])
            elif not ended:
                self._advance(key, request, instance)

    def _advance(self, key: Key, request: Object, instance: Object) -> None:
        phase, faults = dig(request, "status", "phase", default=""), self._faults.get(key, [])
        state = dig(instance, "status", "migrationState", default={})
        handed_off = state.get("migrationUid") == request["metadata"]["uid"]
        aborted = "deletionTimestamp" in request["metadata"]
        if handed_off and state.get("completed"):
            outcome = "Failed" if state.get("failed") else "Succeeded"
            self._show(VMIM, request, phase=outcome, migrationState=state)
        elif aborted and not handed_off:
            self._show(VMIM, request, phase="Failed")
        elif aborted and "abort" not in faults:
            self._end(instance, abortRequested=True, abortStatus="Succeeded", failed=True)
        elif phase == self._holds.get(key):
            pass
        elif phase == "Running" and "send" in faults:
            faults.remove("send")
            self._end(instance, failed=True, failureReason="virError: the stream was closed")
        elif phase == "Running":
            self._end(instance, node=state["targetNode"])
        elif phase == "Scheduled" and not handed_off:
            self._hand_off(request, instance)
        elif phase != "Scheduling" or self._targets(request, instance):
            self._show(VMIM, request, phase=_PHASES[_PHASES.index(phase) + 1])

    def _targets(self, request: Object, instance: Object) -> list[str]:
        return self._nodes(instance, request["spec"].get("addedNodeSelector", {}))

    def _hand_off(self, request: Object, instance: Object) -> None:
        stale = dict.fromkeys(dig(instance, "status", "migrationState", default={}))
        for target in self._targets(request, instance)[:1]:
            state = {
                "migrationUid": request["metadata"]["uid"],
                "sourceNode": instance["status"]["nodeName"],
                "targetNode": target,
                "startTimestamp": timestamp(),
            }
            self._show(VMI, instance, migrationState=stale | state)

    def _end(self, instance: Object, node: str | None = None, **outcome: object) -> None:
        # `completed` is set on a failure too.
        state = {"completed": True, "endTimestamp": timestamp(), **outcome}
        self._show(
            VMI, instance, migrationState=state, nodeName=node or instance["status"]["nodeName"]
        )

    def _show(self, resource: Resource, obj: Object, **status: object) -> None:
        meta = obj["metadata"]
        self.api.patch(resource, meta["namespace"], meta["name"], {"status": status}, "status")


def _migratable(instance: Object) -> Object:
    if dig(instance, "spec", "domain", "devices", "hostDevices"):
        why = {"reason": "HostDeviceNotLiveMigratable", "message": "VMI uses a PCI host device"}
        return {"type": "LiveMigratable", "status": "False"} | why
    return {"type": "LiveMigratable", "status": "True"}

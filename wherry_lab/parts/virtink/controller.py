"""virt-controller's VM reconciler and its admission of migrations."""

import copy
import secrets
from typing import Any

from wherry_lab.api import Api
from wherry_lab.base import Object, dig
from wherry_lab.kinds import POD
from wherry_lab.objects import conditions, owned_by, timestamp, warn
from wherry_lab.parts.virtink.kinds import FIRST_NODE, VIRTINK_VM

VM_LABEL = "virtink.io/vm.name"
ENDED = ("Succeeded", "Failed")
_FINALIZER = "virtink.io/vm-protection"


class Look:
    """One look at a VM. It edits `status`, which is then written whole, as Virtink does."""

    def __init__(self, api: Api, vm: Object, pods: list[Object], held: str | None) -> None:
        self.api, self.vm, self.held = api, vm, held
        self.namespace, self.name = vm["metadata"]["namespace"], vm["metadata"]["name"]
        self.pods = {pod["metadata"]["name"]: pod for pod in pods}
        self.status: Object = copy.deepcopy(vm.get("status") or {})

    @property
    def changed(self) -> bool:
        return self.status != (self.vm.get("status") or {})

    @property
    def lock(self) -> Object:
        lock: Object = self.status.get("migration", {})
        return lock

    def pod_phase(self, name: str | None) -> str | None:
        phase: str | None = dig(self.pods.get(name), "status", "phase")
        return phase

    def reconcile(self) -> None:
        meta, phase = self.vm["metadata"], self.status.get("phase")
        if "deletionTimestamp" in meta:
            self._delete_pods()
            if not self.pods:
                self._set_finalizers(None)
        elif _FINALIZER not in meta.get("finalizers", []):
            self._set_finalizers([_FINALIZER])
        elif phase is None or phase in ENDED:
            self._rest(phase)
        elif phase == "Pending":
            self.status |= {"phase": "Scheduling", "vmPodName": self._pod_name()}
        elif phase == "Scheduling":
            self._schedule()
        elif phase == "Running":
            self._run()

    def collect_pods(self) -> None:
        self._delete_pods(self.status.get("vmPodName"), self.lock.get("targetVMPodName"))

    def warn(self, reason: str, message: str) -> None:
        warn(self.api, self.vm, reason, message)

    def _rest(self, phase: str | None) -> None:
        self._delete_pods()
        if self.pods:
            return
        policy = self.vm["spec"].get("runPolicy", "Once")
        runs_after = {
            "Always": (None, *ENDED),
            "RerunOnFailure": (None, "Failed"),
            "Once": (None,),
        }
        powered_on = policy != "Halted" and self.status.get("powerAction") == "PowerOn"
        phase = "Pending" if powered_on or phase in runs_after.get(policy, ()) else phase
        self.status = {"phase": phase} if phase else {}

    def _schedule(self) -> None:
        if (pod := self.pods.get(name := self.status["vmPodName"])) is None:
            self._create_pod(name, receiving=False)
        elif self.pod_phase(name) == "Running":
            place = {"nodeName": pod["spec"]["nodeName"], "vmPodUID": pod["metadata"]["uid"]}
            self.status |= place | {"phase": "Scheduled"}

    def _run(self) -> None:
        source = self.pod_phase(self.status["vmPodName"])
        if source in (None, "Failed", "Unknown") or (source == "Succeeded" and not self.lock):
            self.status["phase"] = source or "Failed"
        elif "conditions" not in self.status:
            ready = _condition("Ready", "True", "Ready", "")
            self.status["conditions"] = [ready, _migratable(self.vm["spec"])]
        elif self.lock:
            self._prepare_target(self.lock)

    def _prepare_target(self, lock: Object) -> None:
        phase, name = lock.get("phase", "Pending"), lock.get("targetVMPodName", "")
        if phase == "Pending" and self.held != phase:
            lock |= {"phase": "Scheduling", "targetVMPodName": self._pod_name()}
        elif phase == "Scheduling" and name not in self.pods:
            self._create_pod(name, receiving=True)
        elif phase == "Scheduling":
            lock["targetVMPodUID"] = self.pods[name]["metadata"]["uid"]
            if node := self.pods[name]["spec"].get("nodeName"):
                lock["targetNodeName"] = node
            if self.pod_phase(name) in (*ENDED, "Unknown"):
                lock["phase"] = "Failed"
            elif self.pod_phase(name) == "Running" and self.held != phase:
                lock["phase"] = "Scheduled"

    def _pod_name(self) -> str:
        return f"vm-{self.name}-{secrets.token_hex(3)[:5]}"

    def _create_pod(self, name: str, *, receiving: bool) -> None:
        vm, mine = self.vm, {VM_LABEL: self.name}
        container: Object = {"name": "cloud-hypervisor", "image": "virt-prerunner"}
        spec = {"restartPolicy": "Never", "containers": [container]} | {
            field: vm["spec"].get(field) for field in ("nodeSelector", "tolerations")
        }
        if receiving:
            container["env"] = [{"name": "RECEIVE_MIGRATION", "value": "true"}]
            apart = {
                "topologyKey": "kubernetes.io/hostname",
                "labelSelector": {"matchLabels": mine},
            }
            required = {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}
            spec["affinity"] = {"podAntiAffinity": required}
        else:
            spec["nodeName"] = dig(vm, "metadata", "annotations", FIRST_NODE)
        meta = {"namespace": self.namespace, "name": name, "labels": mine}
        self.api.create(POD, {"metadata": meta | {"ownerReferences": owned_by(vm)}, "spec": spec})

    def _delete_pods(self, *kept: str | None) -> None:
        for name, pod in self.pods.items():
            if name not in kept and "deletionTimestamp" not in pod["metadata"]:
                self.api.delete(POD, self.namespace, name)

    def _set_finalizers(self, names: list[str] | None) -> None:
        self.api.patch(VIRTINK_VM, self.namespace, self.name, {"metadata": {"finalizers": names}})


def _condition(type_: str, status: str, reason: str, message: str) -> Object:
    stated = {"type": type_, "status": status, "reason": reason, "message": message}
    return stated | {"lastTransitionTime": timestamp()}


def _migratable(spec: Object) -> Object:
    instance = spec["instance"]
    on_pod_network = {one["name"] for one in spec.get("networks", []) if "pod" in one}

    def is_tied(interface: Object) -> bool:
        # An interface that names no binding is bridged.
        bridged = not interface.keys() & {"masquerade", "sriov", "vhostUser", "vdpa"}
        direct = bool(interface.keys() & {"sriov", "vhostUser"})
        return direct or (bridged and interface["name"] in on_pod_network)

    images = any(
        one.keys() & {"containerRootfs", "containerDisk"} for one in spec.get("volumes", [])
    )
    obstacles = (
        ("CPU", "its CPUs are dedicated", dig(instance, "cpu", "dedicatedCPUPlacement")),
        (
            "Interface",
            "an interface is tied to its node",
            any(map(is_tied, instance.get("interfaces", []))),
        ),
        ("Volume", "a volume comes from a container image", images),
        ("FileSystem", "it has a shared file system", instance.get("fileSystems")),
    )
    for what, why, applies in obstacles:
        if applies:
            return _condition("Migratable", "False", f"{what}NotMigratable", why)
    return _condition("Migratable", "True", "Migratable", "")


def objection(api: Api, new: Any, old: Any) -> str | None:
    """The VM is checked on every update too, which is what traps a finalizer on a migration."""
    if old and old["spec"] != new["spec"]:
        return "spec: Forbidden: VMM spec may not be updated"
    if not (name := dig(new, "spec", "vmName")):
        return "spec.vmName: Required value"
    if not (vm := api.get(VIRTINK_VM, new["metadata"]["namespace"], name)):
        return f'spec.vmName: Not found: "{name}"'
    if (migratable := conditions(vm).get("Migratable")) is None:
        return "spec.vmName: Forbidden: VM migratable condition status is unknown"
    if migratable["status"] != "True":
        return f"spec.vmName: Forbidden: {migratable['message']}"
    return None

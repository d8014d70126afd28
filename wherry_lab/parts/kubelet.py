"""The kubelet of every node: pods that the real scheduler places start, and deleted ones go."""

from collections.abc import Callable

from wherry_lab.api import Resource, key_of
from wherry_lab.base import CONVERSION_IMAGE, LAB_IMAGE, LabError, Object, dig
from wherry_lab.kinds import NODE, POD
from wherry_lab.objects import timestamp, warn
from wherry_lab.part import Controller, Host, Part, control

_EVICTION = Resource("v1", "Eviction", "pods/eviction")
_WAITING = {
    "slow": {"reason": "ContainerCreating"},
    "attach": {"reason": "ContainerCreating"},
    "pull": {"reason": "ImagePullBackOff", "message": 'Back-off pulling image "{image}"'},
    "crash": {"reason": "CrashLoopBackOff", "message": "back-off restarting container {name}"},
}


class Kubelet(Part):
    name = "kubelet"
    stories = ("import", "warm", "guest", "plan", "machines", "migrate", "vino")

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._controller = Controller(self.api, self._reconcile)
        self._faults: dict[str, str] = {}
        self._kept: set[tuple[str, str]] = set()
        self._broken: set[str] = set()
        """The UIDs of the pods that a fault keeps from being ready."""
        self.is_starting: Callable[[Object], bool] = lambda pod: False
        """Lets the stand-in for a container's program keep a pending pod from becoming ready."""

    def start(self) -> None:
        self._controller.watch(POD)
        self.host.admit("evictions.lab.wherry.dev", _EVICTION, ["CREATE"], self._objection)

    def _objection(self, eviction: Object, _: None) -> str | None:
        return "its VM must be migrated first" if key_of(eviction) in self._kept else None

    @control
    def refuse_eviction(self, namespace: str, name: str) -> None:
        """As KubeVirt's webhook does for the pod of a VM."""
        self._kept.add((namespace, name))

    @control
    def add_node(self, name: str, labels: dict[str, str] | None = None, **status: object) -> None:
        """Register a ready node. `status` adds to its status, such as addresses or nodeInfo."""
        labels = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", **(labels or {})}
        self.api.apply(NODE, {"metadata": {"name": name, "labels": labels}})
        room = {"cpu": "64", "memory": "256Gi", "pods": "250"}
        ready = {"type": "Ready", "status": "True", "lastTransitionTime": timestamp()}
        status = {"capacity": room, "allocatable": room, "conditions": [ready], **status}
        self.api.patch(NODE, None, name, {"status": status}, "status")
        # Admission taints a new node as not ready, and no node controller runs to lift that.
        self.api.patch(NODE, None, name, {"spec": {"taints": None}})

    @control
    def misbehave(self, node: str, fault: str | None) -> None:
        """Until None: new pods are `slow`, fail to `attach` or `pull`, or all `crash`."""
        if fault is None:
            self._faults.pop(node, None)
        elif fault in _WAITING:
            self._faults[node] = fault
        else:
            raise LabError(f"{fault!r} is not one of {', '.join(_WAITING)}")
        self.sync(node)

    @control
    def end_pod(self, namespace: str, name: str, exit_code: int) -> None:
        """As if its program had ended."""
        pod = self.api.get(POD, namespace, name)
        self.api.patch(POD, namespace, name, {"status": ended_status(pod, exit_code)}, "status")

    def sync(self, node: str) -> None:
        for pod in self.api.list(POD, fieldSelector=f"spec.nodeName={node}"):
            self._controller.poke(key_of(pod))

    def reset(self) -> None:
        for node in list(self._faults):
            self.misbehave(node, None)

    def _reconcile(self, namespace: str, name: str) -> None:
        pod = self.api.get(POD, namespace, name)
        if not dig(pod, "spec", "nodeName") or is_run(pod):
            return
        uid, phase = pod["metadata"]["uid"], dig(pod, "status", "phase")
        if "deletionTimestamp" in pod["metadata"]:
            self.api.delete(POD, namespace, name, gracePeriodSeconds=0, preconditions={"uid": uid})
            return
        fault = self._faults.get(pod["spec"]["nodeName"])
        if phase == "Pending" and not fault and self.is_starting(pod):
            fault = "slow"
        if phase == "Running" and fault != "crash":
            fault = None
        if phase == "Pending" or (phase == "Running" and (fault or uid in self._broken)):
            status = pod_status(pod, fault)
            if container_waits(status) != container_waits(pod["status"]):
                self.api.patch(POD, namespace, name, {"status": status}, "status")
                if fault == "attach":
                    warn(self.api, pod, "FailedAttachVolume", "Multi-Attach error for volume")
            (self._broken.add if fault else self._broken.discard)(uid)


def is_run(pod: Object) -> bool:
    """Whether the part `containers` runs its program. Other pods are only reported to run."""
    return pod["spec"]["containers"][0]["image"] in (LAB_IMAGE, CONVERSION_IMAGE)


def container_waits(status: Object) -> list[Object | None]:
    return [one["state"].get("waiting") for one in status.get("containerStatuses", [])]


def pod_status(pod: Object, fault: str | None) -> Object:
    def container_status(container: Object) -> Object:
        state: Object = {"running": {"startedAt": timestamp()}}
        if fault:
            state = {"waiting": {k: v.format(**container) for k, v in _WAITING[fault].items()}}
        return {
            "name": container["name"],
            "image": container["image"],
            "imageID": "",
            "ready": not fault,
            "restartCount": int(fault == "crash"),
            "state": state,
            "lastState": {"terminated": {"exitCode": 1}} if fault == "crash" else {},
        }

    return {
        "phase": "Pending" if fault in ("slow", "attach", "pull") else "Running",
        "conditions": [
            {"type": "Ready", "status": str(not fault), "lastTransitionTime": timestamp()}
        ],
        "containerStatuses": [container_status(one) for one in pod["spec"]["containers"]],
    }


def ended_status(pod: Object, exit_code: int, message: str = "") -> Object:
    status = pod_status(pod, None)
    ended = {"exitCode": exit_code, "reason": "Error" if exit_code else "Completed"}
    for container in status["containerStatuses"]:
        container |= {"ready": False, "state": {"terminated": ended | {"message": message}}}
    status["conditions"][0]["status"] = "False"
    return status | {"phase": "Failed" if exit_code else "Succeeded"}

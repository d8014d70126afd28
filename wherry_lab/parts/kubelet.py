"""The kubelet of every node: pods that the real scheduler places start, and deleted ones go."""

from datetime import UTC, datetime

from wherry_lab.base import Object, dig
from wherry_lab.kinds import NODE, POD
from wherry_lab.part import Controller, Host, Part, control


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Kubelet(Part):
    name = "kubelet"
    stories = ("machines", "migrate", "vino")

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._controller = Controller(self.api, self._reconcile)

    def start(self) -> None:
        self._controller.watch(POD)

    @control
    def add_node(self, name: str, labels: dict[str, str] | None = None, **status: object) -> None:
        """Register a ready node. `status` adds to its status, such as addresses or nodeInfo."""
        labels = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", **(labels or {})}
        self.api.apply(NODE, {"metadata": {"name": name, "labels": labels}})
        room = {"cpu": "64", "memory": "256Gi", "pods": "250"}
        ready = {"type": "Ready", "status": "True", "lastTransitionTime": now()}
        status = {"capacity": room, "allocatable": room, "conditions": [ready], **status}
        self.api.patch(NODE, None, name, {"status": status}, "status")
        # Admission taints a new node as not ready, and no node controller runs to lift that.
        self.api.patch(NODE, None, name, {"spec": {"taints": None}})

    def _reconcile(self, namespace: str, name: str) -> None:
        pod = self.api.get(POD, namespace, name)
        if not dig(pod, "spec", "nodeName"):
            return
        if "deletionTimestamp" in pod["metadata"]:
            same = {"uid": pod["metadata"]["uid"]}
            self.api.delete(POD, namespace, name, gracePeriodSeconds=0, preconditions=same)
        elif dig(pod, "status", "phase") == "Pending":
            self.api.patch(POD, namespace, name, {"status": _running(pod)}, "status")


def _running(pod: Object) -> Object:
    return {
        "phase": "Running",
        "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": now()}],
        "containerStatuses": [
            {
                "name": container["name"],
                "image": container["image"],
                "imageID": "",
                "ready": True,
                "restartCount": 0,
                "state": {"running": {"startedAt": now()}},
            }
            for container in pod["spec"]["containers"]
        ],
    }

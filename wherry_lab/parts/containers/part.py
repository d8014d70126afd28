"""The container runtime of a node that runs VMs. It has one image, which is this source tree."""

import threading
import time
from collections.abc import Callable

from wherry_lab.api import Key, key_of
from wherry_lab.base import LabError, Object, dig
from wherry_lab.kinds import POD, PVC, SECRET
from wherry_lab.objects import conditions, timestamp
from wherry_lab.part import Controller, Host, Part, background, control
from wherry_lab.parts.containers.container import Container
from wherry_lab.parts.kubelet import Kubelet, container_waits, is_run, pod_status
from wherry_lab.parts.storage import Storage, quantity

NODE = "kubevirt-1"
FAULTS = {
    "no-access": "opening a volume fails with EACCES",
    "no-direct-io": "opening a volume with O_DIRECT fails",
    "no-punch": "no hole can be punched",
    "false-punch": "punching a hole succeeds, and changes nothing",
    "corrupts": "one bit of each write is flipped",
    "full": "each write fails with ENOSPC",
    "never-flushes": "each flush waits",
    "never-starts": "a new pod cannot pull its image",
    "never-detaches": "a deleted pod stops, but stays with its volumes",
}
# What ext4 keeps for itself.
_FILESYSTEM_SHARE = 0.05
_RETRY_SECONDS = 0.3


class Containers(Part):
    name = "containers"
    stories = ("import", "warm", "plan")

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._containers: dict[Key, Container] = {}
        self._faults: dict[str | None, set[str]] = {}
        self._lock = threading.Lock()
        self._controller = Controller(self.api, self._reconcile)

    def start(self) -> None:
        self.host.part(Kubelet).add_node(NODE, {"kubevirt.io/schedulable": "true"})
        self.host.part(Storage).holders.append(self._holder)
        self._controller.watch(POD, lambda pod: [key_of(pod)] * is_run(pod))

    @control
    def misbehave(self, namespace: str, *faults: str) -> None:
        """Set the faults of the namespace's pods and volumes. FAULTS explains each."""
        if unknown := set(faults) - FAULTS.keys():
            raise LabError(f"{min(unknown)!r} is not one of {', '.join(FAULTS)}")
        with self._lock:
            self._faults[namespace] = set(faults)
            for container in self._in(namespace).values():
                container.set_faults(set(faults))
        for pod in filter(is_run, self.api.list(POD, namespace)):
            self._controller.poke(key_of(pod))

    @control
    def kill(self, namespace: str, evict: bool = False) -> None:
        """SIGKILL the namespace's containers. They are restarted, unless their pods are evicted."""
        for key, container in self._in(namespace).items():
            if evict:
                failed = {"status": {"phase": "Failed", "reason": "Evicted"}}
                self.api.patch(POD, *key, failed, "status")
            if container.process:
                container.process.kill()

    @control
    def unflushed(self, namespace: str) -> int:
        """How many writes would be lost if the namespace's containers died now."""
        return sum(len(container.unflushed()) for container in self._in(namespace).values())

    @control
    def pids(self, namespace: str) -> list[int]:
        return [one.process.pid for one in self._in(namespace).values() if one.process]

    def reset(self) -> None:
        for namespace in [name for name, faults in self._faults.items() if name and faults]:
            self.misbehave(namespace)

    def _in(self, namespace: str) -> dict[Key, Container]:
        return {key: one for key, one in self._containers.copy().items() if key[0] == namespace}

    def _holder(self, namespace: str, claim: str) -> str | None:
        return next(
            (key[1] for key, one in self._in(namespace).items() if claim in one.claims), None
        )

    def _reconcile(self, namespace: str, name: str) -> None:
        key, faults = (namespace, name), self._faults.get(namespace, set())
        pod, container = self.api.get(POD, *key), self._containers.get(key)
        is_deleted = pod and "deletionTimestamp" in pod["metadata"]
        has_failed = dig(pod, "status", "phase") == "Failed"
        if container and (is_deleted or has_failed or dig(pod, "metadata", "uid") != container.uid):
            container.stop(gracefully=True)
            if is_deleted and "never-detaches" in faults:
                return
            with self._lock:
                self._containers.pop(key).remove()
            container = None
        if is_deleted:
            only_this = {"uid": pod["metadata"]["uid"]}
            self.api.delete(POD, *key, gracePeriodSeconds=0, preconditions=only_this)
        elif dig(pod, "spec", "nodeName") and not has_failed and not (container and container.runs):
            self._start(pod, container)

    def _start(self, pod: Object, container: Container | None) -> None:
        key = key_of(pod)
        if not container and "never-starts" in self._faults.get(key[0], ()):
            return self._show(pod, pod_status(pod, "pull"))
        container = container or Container(self.directory / pod["metadata"]["uid"], pod)
        container.stop(gracefully=False)
        if not self._mount(pod, container):
            threading.Timer(_RETRY_SECONDS, self._controller.poke, [key]).start()
            return self._show(pod, pod_status(pod, "slow"))
        with self._lock:
            container.set_faults(self._faults.get(key[0], set()))
            self._containers[key] = container
        background(self._await_exit, key, container.start().wait)
        status = pod_status(pod, None)
        status["containerStatuses"][0]["restartCount"] = container.restarts
        status["conditions"] += _milestones(pod)
        return self._show(pod, status | {"podIP": container.ip, "podIPs": [{"ip": container.ip}]})

    def _mount(self, pod: Object, container: Container) -> bool:
        namespace = pod["metadata"]["namespace"]
        for volume in pod["spec"]["volumes"]:
            if name := dig(volume, "secret", "secretName"):
                if not (secret := self.api.get(SECRET, namespace, name)):
                    return False
                container.mount_secret(volume["name"], secret)
            elif name := dig(volume, "persistentVolumeClaim", "claimName"):
                if not (file := self.host.part(Storage).volume(namespace, name)):
                    return False
                spec = self.api.get(PVC, namespace, name)["spec"]
                room = int(
                    quantity(spec["resources"]["requests"]["storage"]) * (1 - _FILESYSTEM_SHARE)
                )
                is_block = spec["volumeMode"] == "Block"
                container.mount_claim(volume["name"], file, None if is_block else room)
        return True

    def _await_exit(self, key: Key, wait: Callable[[], object]) -> None:
        wait()
        time.sleep(_RETRY_SECONDS)
        self._controller.poke(key)

    def _show(self, pod: Object, status: Object) -> None:
        if container_waits(status) != container_waits(pod["status"]) or "podIP" in status:
            patch = {"metadata": {"uid": pod["metadata"]["uid"]}, "status": status}
            self.api.patch(POD, *key_of(pod), patch, "status")


def _milestones(pod: Object) -> list[Object]:
    """The second is reached once the volumes are attached. A restart moves neither."""
    times = {
        "PodScheduled": pod["metadata"]["creationTimestamp"],
        "PodReadyToStartContainers": timestamp(),
    }
    return [
        conditions(pod).get(name, {"type": name, "status": "True", "lastTransitionTime": time})
        for name, time in times.items()
    ]

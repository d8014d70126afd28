"""The container runtime of a node that runs VMs. It runs wherry's two images."""

import threading
import time
from collections.abc import Callable
from pathlib import Path

from wherry_lab.api import Key, key_of
from wherry_lab.base import LOOPBACK, LabError, Object, dig
from wherry_lab.kinds import POD, PVC, SECRET
from wherry_lab.objects import conditions, timestamp
from wherry_lab.part import Controller, Host, Part, background, control
from wherry_lab.parts.containers.container import Container
from wherry_lab.parts.kubelet import Kubelet, container_waits, ended_status, is_run, pod_status
from wherry_lab.parts.storage import Storage, quantity
from wherry_lab.processes import kill_descendants
from wherry_lab.web import Reply, Request, Server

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
    stories = ("import", "warm", "guest", "plan")

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._containers: dict[Key, Container] = {}
        self._faults: dict[str | None, set[str]] = {}
        self._converters: dict[str | None, Object] = {}
        self._images: dict[str, Path] = {}
        self._lock = threading.Lock()
        self._controller = Controller(self.api, self._reconcile)
        self._logs = Server(self._serve_log, host.identity)

    def start(self) -> None:
        self.host.part(Kubelet).add_node(
            NODE,
            {"kubevirt.io/schedulable": "true"},
            addresses=[{"type": "InternalIP", "address": LOOPBACK}],
            daemonEndpoints={"kubeletEndpoint": {"Port": self._logs.server_port}},
        )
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
                container.set_faults(set(faults), self._converters.get(namespace))
        for pod in filter(is_run, self.api.list(POD, namespace)):
            self._controller.poke(key_of(pod))

    @control
    def stand_in_for_conversion(self, namespace: str, **behaviour: object) -> None:
        """Run inside/converter.py there. It `holds` halfway, ends in a `refusal`, or adds to its
        `report`."""
        self._converters[namespace] = behaviour
        self.misbehave(namespace, *self._faults.get(namespace, ()))

    @control
    def fill_image(self, image: str, folder: str) -> None:
        """What a pod finds in a volume of that image. Any other is empty."""
        self._images[image] = Path(folder)

    @control
    def kill(self, namespace: str, evict: bool = False) -> None:
        """SIGKILL the namespace's containers. They are restarted, unless their pods are evicted."""
        for key, container in self._in(namespace).items():
            if evict:
                failed = {"status": {"phase": "Failed", "reason": "Evicted"}}
                self.api.patch(POD, *key, failed, "status")
            if container.process:
                kill_descendants(container.process.pid)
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

    def _serve_log(self, request: Request) -> Reply:
        """The API server asks for /containerLogs/NAMESPACE/POD/CONTAINER."""
        namespace, name = request.path.split("/")[2:4]
        if not (container := self._containers.get((namespace, name))):
            return Reply(400, f'the container in pod "{name}" is not available'.encode())
        lines = container.log.read_bytes().splitlines(keepends=True)
        return Reply(body=b"".join(lines[-int(request.query.get("tailLines", 0)) :]))

    def _holder(self, namespace: str, claim: str) -> str | None:
        return next(
            (key[1] for key, one in self._in(namespace).items() if claim in one.claims), None
        )

    def _reconcile(self, namespace: str, name: str) -> None:
        key, faults = (namespace, name), self._faults.get(namespace, set())
        pod, container = self.api.get(POD, *key), self._containers.get(key)
        is_deleted = pod and "deletionTimestamp" in pod["metadata"]
        # One that has ended by itself keeps its log.
        has_failed = dig(pod, "status", "reason") == "Evicted"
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
            (self._show_end if container and container.converts else self._start)(pod, container)

    def _show_end(self, pod: Object, container: Container | None) -> None:
        assert container and container.process
        if pod["status"]["phase"] == "Running":
            code = container.process.returncode
            last_words = container.log.read_text(errors="replace")[-2048:] if code else ""
            status = ended_status(pod, 128 - code if code < 0 else code, last_words)
            patch = {"metadata": {"uid": pod["metadata"]["uid"]}, "status": status}
            self.api.patch(POD, *key_of(pod), patch, "status")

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
            container.set_faults(self._faults.get(key[0], set()), self._converters.get(key[0]))
            self._containers[key] = container
        background(self._await_exit, key, container.start().wait)
        if container.converts and container.claims:
            self.host.timeline.record(f"conversions/{key[0]}/{key[1]}", "started")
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
            elif "emptyDir" in volume or "image" in volume:
                folder = self._images.get(dig(volume, "image", "reference"))
                container.mount_folder(
                    volume["name"], folder or container.directory / volume["name"]
                )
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

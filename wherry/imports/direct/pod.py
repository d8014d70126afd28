"""The transfer pod: the one writer of an import's claims, until the new VM starts."""

from dataclasses import dataclass

from wherry.imports.destination import create_unless_there
from wherry.imports.direct import holder
from wherry.kube.client import Kube
from wherry.kube.secrets import encode
from wherry.resources.external import POD, SECRET
from wherry.resources.objects import OWNER_LABEL, Object, dig, is_deleting, labels
from wherry.transfer.keys import Keys
from wherry.transfer.protocol import PORT
from wherry.util.names import digest, suffixed
from wherry.util.units import MIB, round_up
from wherry.util.waiting import Waiting

_TLS = "/etc/wherry/tls"
# Python itself, and the buffers of three requests for each disk.
_MEMORY_MIB, _MEMORY_MIB_FOR_A_DISK = 128, 32


@dataclass(frozen=True)
class TransferPod(holder.Holder):
    """It has a fixed name and is never deleted by force, so there are never two.

    ReadWriteMany would not keep them apart, and Longhorn takes a second one for a live migration.
    """

    @property
    def name(self) -> str:
        return suffixed(self.resolved.target, f"transfer-{digest(self.key, length=6)}")

    async def create(self, keys: Keys) -> Object:
        secret = {"metadata": self._metadata(), "immutable": True, "data": encode(keys.pod_files())}
        await create_unless_there(self.kube, SECRET, secret)
        return await create_unless_there(self.kube, POD, self.manifest())

    async def address(self, pod: Object) -> str | Waiting:
        """Deletes a pod that will never serve, so that the caller can make another."""
        has_ended = dig(pod, "status", "phase") in ("Failed", "Succeeded")
        if is_deleting(pod) or has_ended or _arguments(pod) != _arguments(self.manifest()):
            return await self.remove() or Waiting(f"the next pod {self.name}")
        is_running = holder.container_state(pod, "transfer").keys() == {"running"}
        if is_running and (ip := dig(pod, "status", "podIP")):
            return str(ip)
        return await holder.waiting_for_start(self.kube, pod, "transfer")

    async def remove(self) -> Waiting | None:
        """Take the next step in deleting the pod and its Secret."""
        pod = await self.find()
        await remove_transfer_pod(self.kube, self.resolved.namespace, self.name, self.key)
        return holder.waiting_for_end(pod) if pod else None

    def manifest(self) -> Object:
        options = self.settings.transfer_pod
        memory = f"{_MEMORY_MIB + _MEMORY_MIB_FOR_A_DISK * len(self.resolved.disks)}Mi"
        container: Object = {
            "name": "transfer",
            "image": self.settings.transfer_image,
            "command": ["python", "-m", "wherry.transfer"],
            "args": ["--bind=$(POD_IP)", f"--tls={_TLS}"],
            "env": [{"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}],
            "ports": [{"name": "transfer", "containerPort": PORT}],
            "resources": options.resources
            or {
                "requests": {"cpu": "250m", "memory": memory},
                "limits": {"cpu": "2", "memory": memory},
            },
        }
        pod = holder.PodBuilder(self.settings, container)
        pod.mount("tls", _TLS, {"secret": {"secretName": self.name}})
        for index, disk in enumerate(self.resolved.disks):
            mode, path = dig(disk.claim, "volumeMode"), pod.attach(f"disk-{index}", disk)
            # KubeVirt wants whole MiB.
            pod.container["args"].append(f"{mode}:{round_up(disk.capacity, MIB)}:{path}")
        return {"metadata": self._metadata(), "spec": pod.spec()}

    def _metadata(self) -> Object:
        own = holder.pod_labels(self.settings, self.key)
        return {"namespace": self.resolved.namespace, "name": self.name, "labels": own}


async def remove_transfer_pod(kube: Kube, namespace: str, name: str, key: str) -> None:
    """Does not wait. This is safe at any moment: a copy that needs a pod makes another."""
    # The Secret first, since it is found by the pod.
    for kind in (SECRET, POD):
        found = await kube.get(kind, namespace, name)
        if found and labels(found).get(OWNER_LABEL) == key and not is_deleting(found):
            await kube.delete(kind, found)


def _arguments(pod: Object) -> list[str]:
    (container,) = (one for one in pod["spec"]["containers"] if one["name"] == "transfer")
    return list(container["args"])

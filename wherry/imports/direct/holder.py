"""What the pods that hold an import's claims have in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from wherry.contracts.imports import ResolvedDisk, ResolvedImport
from wherry.imports.manifest import marks
from wherry.kube.client import Kube
from wherry.kube.events import latest_event
from wherry.kube.specs import merge
from wherry.kube.wakeups import WatchTarget
from wherry.resources.conditions import find_condition
from wherry.resources.external import POD
from wherry.resources.objects import OWNER_LABEL, Object, dig, labels
from wherry.settings import Settings
from wherry.util.waiting import Waiting

TRANSFER_POD_LABEL = "wherry.dev/transfer-pod"
"""A conversion pod has it too. Its value is the namespace of the installation that made the pod."""

# KubeVirt's QEMU runs as this user, and must be able to open disk.img.
_QEMU = 107
_USUAL_START = timedelta(seconds=2)


@dataclass(frozen=True)
class Holder(ABC):
    kube: Kube
    settings: Settings
    resolved: ResolvedImport
    key: str

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    def changes(self) -> WatchTarget:
        return WatchTarget(POD, self.resolved.namespace, self.name, TRANSFER_POD_LABEL)

    async def find(self) -> Object | None:
        pod = await self.kube.get(POD, self.resolved.namespace, self.name)
        return pod if pod and labels(pod).get(OWNER_LABEL) == self.key else None


class PodBuilder:
    """A pod with one container, no token and no privilege."""

    def __init__(self, settings: Settings, container: Object) -> None:
        self._settings, self._volumes = settings, list[Object]()
        self.container: Object = container | {
            "securityContext": {
                "allowPrivilegeEscalation": False,
                "readOnlyRootFilesystem": True,
                "capabilities": {"drop": ["ALL"]},
            },
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "volumeMounts": [],
            "volumeDevices": [],
        }

    def mount(self, name: str, path: str, source: Object, *, read_only: bool = True) -> str:
        mount = {"name": name, "mountPath": path} | ({"readOnly": True} if read_only else {})
        self.container["volumeMounts"].append(mount)
        self._volumes.append({"name": name} | source)
        return path

    def attach(self, name: str, disk: ResolvedDisk, *, read_only: bool = False) -> str:
        """Returns the path of the disk's bytes."""
        claim = {"claimName": disk.volume} | ({"readOnly": True} if read_only else {})
        source = {"persistentVolumeClaim": claim}
        if dig(disk.claim, "volumeMode") != "Block":
            return self.mount(name, f"/mnt/{name}", source, read_only=read_only) + "/disk.img"
        self.container["volumeDevices"].append({"name": name, "devicePath": f"/dev/{name}"})
        self._volumes.append({"name": name} | source)
        return f"/dev/{name}"

    def spec(self) -> Object:
        options = self._settings.transfer_pod
        security = {
            "runAsNonRoot": True,
            "runAsUser": _QEMU,
            "runAsGroup": _QEMU,
            "fsGroup": _QEMU,
            "seccompProfile": {"type": "RuntimeDefault"},
        }
        return {
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "nodeSelector": node_selector(self._settings),
            "affinity": options.affinity,
            "tolerations": options.tolerations,
            "priorityClassName": options.priority_class_name,
            "imagePullSecrets": options.image_pull_secrets,
            "securityContext": merge(security, options.security_context),
            "containers": [self.container],
            "volumes": self._volumes,
        }


def node_selector(settings: Settings) -> dict[str, str]:
    # The first consumer of a claim may fix its node, so it must be one that runs VMs.
    return {"kubevirt.io/schedulable": "true"} | settings.transfer_pod.node_selector


def pod_labels(settings: Settings, key: str) -> dict[str, str]:
    # A mesh's proxy would need a token, and would delay the pod's end.
    own = {TRANSFER_POD_LABEL: settings.system_namespace, "sidecar.istio.io/inject": "false"}
    return marks(key) | own


def container_state(pod: Object, name: str) -> Object:
    statuses = dig(pod, "status", "containerStatuses", default=[])
    return next((dict(one["state"]) for one in statuses if one["name"] == name), {})


async def waiting_for_start(kube: Kube, pod: Object, container: str) -> Waiting:
    # To find a pod's Events the API server reads all in the namespace, and a new pod has none.
    age = datetime.now(UTC) - datetime.fromisoformat(pod["metadata"]["creationTimestamp"])
    cause = (
        container_state(pod, container).get("waiting", {}).get("message")
        or find_condition(pod, "PodScheduled").get("message")
        or ((await latest_event(kube, pod, "type=Warning"))[1] if age > _USUAL_START else "")
    )
    return Waiting(": ".join(filter(None, [f"pod {pod['metadata']['name']} to start", cause])))


def waiting_for_end(pod: Object) -> Waiting:
    node = dig(pod, "spec", "nodeName", default="its node")
    return Waiting(f"pod {pod['metadata']['name']} to leave {node}")

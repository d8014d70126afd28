"""Plain KubeVirt: a DataVolume, which CDI fills and for which it makes the claim."""

from contextlib import suppress

from wherry.errors import Permanent, Transient
from wherry.imports.destination import (
    DISK_REVISION_ANNOTATION,
    DRY_RUN,
    ServedDisk,
    Volume,
    VolumeState,
)
from wherry.kube.client import Kube
from wherry.kube.errors import Conflict
from wherry.kube.wakeups import WatchTarget
from wherry.resources.conditions import find_condition
from wherry.resources.external import DATA_VOLUME, PVC, STORAGE_CLASS, STORAGE_PROFILE
from wherry.resources.objects import Object, annotations, dig, is_deleting
from wherry.util.units import MIB, round_up

CHECKSUM_ALGORITHM = "sha256"
# In the order in which CDI looks for them.
_DEFAULT_MARKS = (
    "storageclass.kubevirt.io/is-default-virt-class",
    "storageclass.kubernetes.io/is-default-class",
)
# CDI never gives up on an importer, so we do. One or two restarts are a worker's own restart.
_MOST_RESTARTS = 3


class CdiDestination:
    def __init__(self, kube: Kube) -> None:
        self._kube = kube

    def checksum_algorithm(self, volume: Volume) -> str:
        return CHECKSUM_ALGORITHM

    def changes(self, volume: Volume) -> list[WatchTarget]:
        return [WatchTarget(kind, volume.namespace, volume.name) for kind in (DATA_VOLUME, PVC)]

    async def check(self, volume: Volume) -> None:
        with suppress(Conflict):
            wanted = await self._data_volume(volume, DRY_RUN)
            await self._kube.create(DATA_VOLUME, wanted, dry_run=True)

    async def create(self, volume: Volume, offer: ServedDisk) -> None:
        wanted = await self._data_volume(volume, offer)
        http = wanted["spec"]["source"]["http"]
        http["checksum"] = offer.checksum
        try:
            await volume.create(self._kube, DATA_VOLUME, wanted)
        except Permanent as error:
            # CDI has known this field only since April 2026.
            if "unknown field" not in error.message or "checksum" not in error.message:
                raise
            del http["checksum"]
            await volume.create(self._kube, DATA_VOLUME, wanted)

    async def state(self, volume: Volume) -> VolumeState | None:
        found = await volume.find(self._kube, DATA_VOLUME)
        if found is None:
            return None
        failure, percent = failure_of(found), 0
        with suppress(ValueError):  # N/A
            percent = int(float(dig(found, "status", "progress", default="").removesuffix("%")))
        return VolumeState(
            disk_revision=annotations(found).get(DISK_REVISION_ANNOTATION, ""),
            url=found["spec"]["source"]["http"]["url"],
            percent=min(percent, 99),
            ready=dig(found, "status", "phase") == "Succeeded" and not failure,
            failure=failure,
            blocker=blocker_of(found),
        )

    async def claim(self, volume: Volume) -> None:
        await require_claim(self._kube, volume)

    async def is_attaching(self, volume: Volume) -> bool:
        return False

    async def remove(self, volume: Volume) -> bool:
        gone = await volume.delete(self._kube, DATA_VOLUME)
        return gone and not await volume.dependent(self._kube, PVC, DATA_VOLUME)

    async def _data_volume(self, volume: Volume, offer: ServedDisk) -> Object:
        name = volume.storage_class or dig(await default_class(self._kube), "metadata", "name")
        if not name:
            raise Permanent("NoStorageClass", "no StorageClass is the default; set storageClass")
        # Under `storage`, as against `pvc`, CDI adds the filesystem's overhead to the size.
        storage: Object = {
            "storageClassName": name,
            "resources": {"requests": {"storage": str(round_up(volume.capacity, MIB))}},
        }
        if not await self._has_modes(name):
            # CDI would wait for ever to be told. Every provisioner can do this pair.
            storage |= {"accessModes": ["ReadWriteOnce"], "volumeMode": "Filesystem"}
        notes = {
            DISK_REVISION_ANNOTATION: offer.disk_revision,
            # Else a WaitForFirstConsumer class waits for the VM, which waits for the volume.
            "cdi.kubevirt.io/storage.bind.immediate.requested": "true",
            # Some releases delete a finished DataVolume, and with it our record of its revision.
            "cdi.kubevirt.io/storage.deleteAfterCompletion": "false",
        }
        spec = {"source": {"http": {"url": offer.url}}, "storage": storage}
        return {"metadata": volume.metadata(notes), "spec": spec}

    async def _has_modes(self, storage_class: str) -> bool:
        profile = await self._kube.get(STORAGE_PROFILE, None, storage_class)
        return bool(dig(profile, "status", "claimPropertySets"))


async def default_class(kube: Kube) -> Object | None:
    classes = await kube.list(STORAGE_CLASS)
    for mark in _DEFAULT_MARKS:
        if marked := [
            storage_class
            for storage_class in classes
            if annotations(storage_class).get(mark) == "true"
        ]:
            return max(
                marked, key=lambda storage_class: storage_class["metadata"]["creationTimestamp"]
            )
    return None


def failure_of(data_volume: Object) -> str | None:
    if is_deleting(data_volume):
        return "it is being deleted"
    phase, running = dig(data_volume, "status", "phase"), find_condition(data_volume, "Running")
    cause = running.get("message") or running.get("reason") or "CDI gives no cause"
    if phase == "Failed":
        return str(cause)
    restarts = dig(data_volume, "status", "restartCount", default=0)
    # A try that is under way may yet be the one that works.
    crashed = running.get("status") == "False" and running.get("reason") != "Completed"
    if phase != "Succeeded" and crashed and restarts >= _MOST_RESTARTS:
        return f"CDI's importer has restarted {restarts} times: {cause}"
    return None


def blocker_of(data_volume: Object) -> str:
    """Why nothing is being copied just now, if CDI says."""
    stuck = (find_condition(data_volume, name) for name in ("Running", "Bound"))
    return next(
        (pod["message"] for pod in stuck if pod.get("status") != "True" and pod.get("message")), ""
    )


async def require_claim(kube: Kube, volume: Volume) -> None:
    if not await volume.dependent(kube, PVC, DATA_VOLUME):
        raise Transient("ClaimNotReady", f"CDI has not made the claim {volume.name}")

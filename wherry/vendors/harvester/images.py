"""Harvester: a VirtualMachineImage, which either Longhorn or CDI downloads."""

import re
from contextlib import suppress
from dataclasses import replace

from wherry.errors import Transient
from wherry.imports.destination import (
    DISK_REVISION_ANNOTATION,
    DRY_RUN,
    ServedDisk,
    Volume,
    VolumeState,
)
from wherry.kube.client import Kube
from wherry.kube.errors import Conflict, Forbidden, NotServed
from wherry.kube.wakeups import WatchTarget
from wherry.resources.conditions import find_condition
from wherry.resources.external import (
    DATA_VOLUME,
    HARVESTER_IMAGE,
    HARVESTER_SETTING,
    LONGHORN_VOLUME,
    PVC,
)
from wherry.resources.objects import Object, annotations, dig, is_deleting
from wherry.vendors.kubevirt.cdi import blocker_of, failure_of, require_claim

CHECKSUM_ALGORITHM = "sha512"
_LONGHORN_NAMESPACE = "longhorn-system"


async def release_of(kube: Kube) -> tuple[int, int] | None:
    """Major and minor. None for a development build, or if the role is that of an older chart."""
    setting = None
    with suppress(NotServed, Forbidden):
        setting = await kube.get(HARVESTER_SETTING, None, "server-version")
    found = re.match(r"v?(\d+)\.(\d+)", dig(setting, "value", default=""))
    return (int(found[1]), int(found[2])) if found else None


def uses_longhorn_v1(storage_class: Object) -> bool:
    engine = dig(storage_class, "parameters", "dataEngine", default="v1")
    return bool(storage_class["provisioner"] == "driver.longhorn.io" and engine == "v1")


class LonghornDestination:
    """Longhorn keeps the image, and the VM's claim is a clone of it."""

    def __init__(self, kube: Kube) -> None:
        self._kube = kube

    def checksum_algorithm(self, volume: Volume) -> str:
        return CHECKSUM_ALGORITHM

    def changes(self, volume: Volume) -> list[WatchTarget]:
        return [
            WatchTarget(HARVESTER_IMAGE, volume.namespace, volume.name),
            WatchTarget(PVC, volume.namespace, volume.claim_name),
        ]

    async def check(self, volume: Volume) -> None:
        with suppress(Conflict):
            await self._kube.create(HARVESTER_IMAGE, self._image(volume, DRY_RUN), dry_run=True)

    async def create(self, volume: Volume, offer: ServedDisk) -> None:
        await volume.create(self._kube, HARVESTER_IMAGE, self._image(volume, offer))

    async def state(self, volume: Volume) -> VolumeState | None:
        image = await volume.find(self._kube, HARVESTER_IMAGE)
        if image is None:
            return None
        failure = _failure(image)
        return VolumeState(
            disk_revision=annotations(image).get(DISK_REVISION_ANNOTATION, ""),
            url=image["spec"]["url"],
            percent=dig(image, "status", "progress", default=0),
            ready=find_condition(image, "Imported").get("status") == "True" and not failure,
            failure=failure,
        )

    async def claim(self, volume: Volume) -> None:
        image = await volume.find(self._kube, HARVESTER_IMAGE)
        storage_class = dig(image, "status", "storageClassName")
        if not storage_class:
            raise Transient("ImageNotReady", f"image {volume.name} has no storage class yet")
        size = max(volume.capacity, dig(image, "status", "virtualSize", default=0))
        claim = {
            "metadata": _claim_of(volume).metadata(
                {"harvesterhci.io/imageId": f"{volume.namespace}/{volume.name}"}
            ),
            "spec": {
                "accessModes": ["ReadWriteMany"],
                "volumeMode": "Block",
                "storageClassName": storage_class,
                "resources": {"requests": {"storage": str(size)}},
            },
        }
        await _claim_of(volume).create(self._kube, PVC, claim)

    async def is_attaching(self, volume: Volume) -> bool:
        # An image counts as imported once one node has it. Each replica then waits for a copy of
        # its own, and the volume for all its replicas.
        name = dig(await _claim_of(volume).find(self._kube, PVC), "spec", "volumeName")
        found = None
        with suppress(NotServed, Forbidden):
            found = name and await self._kube.get(LONGHORN_VOLUME, _LONGHORN_NAMESPACE, name)
        return bool(dig(found, "status", "state") == "attaching")

    async def remove(self, volume: Volume) -> bool:
        # Harvester refuses to delete an image while a claim uses it.
        unused = await _claim_of(volume).delete(self._kube, PVC)
        return unused and await volume.delete(self._kube, HARVESTER_IMAGE)

    def _image(self, volume: Volume, offer: ServedDisk) -> Object:
        # Harvester 1.4 has neither `backend` nor `targetStorageClassName`. Later releases take
        # this backend by default, and the class from the annotation.
        notes = {DISK_REVISION_ANNOTATION: offer.disk_revision}
        if volume.storage_class:
            notes["harvesterhci.io/storageClassName"] = volume.storage_class
        metadata = volume.metadata(notes)
        metadata["labels"]["harvesterhci.io/imageDisplayName"] = volume.name
        spec = {
            "displayName": volume.name,
            "sourceType": "download",
            "url": offer.url,
            "checksum": offer.checksum.removeprefix("sha512:"),
        }
        return {"metadata": metadata, "spec": spec}


class HarvesterCdiDestination(LonghornDestination):
    """Harvester makes a DataVolume for the image, and the VM writes to that one's claim."""

    def changes(self, volume: Volume) -> list[WatchTarget]:
        return [*super().changes(volume), WatchTarget(DATA_VOLUME, volume.namespace, volume.name)]

    async def state(self, volume: Volume) -> VolumeState | None:
        state = await super().state(volume)
        if not state or state.ready or state.failure:
            return state
        # A download that keeps failing shows only here, never on the image.
        found = await self._kube.get(DATA_VOLUME, volume.namespace, volume.name)
        if not found or dig(found, "spec", "source", "http", "url") != state.url:
            return state
        return replace(state, failure=failure_of(found), blocker=blocker_of(found))

    async def claim(self, volume: Volume) -> None:
        await require_claim(self._kube, volume)

    async def is_attaching(self, volume: Volume) -> bool:
        return False

    async def remove(self, volume: Volume) -> bool:
        return (
            await volume.delete(self._kube, HARVESTER_IMAGE)
            and not await volume.dependent(self._kube, DATA_VOLUME, HARVESTER_IMAGE)
            and not await volume.dependent(self._kube, PVC, DATA_VOLUME)
        )

    def _image(self, volume: Volume, offer: ServedDisk) -> Object:
        image = super()._image(volume, offer)
        image["spec"] |= {"backend": "cdi", "targetStorageClassName": volume.storage_class}
        return image


def _claim_of(volume: Volume) -> Volume:
    return replace(volume, name=volume.claim_name)


def _failure(image: Object) -> str | None:
    if is_deleting(image):
        return "it is being deleted"
    exceeded, imported = (
        find_condition(image, name) for name in ("RetryLimitExceeded", "Imported")
    )
    if exceeded.get("status") == "True":
        return str(exceeded.get("message") or imported.get("message") or "retry limit exceeded")
    if imported.get("reason") in ("UploadFailed", "ImportFailed"):
        return str(imported.get("message") or imported["reason"])
    return None

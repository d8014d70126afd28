"""Harvester: a VirtualMachineImage that Longhorn downloads, and a claim cloned from it."""

from contextlib import suppress

from wherry.destinations.base import EPOCH_ANNOTATION, Offer, Volume, VolumeState
from wherry.errors import Transient
from wherry.kube.client import Kube
from wherry.kube.errors import Conflict
from wherry.kube.wakeups import On
from wherry.resources.base import Object, annotations, dig, find_condition, is_deleting
from wherry.resources.foreign import HARVESTER_IMAGE, PVC

# Never fetched: a dry run needs some URL.
_DRY_RUN = Offer("http://wherry.invalid/disk.qcow2", "sha512:" + "0" * 128, "")


def uses_longhorn_v1(storage_class: Object) -> bool:
    engine = dig(storage_class, "parameters", "dataEngine", default="v1")
    return bool(storage_class["provisioner"] == "driver.longhorn.io" and engine == "v1")


class Harvester:
    checksum_algorithm = "sha512"

    def __init__(self, kube: Kube) -> None:
        self._kube = kube

    def changes(self, volume: Volume) -> list[On]:
        return [On(kind, volume.namespace, volume.name) for kind in (HARVESTER_IMAGE, PVC)]

    async def check(self, volume: Volume) -> None:
        with suppress(Conflict):
            await self._kube.create(HARVESTER_IMAGE, _image(volume, _DRY_RUN), dry_run=True)

    async def create(self, volume: Volume, offer: Offer) -> None:
        await volume.create(self._kube, HARVESTER_IMAGE, _image(volume, offer))

    async def state(self, volume: Volume) -> VolumeState | None:
        image = await volume.find(self._kube, HARVESTER_IMAGE)
        if image is None:
            return None
        failure = _failure(image)
        return VolumeState(
            epoch=annotations(image).get(EPOCH_ANNOTATION, ""),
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
            "metadata": volume.metadata(
                {"harvesterhci.io/imageId": f"{volume.namespace}/{volume.name}"}
            ),
            "spec": {
                "accessModes": ["ReadWriteMany"],
                "volumeMode": "Block",
                "storageClassName": storage_class,
                "resources": {"requests": {"storage": str(size)}},
            },
        }
        await volume.create(self._kube, PVC, claim)

    async def remove(self, volume: Volume) -> bool:
        # Harvester refuses to delete an image while a claim uses it.
        for kind in (PVC, HARVESTER_IMAGE):
            if found := await volume.find(self._kube, kind):
                if not is_deleting(found):
                    await self._kube.delete(kind, found)
                return False
        return True


def _image(volume: Volume, offer: Offer) -> Object:
    notes = {EPOCH_ANNOTATION: offer.epoch}
    spec = {
        "displayName": volume.name,
        "sourceType": "download",
        "backend": "backingimage",
        "url": offer.url,
        "checksum": offer.checksum.removeprefix("sha512:"),
    }
    if volume.storage_class:
        spec["targetStorageClassName"] = volume.storage_class
        notes["harvesterhci.io/storageClassName"] = volume.storage_class
    metadata = volume.metadata(notes)
    metadata["labels"]["harvesterhci.io/imageDisplayName"] = volume.name
    return {"metadata": metadata, "spec": spec}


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

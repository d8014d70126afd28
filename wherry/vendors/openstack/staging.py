"""The temporary objects through which one disk becomes a Glance image. Blocking.

All of them bear one random name, which is noted before the first is made. Each call looks at what
bears that name and takes one step, so another worker can carry on, or clear up.
"""

from collections.abc import Callable
from itertools import chain
from typing import Any

from wherry.errors import BadTransfer, Transient
from wherry.util.waiting import Waiting
from wherry.vendors.openstack.cloud import Cloud

FAILED = "StagingFailed"

_TAG = "wherry_export_of"
_DESCRIPTION = "Temporary. The wherry import that made it will remove it."
# Glance refuses the first (Cinder bug 1945500), and would check the old signature on new bytes.
_NOT_INHERITED = ("os_glance", "img_signature", "signature_verified")


class Staging:
    def __init__(self, cloud: Cloud, name: str, server_id: str) -> None:
        self._cloud, self._name, self._tags = cloud, name, {_TAG: server_id}
        self._image_asked_for = False

    def image_of_root(self, server: Any) -> Any:
        """The active image, or Waiting."""
        if (image := self._image()) is not None:
            return image
        if server.task_state:
            return Waiting(f"Nova to finish {server.task_state} on {server.name}")
        server.create_image(self._cloud.nova, self._name, self._tags)
        self._image_asked_for = True
        return Waiting(f"Nova to make image {self._name}")

    def image_of_volume(self, volume_id: str, size: int, disk_format: str) -> Any:
        """The active image, or Waiting. `size` is in GiB."""
        if (image := self._image()) is not None:
            return image
        cinder = self._cloud.cinder
        marks = {"name": self._name, "description": _DESCRIPTION, "metadata": self._tags}
        # Forced, because the volume stays attached to the stopped server.
        snapshot = self._available(
            "snapshot", lambda: cinder.create_snapshot(volume_id=volume_id, is_forced=True, **marks)
        )
        if isinstance(snapshot, Waiting):
            return snapshot
        copy = self._available(
            "volume", lambda: cinder.create_volume(snapshot_id=snapshot.id, size=size, **marks)
        )
        if isinstance(copy, Waiting):
            return copy
        if keys := [k for k in copy.volume_image_metadata or {} if k.startswith(_NOT_INHERITED)]:
            cinder.delete_volume_image_metadata(copy, keys)
        cinder.upload_volume_to_image(
            copy, self._name, disk_format=disk_format, container_format="bare"
        )
        self._image_asked_for = True
        return Waiting(f"Cinder to make image {self._name}")

    def others_are_exporting(self) -> bool:
        """Whether another server's export holds quota, which it will give back."""
        cinder, own = self._cloud.cinder, self._tags[_TAG]
        temporary = chain(cinder.volumes(), cinder.snapshots())
        return any((resource.metadata or {}).get(_TAG, own) != own for resource in temporary)

    def remove_images(self) -> None:
        """This also ends an upload into one."""
        for image in self._named("image"):
            self._cloud.glance.delete_image(image)

    def remove_with_volumes(self) -> Waiting | None:
        self.remove_images()
        # Some backends cannot delete a snapshot while a volume made from it exists.
        for kind in ("volume", "snapshot"):
            found = self._named(kind)
            for resource in found:
                if resource.status in ("available", "error"):
                    getattr(self._cloud.cinder, f"delete_{kind}")(resource)
                elif resource.status.startswith("error"):
                    message = f"temporary {kind} {resource.id} is {resource.status}"
                    raise Transient("CleanupStuck", f"{message}; have an administrator delete it")
            if found:
                return Waiting(f"Cinder to delete {kind} {self._name}, which is {found[0].status}")
        return None

    def _named(self, kind: str) -> list[Any]:
        service = self._cloud.glance if kind == "image" else self._cloud.cinder
        listed = getattr(service, f"{kind}s")(name=self._name)
        # A cloud can be configured to ignore the filter.
        return [resource for resource in listed if resource.name == self._name]

    def _available(self, kind: str, create: Callable[[], Any]) -> Any:
        resource, *_ = self._named(kind) or [create()]
        if resource.status.startswith("error"):
            raise BadTransfer(FAILED, f"Cinder could not make {kind} {self._name}; see its log")
        return (
            resource
            if resource.status == "available"
            else Waiting(f"Cinder to make {kind} {self._name}")
        )

    def _image(self) -> Any:
        images = self._named("image")
        if not images:
            # Nova and Cinder report a failed upload by deleting the image.
            if self._image_asked_for:
                message = f"the upload of image {self._name} failed in OpenStack"
                raise BadTransfer(FAILED, f"{message}; see the logs of Nova, Cinder and Glance")
            return None
        self._image_asked_for, image = True, images[0]
        if image.status in ("queued", "saving", "uploading", "importing"):
            return Waiting(f"image {self._name}, which is {image.status}")
        if image.status != "active" or not image.size:
            state = "empty" if image.status == "active" else image.status
            raise BadTransfer(FAILED, f"image {self._name} is {state}")
        return image

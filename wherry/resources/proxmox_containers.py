"""kubemox's Container."""

from typing import Self

from pydantic import Field, PositiveInt, model_validator

from wherry.resources.kind import Schema
from wherry.resources.models import Spec
from wherry.resources.proxmox import (
    GUEST_COLUMNS,
    TOKEN,
    GuestStatus,
    NodeName,
    StorageName,
    kubemox_kind,
)
from wherry.resources.proxmox_images import ImageBuiltSpec


class OciImage(Spec):
    reference: str = Field(pattern=r"^\S+$")
    """With a tag, as in nginx:alpine."""
    storage: StorageName
    """A file storage that holds the image's archive until the container is made."""

    @model_validator(mode="after")
    def _tagged(self) -> Self:
        if "@" in self.reference or ":" not in self.reference.rpartition("/")[2]:
            raise ValueError("reference must end in a tag; Proxmox cannot pull by digest")
        return self


class RootDisk(Spec):
    storage: StorageName | None = None
    size: PositiveInt | None = None
    """GiB."""
    type: str | None = None
    """Has no effect."""


class ContainerNetwork(Spec):
    bridge: str = Field(default="vmbr0", pattern=TOKEN)
    model: str | None = None
    """Has no effect."""


class ContainerTemplate(Spec):
    name: str | None = None
    """The hostname of the container to clone."""
    image: OciImage | None = None
    cores: PositiveInt | None = None
    memory: int | None = Field(default=None, ge=16)
    """MiB."""
    disk: list[RootDisk] = []
    """The first is the root file system. Others have no effect."""
    network: list[ContainerNetwork] = []

    @property
    def root(self) -> RootDisk:
        return self.disk[0] if self.disk else RootDisk()


class ContainerSpec(ImageBuiltSpec):
    node_name: NodeName
    """Where the container is created. If it is moved, it is followed."""
    template: ContainerTemplate = ContainerTemplate()
    enable_auto_start: bool = True
    """Start the container whenever it is found stopped."""

    @model_validator(mode="after")
    def _has_a_source(self) -> Self:
        template = self.template
        if not (template.name or template.image):
            raise ValueError("give template.name or template.image")
        if template.image and not (template.root.storage and template.root.size):
            raise ValueError("an image needs template.disk[0] with a storage and a size")
        return self


class ContainerStatus(GuestStatus):
    applied_image_reference: str | None = None
    applied_image_storage: str | None = None


PROXMOX_CONTAINER = kubemox_kind(
    "Container", "containers", Schema(ContainerSpec, ContainerStatus, GUEST_COLUMNS, ("lxc",))
)

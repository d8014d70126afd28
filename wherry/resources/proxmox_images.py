"""kubemox's StorageDownloadURL and VirtualMachineTemplate."""

from typing import Literal, Self

from pydantic import Field, PositiveInt, model_validator

from wherry.resources.conditions import Status
from wherry.resources.kind import MESSAGE_COLUMN, Column, Schema
from wherry.resources.models import Model, Spec
from wherry.resources.proxmox import (
    CloudInit,
    ConnectedSpec,
    GuestName,
    GuestSpec,
    Network,
    NodeName,
    PrunedSpec,
    Scratch,
    StorageName,
    kubemox_kind,
)
from wherry.util.names import digest


class Image(PrunedSpec):
    url: str = Field(repr=False)
    """The node fetches it, and writes it to the task's log."""
    filename: str = Field(min_length=1, max_length=255)
    content: Literal["iso", "vztmpl", "import"] = "iso"
    storage: StorageName = "local"
    node: str | None = None
    """Has no effect. The image is fetched by the template's node."""
    checksum: str | None = None
    checksum_algorithm: str | None = None
    """md5, sha1, sha224, sha256, sha384 or sha512."""
    compression: str | None = None
    """gz, lzo, zst or bz2. The checksum is that of the compressed file."""
    verify_certificate: bool = True

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if bool(self.checksum) != bool(self.checksum_algorithm):
            raise ValueError("give both checksum and checksumAlgorithm, or neither")
        if self.compression and self.content != "iso":
            raise ValueError("Proxmox can decompress only the content iso")
        return self

    @property
    def is_checkable(self) -> bool:
        """Whether Proxmox can check a file that is already there."""
        return bool(self.checksum and not self.compression)

    @property
    def source(self) -> str:
        """Stands for the bytes that are asked for, without showing the URL."""
        return digest(self.url, (self.checksum or "").lower(), self.compression or "")


class DownloadSpec(Image, ConnectedSpec):
    node: NodeName


class StoredFile(Model):
    """A file that an object has fetched, is about to fetch, or has found."""

    connection: str = ""
    node: str
    shared: bool = False
    """All nodes see the same file."""
    volume: str
    source: str
    origin: Literal["Fetching", "Fetched", "Found"]
    ctime: int | None = None
    """Tells a fetched file from a later one of the same name."""

    @property
    def place(self) -> tuple[str, str, str]:
        return self.connection, "" if self.shared else self.node, self.volume

    def is_same_file(self, other: Self) -> bool:
        """Two connections may lead to one cluster, and only the file's time shows that."""
        near = self.node == other.node or (self.shared and other.shared)
        return self.place == other.place or (near and self.looks_like(other))

    def looks_like(self, other: Self) -> bool:
        return self.ctime is not None and (self.volume, self.ctime) == (other.volume, other.ctime)


class DownloadStatus(Status):
    status: str | None = None
    files: list[StoredFile] | None = None
    """One file, or more while the object replaces it."""


class TemplateNetwork(Spec):
    model: str = "virtio"
    bridge: str = "vmbr0"


class TemplateHardware(Spec):
    sockets: PositiveInt = 1
    cores: PositiveInt = 2
    memory: int = Field(default=2048, ge=16)
    """MiB."""
    storage: StorageName = "local-lvm"
    """Where the disk goes. Changing it later does not move the disk."""
    network: TemplateNetwork = TemplateNetwork()


class ImageBuiltSpec(ConnectedSpec):
    """A guest that is made from an image."""

    name: GuestName
    deletion_protection: bool = False
    """Leave the guest behind when this object is deleted, and never replace it."""
    replace_on_image_change: bool = False
    """When the image changes, destroy the guest and its data, and make a new one."""


class TemplateSpec(ImageBuiltSpec):
    node: NodeName
    image_config: Image
    virtual_machine_config: TemplateHardware = TemplateHardware()
    cloud_init_config: CloudInit | None = None
    additional_config: dict[str, str] = {}
    """Raw keys of the guest's config."""

    @model_validator(mode="after")
    def _is_a_guest(self) -> Self:
        if "scsi0" in self.additional_config:
            raise ValueError("additionalConfig may not set scsi0, which holds the image")
        self.as_guest()
        return self

    def as_guest(self) -> GuestSpec:
        """All but the disk that holds the image."""
        given = self.virtual_machine_config
        hardware = Scratch(
            cores=given.cores,
            socket=given.sockets,
            memory=given.memory,
            network=[Network(model=given.network.model, bridge=given.network.bridge)],
            cloud_init_config=self.cloud_init_config,
        )
        keys = {"scsihw": "virtio-scsi-pci", "boot": "order=scsi0"} | self.additional_config
        return GuestSpec(
            name=self.name, node_name=self.node, vm_spec=hardware, additional_config=keys
        )


class TemplateStatus(Status):
    status: str | None = None
    id: int | None = None
    node: str | None = None
    last_observed: str | None = None


_DOWNLOAD_COLUMNS = (
    Column("Node", ".spec.node"),
    Column("Volume", ".status.files[0].volume"),
    Column("Status", ".status.status"),
    MESSAGE_COLUMN,
)
_TEMPLATE_COLUMNS = (
    Column("Node", ".status.node"),
    Column("ID", ".status.id", "integer"),
    Column("Image", ".spec.imageConfig.filename"),
    Column("Ready", '.status.conditions[?(@.type=="Ready")].status'),
    MESSAGE_COLUMN,
)
PROXMOX_DOWNLOAD = kubemox_kind(
    "StorageDownloadURL",
    "storagedownloadurls",
    Schema(DownloadSpec, DownloadStatus, _DOWNLOAD_COLUMNS, ("sdu",)),
)
PROXMOX_TEMPLATE = kubemox_kind(
    "VirtualMachineTemplate",
    "virtualmachinetemplates",
    Schema(TemplateSpec, TemplateStatus, _TEMPLATE_COLUMNS, ("vmt",)),
)

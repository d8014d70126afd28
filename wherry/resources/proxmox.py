"""kubemox's VirtualMachine and ProxmoxConnection, in the shapes of all its releases."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from wherry.resources.conditions import Status
from wherry.resources.kind import MESSAGE_COLUMN, Column, Kind, Schema
from wherry.resources.models import Model, SecretRef, Spec
from wherry.resources.objects import Object, dig

API_VERSION = "proxmox.alperen.cloud/v1alpha1"
DISK_DEVICE = r"^(scsi|virtio|sata|ide)[0-9]+$"
# One token of a property string: a comma or an equals sign would smuggle in another option.
TOKEN = r"^[^,=\s]+$"

_GUEST_NAME = r"^[a-zA-Z0-9]([-a-zA-Z0-9]*[a-zA-Z0-9])?(\.[a-zA-Z0-9]([-a-zA-Z0-9]*[a-zA-Z0-9])?)*$"
GuestName = Annotated[str, Field(pattern=_GUEST_NAME)]
# No node has an underscore, but the placeholder in kubemox's samples does.
NodeName = Annotated[str, Field(pattern=r"^[a-zA-Z0-9][-_.a-zA-Z0-9]*$")]
StorageName = Annotated[str, Field(pattern=r"^[a-zA-Z][-_.a-zA-Z0-9]*$")]

_NOT_SETTINGS = {
    "archive", "delete", "digest", "force", "lock", "name", "node",
    "revert", "skiplock", "start", "template", "vmid",
}  # fmt: skip


def _pruned(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    kept = {name: _pruned(child) for name, child in value.items()}
    return {name: child for name, child in kept.items() if child not in (None, "", {})}


class Disk(Spec):
    storage: str = Field(pattern=TOKEN)
    size: PositiveInt
    """GiB. A disk can grow, but not shrink."""
    device: str = Field(pattern=DISK_DEVICE)


class Network(Spec):
    model: str
    bridge: str


class RawKey(Spec):
    """A key of the guest's config, and its value."""

    name: str = ""
    value: str = ""


class PciDevice(Spec):
    type: Literal["raw", "mapped"] = "raw"
    device_id: str = Field(alias="deviceID", pattern=TOKEN)
    primary_gpu: bool = Field(default=False, alias="primaryGPU")
    pcie: bool = False

    @model_validator(mode="after")
    def _mapped_is_not_pcie(self) -> Self:
        if self.pcie and self.type == "mapped":
            raise ValueError("pcie cannot be set on a mapped device")
        return self


class SecretKey(SecretRef):
    key: str
    optional: bool = False


class IpConfig(Spec):
    ip: str | None = None
    cidr: str | None = None
    gateway: str | None = None
    ipv6: str | None = None
    gateway_ipv6: str | None = Field(default=None, alias="gatewayIPv6")


class Snippets(Spec):
    user_data: str | None = None
    meta_data: str | None = None
    network_data: str | None = None
    vendor_data: str | None = None


class CloudInit(Spec):
    user: str | None = None
    password: str | None = Field(default=None, repr=False)
    """Readable by all who can read this object. Prefer passwordFrom."""
    password_from: SecretKey | None = None
    dns_domain: str | None = None
    dns_servers: list[str] = []
    ssh_keys: list[str] = []
    upgrade_packages: bool = True
    ip_config: IpConfig = IpConfig()
    custom: Snippets = Snippets()

    @model_validator(mode="after")
    def _one_password(self) -> Self:
        if self.password and self.password_from:
            raise ValueError("give password or passwordFrom, not both")
        return self


class Hardware(Spec):
    """What is left out stays as the template or Proxmox has it."""

    cores: PositiveInt | None = None
    """Per socket."""
    socket: PositiveInt | None = None
    memory: int | None = Field(default=None, ge=16)
    """MiB."""
    disk: list[Disk] | RawKey | None = None
    network: list[Network] | RawKey | None = None
    pci_devices: list[PciDevice] = []
    cloud_init_config: CloudInit | None = None

    @model_validator(mode="after")
    def _distinct_disks(self) -> Self:
        if len(set(devices := self._devices())) < len(devices):
            raise ValueError("two disks name the same device")
        return self

    def _devices(self) -> list[str]:
        return [disk.device for disk in self.disk] if isinstance(self.disk, list) else []


class Template(Hardware):
    name: str = ""
    """The guest to clone."""
    disk: list[Disk] | None = None
    network: list[Network] | None = None
    delete_protection: bool = False
    """An early spelling of spec.deletionProtection."""
    enable_autostart: bool = True
    """An early spelling of spec.enableAutoStart."""


class Scratch(Hardware):
    os_image: RawKey | None = None


class ConnectionRef(Spec):
    name: str = ""


class PrunedSpec(Spec):
    @model_validator(mode="before")
    @classmethod
    def _empty_is_unset(cls, data: Any) -> Any:
        # kubemox wrote back an empty struct or string for whatever the user had left out.
        return _pruned(data)


class ConnectedSpec(PrunedSpec):
    connection_ref: ConnectionRef | None = None
    """Without it, the worker's PROXMOX_* variables are used."""


class Adoption(Spec):
    id: int = Field(ge=100)
    """The id of a guest that exists, and that has the name in spec.name."""


class GuestSpec(ConnectedSpec):
    name: GuestName
    """The guest's name in Proxmox."""
    node_name: NodeName
    """Where the guest is created. If it is moved, it is followed."""
    adopt: Adoption | None = None
    """Manage this guest, and never create one. It is kept unless deletionProtection is false."""
    template: Template | None = None
    vm_spec: Scratch | None = None
    additional_config: dict[str, str] = {}
    """Raw keys of the guest's config."""
    deletion_protection: bool = False
    """Leave the guest behind when this object is deleted."""
    enable_auto_start: bool = True
    """Start the guest whenever it is found stopped."""

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if not (self.template or self.vm_spec or self.adopt):
            raise ValueError("give template or vmSpec, or adopt a guest")
        if self.template and self.adopt:
            raise ValueError("an adopted guest has no template; give its hardware in vmSpec")
        if self.template and self.vm_spec and self.connection_ref:
            raise ValueError("give template or vmSpec, not both")
        if self.template and not self.template.name:
            raise ValueError("template.name is required")
        if refused := _NOT_SETTINGS & self.additional_config.keys():
            raise ValueError(f"additionalConfig may not set {min(refused)}")
        return self

    @property
    def hardware(self) -> Hardware:
        return self.template or self.vm_spec or Hardware()

    @property
    def auto_start(self) -> bool:
        return self.enable_auto_start and (not self.template or self.template.enable_autostart)


class QemuStatus(Model):
    state: str | None = None
    node: str | None = None
    uptime: str | None = None
    id: int | None = None
    ip_address: str | None = Field(default=None, alias="IPAddress")
    os_info: str | None = Field(default=None, alias="OSInfo")
    cpus: int | None = None
    memory: int | None = None


class GuestStatus(Status):
    status: QemuStatus | None = None
    last_observed: str | None = None


class ConnectionSpec(Spec):
    endpoint: str = Field(min_length=1)
    """A host, a host and port, or a URL that ends in /api2/json."""
    insecure_skip_verify: bool = False
    """Accept any certificate. Prefer a caCert in the Secret."""
    username: str | None = None
    password: str | None = Field(default=None, repr=False)
    token_id: str | None = Field(default=None, alias="tokenID")
    secret: str | None = Field(default=None, repr=False)
    secret_ref: SecretRef | None = None
    """A Secret with username and password, or tokenID and secret, and optionally caCert."""
    pool: str | None = Field(default=None, pattern=TOKEN)
    """The resource pool that new guests join."""


class ConnectionStatus(Status):
    version: str | None = None
    connection_status: str | None = None
    missing_privileges: list[str] | None = None


def kubemox_kind(kind: str, plural: str, schema: Schema, *, namespaced: bool = False) -> Kind:
    return Kind(API_VERSION, kind, plural, namespaced, schema, features=("proxmox",))


GUEST_COLUMNS = (
    Column("Node", ".status.status.node"),
    Column("ID", ".status.status.id", "integer"),
    Column("State", ".status.status.state"),
    Column("Uptime", ".status.status.uptime"),
    Column("IP Address", ".status.status.IPAddress"),
    Column("OS Info", ".status.status.OSInfo", wide=True),
    MESSAGE_COLUMN,
)
PROXMOX_VM = Kind(
    API_VERSION,
    "VirtualMachine",
    "virtualmachines",
    features=("proxmox",),
    namespaced=False,
    schema=Schema(GuestSpec, GuestStatus, GUEST_COLUMNS, ("vm",)),
    once_namespaced=True,
)
PROXMOX_CONNECTION = kubemox_kind(
    "ProxmoxConnection",
    "proxmoxconnections",
    Schema(
        ConnectionSpec,
        ConnectionStatus,
        (Column("Version", ".status.version"), Column("Message", ".status.message")),
        ("pxc",),
    ),
)


def connection_of(spec: Object) -> str:
    """The name of a guest's ProxmoxConnection; empty for the one in the environment."""
    return str(dig(spec, "connectionRef", "name", default=""))

"""Vino: libvirt on the selected nodes. Accepts the manifests of both of upstream's schemas."""

from typing import Any

from pydantic import Field, PositiveInt, field_validator

from wherry.resources.conditions import Status
from wherry.resources.kind import MESSAGE_COLUMN, Column, Kind, Schema
from wherry.resources.models import Model, SecretRef, Spec
from wherry.resources.objects import Object

VINO_FINALIZER = "vino.airshipit.org"
HOSTS_FINALIZER = "wherry.dev/hosts"
"""On a Vino from before its first address is allocated. An older worker leaves it in place."""
CR_NAME_LABEL = "vino.airshipit.org/cr-name"
CR_NAMESPACE_LABEL = "vino.airshipit.org/cr-namespace"
VALUES_ANNOTATION = "airshipit.org/vino.network-values"
"""On a node: what its builder is to define."""
HOLDER_ANNOTATION = "wherry.dev/vino"
"""On a node: the Vino whose VMs it runs."""
BUILDER_LABEL = "wherry.dev/builder"
"""On a node: selects it for the builders of one Vino."""


class NamespacedName(Spec):
    name: str | None = None
    namespace: str | None = None
    """Defaults to the Vino's namespace."""


class NodeSelector(Spec):
    match_labels: dict[str, str] = {}


class Configuration(Spec):
    cpu_exclude: str | None = None
    """CPUs that guests must not use, such as 0-4,54-60. Passed on to the pods."""
    redfish_credential_secret: NamespacedName | None = None
    """Has no effect."""


class DaemonSetOptions(Spec):
    namespaced_name: NamespacedName = NamespacedName()
    """A ConfigMap whose key `template` holds a DaemonSet, to use in place of the built-in one."""
    libvirt_image: str | None = None
    """The image of the container named libvirt."""
    sushy_image: str | None = None
    """The image of the template's container named sushy."""
    vino_builder_image: str | None = None
    """The image of the template's container named vino-builder."""
    node_annotator_image: str | None = None
    """The image of the template's container named labeler."""


class BmcCredentials(Spec):
    username: str | None = None
    password: str | None = Field(default=None, exclude=True, repr=False)
    """Goes only into Secrets. Prefer secretRef, which keeps it out of the Vino too."""
    secret_ref: SecretRef | None = None
    """A Secret with the keys username and password, in place of those two fields."""


class VinoSpec(Spec):
    node_selector: NodeSelector = NodeSelector()
    """The nodes to run on; all of them if omitted."""
    configuration: Configuration = Configuration()
    daemon_set_options: DaemonSetOptions = DaemonSetOptions()
    ready_timeout_seconds: PositiveInt = 600
    """How long pods may stay unready before that counts as a failure."""
    networks: Any = None
    """The networks of the VMs. Without bmcCredentials, only passed on to the pods."""
    nodes: list[Object] | None = None
    """The sets of VMs on each node. Without bmcCredentials, only passed on to the pods."""
    bmc_credentials: BmcCredentials | None = None
    """The login of the VMs' BMCs. With it, each VM in `nodes` gets a BareMetalHost."""
    node_label_keys_to_copy: list[str] | None = None
    """Labels that each BareMetalHost takes from its node."""
    pxe_boot_image_host: str | None = None
    """Serves the VMs' iPXE boot file. The builder's default is the node."""
    pxe_boot_image_host_port: int | None = None
    """The builder's default is 80."""

    @field_validator("networks", "nodes")
    @classmethod
    def _without_passwords(cls, value: Any) -> Any:
        if isinstance(value, list):
            return [cls._without_passwords(item) for item in value]
        if isinstance(value, dict):
            kept = (name for name in value if "password" not in name.lower())
            return {name: cls._without_passwords(value[name]) for name in kept}
        return value


class ConfigMapRef(Model):
    name: str | None = None
    namespace: str | None = None


class PoolUsage(Model):
    name: str
    network: str
    addresses: int
    """In the network's static range."""
    free_addresses: int
    free_blocks: int
    nearly_full: bool


class VinoStatus(Status):
    config_map_ready: bool | None = None
    daemon_set_ready: bool | None = None
    config_map_ref: ConfigMapRef | None = None
    desired_nodes: int | None = None
    ready_nodes: int | None = None
    """Nodes on which a pod of the current spec and template is available."""
    ignored_fields: list[str] | None = None
    """Fields of the spec on which wherry does not act."""
    desired_hosts: int | None = None
    hosts: int | None = None
    """Those of the desired BareMetalHosts that exist."""
    hosts_in_use: int | None = None
    pools: list[PoolUsage] | None = None


VINO = Kind(
    "airship.airshipit.org/v1",
    "Vino",
    "vinoes",
    features=("vino",),
    schema=Schema(
        VinoSpec,
        VinoStatus,
        (
            Column("Ready", '.status.conditions[?(@.type=="Ready")].status'),
            Column("Desired", ".status.desiredNodes", "integer"),
            Column("Available", ".status.readyNodes", "integer"),
            Column("Hosts", ".status.hosts", "integer"),
            MESSAGE_COLUMN,
        ),
    ),
)
DAEMON_SET = Kind("apps/v1", "DaemonSet", "daemonsets")
BARE_METAL_HOST = Kind("metal3.io/v1alpha1", "BareMetalHost", "baremetalhosts")

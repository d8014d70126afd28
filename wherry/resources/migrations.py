"""Live migrations and evacuations, and the kinds of the projects that carry them out."""

from enum import StrEnum
from typing import Literal

from pydantic import Field

from wherry.resources.conditions import Status
from wherry.resources.kind import MESSAGE_COLUMN, Column, Kind, Schema
from wherry.resources.models import Model, Spec
from wherry.resources.objects import Object, dig
from wherry.util.names import DNS_NAME

_API_VERSION = "wherry.dev/v1alpha1"
_VIRTINK = "virt.virtink.smartx.com/v1alpha1"
_WEEK = 7 * 24 * 3600

VIRTINK_VM = Kind(_VIRTINK, "VirtualMachine", "virtualmachines", features=("migration", "virtink"))
VIRTINK_MIGRATION = Kind(
    _VIRTINK, "VirtualMachineMigration", "virtualmachinemigrations", features=("virtink",)
)
KUBEVIRT_MIGRATION = Kind(
    "kubevirt.io/v1", "VirtualMachineInstanceMigration", "virtualmachineinstancemigrations"
)

BackendName = Literal["Virtink", "KubeVirt", "Proxmox"]


class Phase(StrEnum):
    """Virtink's phases, which serve for every backend, and one of our own."""

    PENDING = "Pending"
    SCHEDULING = "Scheduling"
    SCHEDULED = "Scheduled"
    TARGET_READY = "TargetReady"
    RUNNING = "Running"
    SENT = "Sent"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    CANCELLED = "Cancelled"


FINAL_PHASES = (Phase.SUCCEEDED, Phase.FAILED, Phase.CANCELLED)


class _RetryOptions(Spec):
    timeout_seconds: int = Field(default=1800, ge=1, le=_WEEK)
    """How long moving one VM may take, retries included. After that it is cancelled."""
    retries: int = Field(default=2, ge=0, le=10)
    """How often a move is repeated after a failure that left the guest running where it was."""
    cancelled: bool = False
    """Set it to cancel, and keep the object to read the result."""


class LiveMigrationSpec(_RetryOptions):
    vm_name: str = Field(pattern=DNS_NAME)
    """The VirtualMachine object, or for KubeVirt its instance."""
    backend: BackendName | None = None
    """Needed only where more than one backend has a VM of this name."""
    target_node: str | None = Field(default=None, pattern=DNS_NAME)
    """Where to go; by default a node is chosen. Virtink cannot be steered."""


class LiveMigrationStatus(Status):
    phase: str | None = None
    reason: str | None = None
    backend: str | None = None
    source_node_name: str | None = None
    target_node_name: str | None = None
    attempts: int | None = None
    started_at: str | None = None
    vm_name: str | None = None
    vm_uid: str | None = Field(default=None, alias="vmUID")
    source_instance: str | None = None
    """The run of the VM that is to be moved. One that restarted since is left alone."""


class NodeEvacuationSpec(_RetryOptions):
    node_name: str = Field(pattern=DNS_NAME)
    """The Kubernetes node to cordon and empty."""
    max_parallel: int = Field(default=5, ge=1, le=100)
    """A move starts only while all evacuations together run fewer than this."""
    max_parallel_per_node: int = Field(default=2, ge=1, le=100)
    """How many VMs may be leaving this node at once."""


EvacuatedVmState = Literal[
    "Waiting", "Moving", "Moved", "Gone", "Unmigratable", "Failed", "Cancelled"
]


class EvacuatedVm(Model):
    id: str
    """Backend, namespace and name, joined by slashes."""
    state: EvacuatedVmState = "Waiting"
    target_node_name: str = ""
    reason: str = ""
    message: str = ""


class NodeEvacuationStatus(Status):
    phase: str | None = None
    node_name: str | None = None
    progress: str | None = None
    vms: list[EvacuatedVm] | None = None


def is_finished(obj: Object) -> bool:
    """Whether a migration or an evacuation shows its result."""
    return dig(obj, "status", "phase") in (*FINAL_PHASES, "Incomplete")


_PHASE = Column("Status", ".status.phase")

LIVE_MIGRATION = Kind(
    _API_VERSION,
    "LiveMigration",
    "livemigrations",
    features=("migration",),
    cli_name="migration",
    is_finished=is_finished,
    schema=Schema(
        LiveMigrationSpec,
        LiveMigrationStatus,
        columns=(
            Column("VM", ".spec.vmName"),
            Column("Source", ".status.sourceNodeName"),
            Column("Target", ".status.targetNodeName"),
            _PHASE,
            Column("Reason", ".status.reason"),
            MESSAGE_COLUMN,
        ),
    ),
    # A transfer that was reported as failed may yet be seen to end well.
    is_final=lambda obj: dig(obj, "status", "phase") == Phase.SUCCEEDED,
)

NODE_EVACUATION = Kind(
    _API_VERSION,
    "NodeEvacuation",
    "nodeevacuations",
    features=("migration",),
    cli_name="evacuation",
    is_finished=is_finished,
    namespaced=False,
    schema=Schema(
        NodeEvacuationSpec,
        NodeEvacuationStatus,
        columns=(
            Column("Node", ".spec.nodeName"),
            _PHASE,
            Column("Moved", ".status.progress"),
            MESSAGE_COLUMN,
        ),
    ),
    list_keys={"vms": "id"},
    is_final=is_finished,
)

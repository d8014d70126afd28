"""kubemox's VirtualMachineSnapshot and VirtualMachineSnapshotPolicy."""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, PositiveInt, model_validator

from wherry.resources.conditions import Status
from wherry.resources.kind import MESSAGE_COLUMN, Column, Schema
from wherry.resources.models import Model, Spec
from wherry.resources.objects import Object, dig
from wherry.resources.proxmox import ConnectionRef, PrunedSpec, kubemox_kind
from wherry.util.names import DNS_NAME, digest


def _not_reserved(name: str) -> str:
    if name.lower() in ("current", "pending"):
        raise ValueError("is a name that Proxmox reserves")
    return name


SnapshotName = Annotated[
    str, Field(pattern=r"^[a-zA-Z][-_a-zA-Z0-9]{1,39}$"), AfterValidator(_not_reserved)
]
_LabelText = Annotated[str, Field(pattern=r"^[-_./a-zA-Z0-9]*$")]


class SnapshotSpec(PrunedSpec):
    virtual_machine_name: str = Field(pattern=DNS_NAME)
    """The name of the VirtualMachine object."""
    snapshot_name: SnapshotName | None = None
    """By default it is made from the time at which this object was created."""
    deletion_policy: Literal["Retain", "Delete"] = "Retain"
    """Whether deleting this object deletes the snapshot."""
    connection_ref: ConnectionRef | None = None
    """Has no effect. The machine's connection is used."""
    timestamp: str | None = None
    """Has no effect. See status.takenAt."""


class SnapshotStatus(Status):
    status: str | None = None
    error_message: str | None = None
    snapshot_name: str | None = None
    virtual_machine_name: str | None = None
    taken_at: str | None = None


class Requirement(Spec):
    key: _LabelText = Field(min_length=1)
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: list[_LabelText] = []

    @model_validator(mode="after")
    def _values_fit(self) -> Self:
        if bool(self.values) != (self.operator in ("In", "NotIn")):
            raise ValueError("In and NotIn need values, and the other operators take none")
        return self

    def __str__(self) -> str:
        if self.values:
            return f"{self.key} {self.operator.lower()} ({','.join(self.values)})"
        return self.key if self.operator == "Exists" else f"!{self.key}"


class LabelSelector(Spec):
    match_labels: dict[_LabelText, _LabelText] = {}
    match_expressions: list[Requirement] = []

    def __str__(self) -> str:
        """As the API server reads it."""
        equal = (f"{key}={value}" for key, value in self.match_labels.items())
        return ",".join([*equal, *map(str, self.match_expressions)])


class NamespaceSelector(Spec):
    namespaces: list[str] = []


class PolicySpec(Spec):
    snapshot_schedule: str = ""
    """Cron, in UTC unless it begins with CRON_TZ=. Also @daily and @every 6h."""
    label_selector: LabelSelector = LabelSelector()
    """An empty one selects every machine."""
    namespace_selector: NamespaceSelector = NamespaceSelector()
    """Applies only to machines that have a namespace."""
    keep: PositiveInt | None = None
    """How many of this policy's snapshots each machine keeps. By default, all."""
    connection_ref: ConnectionRef | None = None
    """Has no effect. Each machine's connection is used."""

    @model_validator(mode="after")
    def _scheduled(self) -> Self:
        if not self.snapshot_schedule.strip():
            raise ValueError("snapshotSchedule is required")
        return self


class PolicyRun(Model):
    time: str
    taken: int
    failed: int
    pruned: int


class PolicyStatus(Status):
    last_run: PolicyRun | None = None


_SNAPSHOT_COLUMNS = (
    Column("Machine", ".spec.virtualMachineName"),
    Column("Snapshot", ".status.snapshotName"),
    Column("Status", ".status.status"),
    MESSAGE_COLUMN,
)
_POLICY_COLUMNS = (
    Column("Schedule", ".spec.snapshotSchedule"),
    Column("Keep", ".spec.keep", "integer"),
    Column("Last run", ".status.lastRun.time", "date"),
    Column("Failed", ".status.lastRun.failed", "integer"),
    MESSAGE_COLUMN,
)
PROXMOX_SNAPSHOT = kubemox_kind(
    "VirtualMachineSnapshot",
    "virtualmachinesnapshots",
    Schema(SnapshotSpec, SnapshotStatus, _SNAPSHOT_COLUMNS),
    namespaced=True,
)
PROXMOX_POLICY = kubemox_kind(
    "VirtualMachineSnapshotPolicy",
    "virtualmachinesnapshotpolicies",
    Schema(PolicySpec, PolicyStatus, _POLICY_COLUMNS),
    namespaced=True,
)


def is_taken(snapshot: Object) -> bool:
    return bool(dig(snapshot, "status", "status") == "Created")


def snapshot_name(time: datetime, owner_uid: str) -> str:
    """The digest keeps two owners apart within one second."""
    return f"snapshot_{time:%Y_%m_%dT%H_%M_%S}_{digest(owner_uid, length=6)}"

"""The workflows and activities of machines, and a VM as every provider describes it."""

from typing import Literal, Self

from pydantic import Field, model_validator

from wherry.contracts.base import ActivityDef, Owned, State, WorkflowDef
from wherry.resources.models import Answer, Model, Spec
from wherry.resources.objects import Object, dig

MACHINE_VERB = "machine"

ProviderName = Literal["proxmox", "nutanix", "proxmox-container", "proxmox-template"]

# Failures that only an edit of the object can cure. After any other, its run tries again.
NEEDS_EDIT = frozenset(
    {"InvalidSpec", "ShrinkRefused", "InvalidConfiguration", "InstanceMissing", "ImageChanged"}
)


class MachineDefinition(Spec):
    """A machine that has no custom resource."""

    provider: ProviderName
    name: str = Field(min_length=1)
    namespace: str | None = None
    """Where its Secrets are. Defaults to the system namespace."""
    spec: Object
    """The spec of the provider's kind, or for Nutanix a NutanixMachineProviderConfig."""
    labels: dict[str, str] = {}
    key: str | None = Field(default=None, pattern=r"^\S{1,200}$")
    """Marks the VM as this machine's; one key has one VM. Defaults to namespace/name."""

    @model_validator(mode="after")
    def _no_password(self) -> Self:
        parts = self.spec, self.spec.get("template"), self.spec.get("vmSpec")
        passwords = [dig(part, "cloudInitConfig", "password") for part in parts]
        if any(passwords) or dig(self.spec, "additionalConfig", "cipassword"):
            raise ValueError("a password would be stored in history; use passwordFrom")
        return self

    @property
    def identity(self) -> str:
        return self.key or f"{self.namespace or ''}/{self.name}"


class MachineRequest(Owned):
    """Names a machine by `owner` or by `machine`.

    Activities read an owner's spec for themselves, because it may hold a password.
    """

    machine: MachineDefinition | None = None
    vm_id: str | None = None
    """The VM's id, if known. Without it or an owner, the VM is sought by name and marker."""
    reservation: str | None = None
    """What makes creating repeatable: a Proxmox guest id, or the seed of a Nutanix request id."""
    undoing: bool = False
    """The VM is destroyed because its creation failed, and not because anyone asked."""

    @model_validator(mode="after")
    def _one_subject(self) -> Self:
        if (self.owner is None) == (self.machine is None):
            raise ValueError("give exactly one of owner and machine")
        return self


class Vm(Answer):
    id: str
    name: str
    location: str
    """The Proxmox node, or the id of the Nutanix cluster."""
    state: str
    """running, stopped, paused or unknown. A finished template has the state template."""
    cpus: int | None = None
    memory_mib: int | None = None
    uptime_seconds: int | None = None
    addresses: list[str] = []
    os: str | None = None


MachineAction = Literal["nothing", "observe", "create", "update", "replace", "delete", "release"]


class MachineAssessment(Model):
    """What a machine calls for."""

    action: MachineAction
    vm_id: str | None = None
    used_reservation: str | None = Field(default=None, alias="spent")
    """A reservation that must not be used again."""
    version: str | None = None
    """Stands for the state of the owner that was examined."""


class MachineOutcome(MachineRequest):
    """How a pass ended."""

    state: State = "Ready"
    reason: str = "Ready"
    message: str = ""
    version: str | None = None


class SurveyRequest(Owned):
    provider: ProviderName
    schedule: str | None = None
    """The Schedule that started the run. The run then goes on surveying at that one's interval."""


class SurveyResult(Answer):
    machines: int
    listings: int
    woken: int


class ConnectionRequest(Owned):
    pass


RECONCILE_MACHINE = WorkflowDef("ReconcileMachine", MachineRequest, type(None), is_job=True)
CREATE_MACHINE = WorkflowDef("CreateMachine", MachineRequest, Vm, is_job=True)
DELETE_MACHINE = WorkflowDef("DeleteMachine", MachineRequest, type(None), is_job=True)
SURVEY_MACHINES = WorkflowDef("SurveyMachines", SurveyRequest, SurveyResult)
TEND_CONNECTION = WorkflowDef("TendConnection", ConnectionRequest, type(None))

EXAMINE_MACHINE = ActivityDef("ExamineMachine", MachineRequest, MachineAssessment, local_first=True)
RESERVE_VM = ActivityDef("ReserveVm", MachineRequest, str, local_first=True)
CREATE_VM = ActivityDef("CreateVm", MachineRequest, str)
"""Gives the VM's id, or an empty string if someone else took what was reserved."""
CONFIGURE_VM = ActivityDef("ConfigureVm", MachineRequest, type(None))
DESCRIBE_VM = ActivityDef("DescribeVm", MachineRequest, Vm, local_first=True)
PUBLISH_MACHINE = ActivityDef("PublishMachine", MachineOutcome, type(None), local_first=True)
VACATE_MACHINE = ActivityDef("VacateMachine", MachineRequest, type(None), local_first=True)
DESTROY_VM = ActivityDef("DestroyVm", MachineRequest, type(None))
RELEASE_MACHINE = ActivityDef(
    "ReleaseMachine", MachineRequest, type(None), local_first=True, retry_forever=True
)
SURVEY_VMS = ActivityDef("SurveyVms", SurveyRequest, SurveyResult)
CHECK_CONNECTION = ActivityDef("CheckConnection", ConnectionRequest, type(None), retry_forever=True)

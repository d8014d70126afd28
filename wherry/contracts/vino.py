"""The workflows and activities that deploy and remove libvirt."""

from datetime import datetime
from typing import Literal, Self

from pydantic import Field, model_validator

from wherry.contracts.base import ActivityDef, Failure, Owned, WorkflowDef
from wherry.resources.models import Answer, Model
from wherry.resources.vino import VinoSpec
from wherry.util.names import DNS_LABEL, DNS_NAME

NO_MATCHING_NODES = "NoMatchingNodes"


class VinoTarget(Owned):
    """Names the DaemonSet and the ConfigMap."""

    namespace: str = Field(pattern=DNS_LABEL)
    name: str = Field(pattern=DNS_NAME)

    @property
    def path(self) -> str:
        return f"{self.namespace}/{self.name}"


class VinoRequest(VinoTarget):
    spec: VinoSpec | None = None
    """Required without an owner. An owner's spec is read afresh in each pass."""

    @model_validator(mode="after")
    def _has_a_spec(self) -> Self:
        if self.spec is None and self.owner is None:
            raise ValueError("spec is required")
        return self


class VinoResult(Answer):
    outcome: Literal["Ready", "Removed"]
    namespace: str
    name: str
    ready_nodes: int = 0
    hosts: int = 0
    ignored_fields: list[str] = []
    warnings: list[str] = []


class ReadVinoResult(Model):
    """What the Vino asks for now: a spec, its removal, or something invalid."""

    spec: VinoSpec | None = None
    problem: Failure | None = None
    generation: int | None = None
    lacks_finalizer: bool = False
    has_hosts: bool = False
    """It asks for BareMetalHosts, or has had some."""


class ApplyInput(VinoTarget):
    spec: VinoSpec


class ApplyResult(Model):
    revision: str
    """The DaemonSet's UID and generation."""
    ignored_fields: list[str] = []
    warnings: list[str] = []


class Rollout(Model):
    """How far the DaemonSet's current pods have come."""

    revision: str | None = None
    """None if the DaemonSet is gone."""
    desired: int = 0
    ready: int = 0
    complete: bool = False
    blocked_by: str | None = None
    """A reason, if waiting alone cannot complete it."""
    message: str


class RolloutMemo(Model):
    """Carries a long rollout into the next run, so that its timeout does not start again."""

    first_seen: dict[str, datetime] = {}
    applied: ApplyResult | None = None


class AwaitRolloutInput(VinoTarget):
    seen: Rollout
    seconds: float


DEPLOY_VINO = WorkflowDef("DeployVino", VinoRequest, VinoResult, is_job=True)
REMOVE_VINO = WorkflowDef("RemoveVino", VinoTarget, VinoResult, is_job=True)

READ_VINO = ActivityDef("ReadVino", VinoRequest, ReadVinoResult, local_first=True)
APPLY_CONFIG_MAP = ActivityDef("ApplyVinoConfigMap", ApplyInput, type(None), local_first=True)
APPLY_DAEMON_SET = ActivityDef("ApplyVinoDaemonSet", ApplyInput, ApplyResult, local_first=True)
INSPECT_ROLLOUT = ActivityDef("InspectVinoRollout", VinoTarget, Rollout, local_first=True)
AWAIT_ROLLOUT = ActivityDef("AwaitVinoRollout", AwaitRolloutInput, type(None))
DELETE_OBJECTS = ActivityDef(
    "DeleteVinoObjects", VinoTarget, VinoResult, local_first=True, retry_forever=True
)

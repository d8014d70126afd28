"""The workflows that move running VMs, and their activities."""

from datetime import datetime
from typing import Literal

from pydantic import Field, PositiveInt

from wherry.contracts.base import ActivityDef, Failure, Owned, WorkflowDef
from wherry.resources.kind import ObjectRef
from wherry.resources.migrations import (
    FINAL_PHASES,
    BackendName,
    EvacuatedVm,
    LiveMigrationSpec,
    NodeEvacuationSpec,
    Phase,
)
from wherry.resources.models import Answer, Model
from wherry.util.names import DNS_LABEL

RUN_LOCK_PREFIX = "wherry/"
"""Begins the lock id of a run without an owner; its workflow id follows."""


def lock_id_of(owner: ObjectRef | None, workflow_id: str) -> str:
    """What a run marks its locks and objects with. A run that resumes it has the same."""
    return owner.uid if owner else RUN_LOCK_PREFIX + workflow_id


class EvacuationLimits(Model):
    """Makes a migration part of an evacuation: the VM is moved only if it is on `node`."""

    node: str
    max_parallel: PositiveInt
    max_parallel_per_node: PositiveInt


class MigrationRequest(Owned):
    namespace: str = Field(default="default", pattern=DNS_LABEL)
    spec: LiveMigrationSpec
    evacuation: EvacuationLimits | None = Field(default=None, alias="departure")


class MigrationResult(Answer):
    outcome: Literal["Migrated", "NotNeeded", "AlreadyFinished"]
    backend: BackendName | None = None
    source_node: str | None = None
    target_node: str | None = None
    attempts: int = 0


class EvacuationRequest(Owned):
    spec: NodeEvacuationSpec


class EvacuationResult(Answer):
    outcome: Literal["Evacuated", "Incomplete", "AlreadyFinished"]
    vms: list[EvacuatedVm] = []


class SweepRequest(Owned):
    namespace: str
    vm_name: str


MIGRATE_VM = WorkflowDef("MigrateVirtualMachine", MigrationRequest, MigrationResult, is_job=True)
EVACUATE_NODE = WorkflowDef("EvacuateNode", EvacuationRequest, EvacuationResult, is_job=True)
SWEEP_MIGRATION_LOCK = WorkflowDef("SweepMigrationLock", SweepRequest, bool)


class MigratableVm(Model):
    """A VM as it was found."""

    backend: BackendName
    namespace: str
    name: str
    uid: str
    node: str = ""
    instance: str = ""
    """Tells this run of the VM from one that was started later."""
    held_by: str | None = None
    """The lock id of the migration that has it now."""
    blocker: Failure | None = Field(default=None, alias="obstacle")
    settling: bool = False
    """The blocker is about to go: the VM is starting, or its last migration is ending."""

    @property
    def path(self) -> str:
        return f"{self.namespace}/{self.name}"


class MigrationAttempt(Owned):
    """One attempt at moving one guest."""

    guest: MigratableVm
    lock_id: str = Field(alias="ticket")
    attempt: int = 1
    target_node: str | None = None
    started_at: datetime
    deadline: datetime


class MigrationStatus(Model):
    """Where a move stands. In a final phase, the backend knows where the guest runs."""

    phase: Phase
    target_node: str | None = None
    note: str = ""
    """Why it does not advance, if that is known."""
    failure: Failure | None = None
    retryable: bool = False
    """It failed, and the guest runs on where it was."""
    overdue: bool = False

    @property
    def is_final(self) -> bool:
        return self.phase in FINAL_PHASES

    @classmethod
    def failed(cls, reason: str, message: str, *, retryable: bool = False) -> "MigrationStatus":
        failure = Failure(reason=reason, message=message)
        return cls(phase=Phase.FAILED, failure=failure, retryable=retryable)


class FollowInput(Owned):
    move: MigrationAttempt
    seen: MigrationStatus | None = None
    """The activity returns when it sees something else."""
    abort: bool = False
    """Stop the move, if and when that is safe."""


class InspectInput(MigrationRequest):
    lock_id: str = Field(alias="ticket")
    deadline: datetime
    was_locked: bool = False


class EarlierMigration(Model):
    """What the owner's status tells of a run that was terminated."""

    finished: bool = False
    guest: MigratableVm | None = None
    attempt: int = 1
    started_at: datetime | None = None
    locked_on: str | None = None
    """The source node of a VirtualMachineMigration that has had the lock."""


class MigrationSlotInput(Owned):
    evacuation: EvacuationLimits = Field(alias="departure")


class EarlierEvacuation(Model):
    finished: bool = False
    node: str | None = None
    vms: list[EvacuatedVm] = []


class NodeInput(Owned):
    node: str
    uncordon: bool = False


class NodeVms(Model):
    guests: list[MigratableVm]


class AwaitRunInput(Owned):
    workflow_id: str


class AwaitRunResult(Model):
    result: MigrationResult | None = None


class BeginResult(Model):
    failure: Failure | None = None


class StaleLockResult(Model):
    move: MigrationAttempt | None = None


_NONE = type(None)

RECOVER_MIGRATION = ActivityDef(
    "RecoverMigration", MigrationRequest, EarlierMigration, local_first=True
)
TAKE_MIGRATION_TURN = ActivityDef("TakeMigrationTurn", MigrationSlotInput, _NONE)
END_MIGRATION_TURN = ActivityDef(
    "EndMigrationTurn", MigrationSlotInput, _NONE, local_first=True, retry_forever=True
)
INSPECT_GUEST = ActivityDef("InspectGuest", InspectInput, MigratableVm)
BEGIN_MOVE = ActivityDef("BeginMove", MigrationAttempt, BeginResult)
FOLLOW_MOVE = ActivityDef("FollowMove", FollowInput, MigrationStatus, retry_forever=True)
RELEASE_GUEST = ActivityDef(
    "ReleaseGuest", MigrationAttempt, bool, local_first=True, retry_forever=True
)
FIND_STALE_LOCK = ActivityDef("FindStaleLock", SweepRequest, StaleLockResult, local_first=True)

RECOVER_EVACUATION = ActivityDef("RecoverEvacuation", Owned, EarlierEvacuation, local_first=True)
CORDON_NODE = ActivityDef("CordonNode", NodeInput, _NONE, local_first=True)
LIST_RESIDENTS = ActivityDef("ListResidents", NodeInput, NodeVms, local_first=True)
AWAIT_RUN = ActivityDef("AwaitRun", AwaitRunInput, AwaitRunResult)
RELEASE_NODE = ActivityDef("ReleaseNode", NodeInput, _NONE, local_first=True, retry_forever=True)

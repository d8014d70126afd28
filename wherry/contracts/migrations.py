"""The workflows that move running VMs, and their steps."""

from datetime import datetime
from typing import Literal

from pydantic import Field, PositiveInt

from wherry.contracts.base import Failure, Flow, Owned, Step
from wherry.resources.kind import ObjectRef
from wherry.resources.migrations import (
    FINAL_PHASES,
    BackendName,
    Evacuee,
    LiveMigrationSpec,
    NodeEvacuationSpec,
    Phase,
)
from wherry.resources.models import Answer, Model
from wherry.util.names import DNS_LABEL

RUN_TICKET = "wherry/"
"""Begins the ticket of a run without an owner; its workflow id follows."""


def ticket_of(owner: ObjectRef | None, workflow_id: str) -> str:
    """What a run marks its locks and objects with. A run that resumes it has the same."""
    return owner.uid if owner else RUN_TICKET + workflow_id


class Departure(Model):
    """Makes a migration part of an evacuation: the VM is moved only if it is on `node`."""

    node: str
    max_parallel: PositiveInt
    max_parallel_per_node: PositiveInt


class MigrationRequest(Owned):
    namespace: str = Field(default="default", pattern=DNS_LABEL)
    spec: LiveMigrationSpec
    departure: Departure | None = None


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
    vms: list[Evacuee] = []


class StaleLock(Owned):
    namespace: str
    vm_name: str


MIGRATE_VM = Flow("MigrateVirtualMachine", MigrationRequest, MigrationResult)
EVACUATE_NODE = Flow("EvacuateNode", EvacuationRequest, EvacuationResult)
SWEEP_LOCK = Flow("SweepMigrationLock", StaleLock, bool)


class Guest(Model):
    """A VM as it was found."""

    backend: BackendName
    namespace: str
    name: str
    uid: str
    node: str = ""
    instance: str = ""
    """Tells this run of the VM from one that was started later."""
    held_by: str | None = None
    """The ticket of the migration that has it now."""
    obstacle: Failure | None = None
    settling: bool = False
    """The obstacle is about to go: the VM is starting, or its last migration is ending."""

    @property
    def path(self) -> str:
        return f"{self.namespace}/{self.name}"


class Move(Owned):
    """One attempt at moving one guest."""

    guest: Guest
    ticket: str
    attempt: int = 1
    target_node: str | None = None
    started_at: datetime
    deadline: datetime


class Sighting(Model):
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
    def failed(cls, reason: str, message: str, *, retryable: bool = False) -> "Sighting":
        failure = Failure(reason=reason, message=message)
        return cls(phase=Phase.FAILED, failure=failure, retryable=retryable)


class Following(Owned):
    move: Move
    seen: Sighting | None = None
    """The step returns when it sees something else."""
    abort: bool = False
    """Stop the move, if and when that is safe."""


class Inspection(MigrationRequest):
    ticket: str
    deadline: datetime
    was_locked: bool = False


class EarlierMigration(Model):
    """What the owner's status tells of a run that was terminated."""

    finished: bool = False
    guest: Guest | None = None
    attempt: int = 1
    started_at: datetime | None = None
    locked_on: str | None = None
    """The source node of a VirtualMachineMigration that has had the lock."""


class Turn(Owned):
    departure: Departure


class EarlierEvacuation(Model):
    finished: bool = False
    node: str | None = None
    vms: list[Evacuee] = []


class NodeOrder(Owned):
    node: str
    uncordon: bool = False


class Residents(Model):
    guests: list[Guest]


class OtherRun(Owned):
    workflow_id: str


class OtherOutcome(Model):
    result: MigrationResult | None = None


class Refusal(Model):
    failure: Failure | None = None


class Orphan(Model):
    move: Move | None = None


_NONE = type(None)

RECOVER_MIGRATION = Step("RecoverMigration", MigrationRequest, EarlierMigration, quick=True)
TAKE_TURN = Step("TakeMigrationTurn", Turn, _NONE)
END_TURN = Step("EndMigrationTurn", Turn, _NONE, quick=True, persistent=True)
INSPECT_GUEST = Step("InspectGuest", Inspection, Guest)
BEGIN_MOVE = Step("BeginMove", Move, Refusal)
FOLLOW_MOVE = Step("FollowMove", Following, Sighting, persistent=True)
RELEASE_GUEST = Step("ReleaseGuest", Move, bool, quick=True, persistent=True)
FIND_STALE_LOCK = Step("FindStaleLock", StaleLock, Orphan, quick=True)

RECOVER_EVACUATION = Step("RecoverEvacuation", Owned, EarlierEvacuation, quick=True)
CORDON_NODE = Step("CordonNode", NodeOrder, _NONE, quick=True)
LIST_RESIDENTS = Step("ListResidents", NodeOrder, Residents, quick=True)
AWAIT_RUN = Step("AwaitRun", OtherRun, OtherOutcome)
RELEASE_NODE = Step("ReleaseNode", NodeOrder, _NONE, quick=True, persistent=True)

"""The workflows and activities of those kubemox kinds that are not guests."""

from datetime import datetime
from typing import Literal, Self

from pydantic import model_validator

from wherry.contracts.base import ActivityDef, Owned, WorkflowDef
from wherry.contracts.machines import MachineDefinition
from wherry.resources.kind import ObjectRef
from wherry.resources.models import Answer, Model
from wherry.resources.proxmox_snapshots import SnapshotName


def schedule_id(policy: ObjectRef) -> str:
    """Short enough for the ids of its runs, to which Temporal appends the time."""
    return f"snapshots/{policy.path[:150]}/{policy.uid}"


class ObjectRequest(Owned):
    """Activities read the owner's spec for themselves, so they act on what it says now."""

    owner: ObjectRef


ObjectAction = Literal["nothing", "apply", "hold", "remove"]


class ObjectAssessment(Model):
    action: ObjectAction
    version: str = ""
    """Stands for the state of the owner that was examined."""


class SetProgress(Model):
    members: int = 0
    settled: bool = True


class SnapshotRequest(Owned):
    """A snapshot of a machine that has no custom resource."""

    machine: MachineDefinition
    name: SnapshotName

    @model_validator(mode="after")
    def _of_a_proxmox_vm(self) -> Self:
        if self.machine.provider != "proxmox":
            raise ValueError("only a machine of the provider proxmox can have snapshots")
        return self


class Snapshot(Answer):
    name: str
    vm_id: str
    taken_at: datetime


class PolicyTick(ObjectRequest):
    time: datetime
    """Names this tick's snapshots."""


RECONCILE_SET = WorkflowDef("ReconcileMachineSet", ObjectRequest, type(None))
RECONCILE_SNAPSHOT = WorkflowDef("ReconcileSnapshot", ObjectRequest, type(None))
RECONCILE_POLICY = WorkflowDef("ReconcileSnapshotPolicy", ObjectRequest, type(None))
RECONCILE_DOWNLOAD = WorkflowDef("ReconcileDownload", ObjectRequest, type(None))
RUN_POLICY = WorkflowDef("RunSnapshotPolicy", ObjectRequest, type(None))
SNAPSHOT_MACHINE = WorkflowDef("SnapshotMachine", SnapshotRequest, Snapshot, is_job=True)

EXAMINE_OBJECT = ActivityDef("ExamineObject", ObjectRequest, ObjectAssessment, local_first=True)
SYNC_MEMBERS = ActivityDef("SyncMembers", ObjectRequest, SetProgress)
REMOVE_MEMBERS = ActivityDef("RemoveMembers", ObjectRequest, SetProgress)
TAKE_SNAPSHOT = ActivityDef("TakeSnapshot", ObjectRequest, type(None))
REMOVE_SNAPSHOT = ActivityDef("RemoveSnapshot", ObjectRequest, type(None))
SNAPSHOT_VM = ActivityDef("SnapshotVm", SnapshotRequest, Snapshot)
SCHEDULE_POLICY = ActivityDef("SchedulePolicy", ObjectRequest, type(None))
UNSCHEDULE_POLICY = ActivityDef("UnschedulePolicy", ObjectRequest, type(None))
REQUEST_SNAPSHOTS = ActivityDef("RequestSnapshots", PolicyTick, type(None))
AWAIT_SNAPSHOTS = ActivityDef("AwaitSnapshots", PolicyTick, type(None))
PRUNE_SNAPSHOTS = ActivityDef("PruneSnapshots", PolicyTick, type(None))
FETCH_FILE = ActivityDef("FetchFile", ObjectRequest, type(None))
REMOVE_FILES = ActivityDef("RemoveFiles", ObjectRequest, type(None))

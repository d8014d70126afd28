"""The activities that a warm import has besides those of any import."""

from datetime import datetime
from typing import Literal, cast

from wherry.contracts.base import ActivityDef, Failure
from wherry.contracts.imports import CopyInput, FailureInput, ImportInput, ResolvedImport
from wherry.resources.models import Model
from wherry.resources.objects import Object
from wherry.resources.warm import Rehearsal, WarmStatus

REHEARSE_SIGNAL = "rehearse"
WARM_QUERY = "warm"

CUTOVER_FAILED = "CutoverFailed"
DATASTORE_LOW = "DatastoreLow"
DISK_RESIZED = "DiskResized"
FOREIGN_SNAPSHOT = "ForeignSnapshot"
NOT_CONVERGING = "NotConverging"
READER_MISMATCH = "ReaderMismatch"
TRACKING_RESET = "TrackingReset"

FINAL_REASONS = frozenset(
    {
        "AlreadyFinished",
        "AlreadyImported",
        "BothRunning",
        "ClaimLost",
        "JournalClosed",
        "SourceVmNotFound",
        "TargetHasRun",
        READER_MISMATCH,
    }
)
"""These end a warm import. After any other failure the copy is kept, and the passes go on."""

Step = Literal["Pass", "Rehearsal", "Cutover", "Shutdown"]
"""`Shutdown` is a cutover that has asked for the shutdown already."""


class Setback(Model):
    failure: Failure
    at: datetime
    count: int
    """Of failures in a row. Each doubles the pause."""


class NextStepInput(ImportInput):
    setbacks: dict[Step, Setback] = {}


class NextStep(Model):
    step: Step
    rehearsal: Rehearsal | None = None


class PassInput(ImportInput):
    is_for_cutover: bool = False
    """Then it follows another at once, and its own time is the estimate of the last pass's."""


class PassResult(Model):
    status: WarmStatus
    summary: str
    may_cut_over: bool
    """Whether the copy is in sync, and verified or to be compared in full."""
    excess_seconds: float = 0
    """By which the estimate, without any full comparison, lies above maxDowntimeSeconds."""
    handover_seconds: float = 0
    """The part of the estimate in which the volumes move from the transfer pod to the new VM."""


class RehearsalInput(ImportInput):
    rehearsal: Rehearsal


class SignalInput(ImportInput):
    patch: Object
    """What the signal stands for in the spec."""


class Resumed(Model):
    resolved: ResolvedImport
    """With its approval withdrawn."""
    status: WarmStatus


WAIT_FOR_NEXT_STEP = ActivityDef("WaitForNextStep", NextStepInput, NextStep)
RECORD_SIGNAL = ActivityDef("RecordSignal", SignalInput, type(None), local_first=True)
WAIT_FOR_PASS_SLOT = ActivityDef("WaitForPassSlot", NextStepInput, bool)
RELEASE_PASS_SLOT = ActivityDef(
    "ReleasePassSlot", ImportInput, type(None), local_first=True, retry_forever=True
)
COPY_PASS = ActivityDef("CopyPass", PassInput, PassResult)
COPY_LAST_PASS = ActivityDef("CopyLastPass", CopyInput, WarmStatus)
REMOVE_SNAPSHOTS = ActivityDef("RemoveSnapshots", ImportInput, type(None))
REHEARSE = ActivityDef("Rehearse", RehearsalInput, WarmStatus)
NOTE_FAILED_CUTOVER = ActivityDef(
    "NoteFailedCutover", FailureInput, bool, local_first=True, retry_forever=True
)
RESUME_PASSES: ActivityDef[ImportInput, Resumed | None] = ActivityDef(
    "ResumePasses", ImportInput, cast(type[Resumed], Resumed | None), retry_forever=True
)

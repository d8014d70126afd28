"""The import workflow and its steps."""

from datetime import datetime
from typing import Literal

from pydantic import ConfigDict, Field, field_serializer

from wherry.contracts.base import Failure, Flow, Owned, Step
from wherry.contracts.sources import SourceAddress, SourceVm
from wherry.resources.imports import Finding, Hold, ImportSpec
from wherry.resources.models import Answer, Model
from wherry.resources.objects import Object
from wherry.util.names import DNS_LABEL

DISK_PROGRESS_SIGNAL = "disk-progress"

# Reasons that the workflow acts on.
BOTH_RUNNING = "BothRunning"
GATE_SHUT = "GateShut"
JOURNAL_CLOSED = "JournalClosed"
OFF_TOO_LONG = "SourceOffTooLong"
STALE_COPY = "StaleCopy"
VOLUME_FAILED = "VolumeFailed"


class ImportRequest(Owned):
    model_config = ConfigDict(extra="forbid")

    namespace: str = Field(default="default", pattern=DNS_LABEL)
    """Where the new VM goes."""
    spec: ImportSpec


class PlannedDisk(Model):
    name: str
    volume: str
    """The name of its image or DataVolume."""
    bus: str
    capacity: int


class Plan(Model):
    """Everything that preflight settled. Later steps decide nothing again."""

    namespace: str
    spec: ImportSpec
    source: SourceAddress
    vm: SourceVm
    destination: str
    storage_class: str
    disks: list[PlannedDisk]
    manifest: Object
    """The KubeVirt VirtualMachine, halted."""

    @field_serializer("spec")
    def _without_defaults(self, spec: ImportSpec) -> Object:
        # In a dry run's result too, which an older client must be able to read.
        return spec.stored()

    @property
    def target(self) -> str:
        return str(self.manifest["metadata"]["name"])

    @property
    def claims(self) -> list[str]:
        """Each disk's PersistentVolumeClaim."""
        volumes = self.manifest["spec"]["template"]["spec"]["volumes"]
        return [volume["persistentVolumeClaim"]["claimName"] for volume in volumes]

    @property
    def spool_bytes(self) -> int:
        return sum(disk.used for disk in self.vm.disks)

    def outline(self) -> Object:
        """What a dry run shows."""
        return {
            "source": self.vm.name,
            "sourceRunning": self.vm.running,
            "destination": self.destination,
            "storageClass": self.storage_class,
            "bytesToCopy": self.spool_bytes,
            "disks": [disk.wire() for disk in self.disks],
            "virtualMachine": self.manifest,
        }


class ImportResult(Answer):
    outcome: Literal["Running", "Halted", "DryRun", "AlreadyFinished"]
    namespace: str
    name: str | None = None
    plan: Plan | None = None
    warnings: list[Finding] = []
    downtime_seconds: int | None = None


class Preflight(Model):
    plan: Plan | None = None
    """None when a finding is an error."""
    findings: list[Finding]
    generation: int | None = None


class Recovered(Model):
    """What an earlier, terminated run of the same import left."""

    finished: bool = False
    plan: Plan | None = None
    worker: str | None = None
    target_started: bool = False
    stopped_at: datetime | None = None
    downtime_seconds: int | None = None
    failure: Failure | None = None
    """Set if that run had begun to roll back."""


class Planned(Owned):
    plan: Plan


class Holding(Planned):
    point: Hold


class Stopped(Model):
    epoch: str
    """Changes whenever the source has run, which makes earlier copies of its disks stale."""
    since: datetime


class Copying(Planned):
    epoch: str


class Confirming(Planned):
    epoch: str | None = None
    """That of the copy, while the new VM has not been started on it."""


class DiskJob(Copying):
    index: int

    @property
    def disk(self) -> PlannedDisk:
        return self.plan.disks[self.index]


class DiskProgress(Model):
    index: int
    percent: int


class Exported(Model):
    directory: str
    checksum: str
    source_digest: str | None = None


class Abandoning(Owned):
    failure: Failure


class SpoolRelease(Owned):
    keep: bool = False


IMPORT_VM = Flow("ImportVirtualMachine", ImportRequest, ImportResult)

_NONE = type(None)
RECOVER = Step("RecoverImport", ImportRequest, Recovered, quick=True, persistent=True)
PREFLIGHT = Step("Preflight", ImportRequest, Preflight)
RECHECK = Step("PreflightAgain", Planned, Preflight)
CLAIM_SOURCE = Step("ClaimSource", Planned, _NONE)
AWAIT_GATE = Step("WaitAtGate", Planned, bool)
QUEUE = Step("WaitForExportSlot", Planned, bool)
RESERVE_SPOOL = Step("ReserveSpool", Planned, str)
SHUT_DOWN = Step("ShutDownSource", Planned, Stopped)
FIND_VOLUMES = Step("FindVolumes", Copying, list[int], quick=True)
EXPORT_DISK = Step("ExportDisk", DiskJob, Exported)
LEAVE_QUEUE = Step("ReleaseExportSlot", Planned, _NONE, quick=True, persistent=True)
SUBMIT_VOLUME = Step("SubmitVolume", DiskJob, _NONE)
AWAIT_VOLUME = Step("WaitForVolume", DiskJob, _NONE)
CREATE_TARGET = Step("CreateTarget", Copying, _NONE)
AWAIT_RELEASE = Step("WaitForRelease", Holding, bool)
START_TARGET = Step("StartTarget", Copying, _NONE)
AWAIT_TARGET = Step("WaitForTarget", Planned, _NONE)
CONFIRM_TARGET = Step("ConfirmTarget", Confirming, bool)

NOTE_FAILURE = Step("NoteFailure", Abandoning, bool, quick=True, persistent=True)
REMOVE_TARGET = Step("RemoveTarget", Planned, _NONE, persistent=True)
RESTORE_SOURCE = Step("RestoreSource", Planned, str, persistent=True)
REMOVE_VOLUMES = Step("RemoveVolumes", Planned, list[str], persistent=True)
TIDY_SOURCE = Step("TidySource", Planned, _NONE, persistent=True)
RELEASE_SPOOL = Step("ReleaseSpool", SpoolRelease, _NONE, persistent=True)
RELEASE_SOURCE = Step("ReleaseSource", Planned, _NONE, quick=True, persistent=True)
CLOSE_JOURNAL = Step("CloseJournal", Owned, _NONE, quick=True, persistent=True)

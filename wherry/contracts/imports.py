"""The import workflow and its activities."""

from datetime import datetime
from typing import Literal, Self

from pydantic import ConfigDict, Field, field_serializer

from wherry.contracts.base import ActivityDef, Failure, Owned, WorkflowDef
from wherry.contracts.sources import SourceAddress, SourceVm
from wherry.resources.findings import Finding
from wherry.resources.imports import Hold, ImportSpec
from wherry.resources.models import Answer, Model
from wherry.resources.objects import Object
from wherry.resources.rollback import Origin, OriginDisk
from wherry.resources.warm import WarmStatus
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
    """The import's own. The new VM goes there too, unless the spec has a `targetNamespace`."""
    spec: ImportSpec


class ResolvedDisk(Model):
    name: str
    volume: str
    """The name of its image, its DataVolume or, in a `Direct` transfer, its claim."""
    bus: str
    capacity: int
    claim: Object | None = Field(default=None, exclude_if=lambda claim: claim is None)
    """The spec of the PersistentVolumeClaim that a `Direct` transfer makes."""
    storage_class: str | None = Field(default=None, exclude_if=lambda name: name is None)
    destination: str | None = Field(default=None, exclude_if=lambda name: name is None)
    """This and the class only where `storageMapping` makes them differ from the import's."""


class ResolvedImport(Model):
    """Everything that preflight settled. Later activities decide nothing again."""

    namespace: str
    """That of the new VM, its volumes and the pods that write them."""
    own_namespace: str | None = Field(default=None, exclude_if=lambda name: name is None)
    """That of the import, if it is another."""
    spec: ImportSpec
    source: SourceAddress
    vm: SourceVm
    destination: str
    storage_class: str
    disks: list[ResolvedDisk]
    manifest: Object
    """The KubeVirt VirtualMachine, halted."""
    failed_cutovers: int = 0
    """Those that the run knows of. After a reset it may know of fewer than the journal."""

    @field_serializer("spec")
    def _without_defaults(self, spec: ImportSpec) -> Object:
        # In a dry run's result too, which an older client must be able to read.
        return spec.stored()

    @property
    def target(self) -> str:
        return str(self.manifest["metadata"]["name"])

    @property
    def home(self) -> str:
        """The import's namespace."""
        return self.own_namespace or self.namespace

    def destination_of(self, disk: ResolvedDisk) -> str:
        return disk.destination or self.destination

    def class_of(self, disk: ResolvedDisk) -> str:
        """Empty for the cluster's default."""
        if disk.claim:
            return str(disk.claim["storageClassName"])
        return self.storage_class if disk.storage_class is None else disk.storage_class

    @property
    def pvc_names(self) -> list[str]:
        """One for each disk."""
        volumes = self.manifest["spec"]["template"]["spec"]["volumes"]
        return [volume["persistentVolumeClaim"]["claimName"] for volume in volumes]

    @property
    def spool_bytes(self) -> int:
        return sum(disk.used for disk in self.vm.disks)

    def origin(self) -> Origin:
        return Origin(
            **self.vm.model_dump(include={"id", "name", "identity", "firmware_uuid"}),
            was_running=self.vm.running,
            disks=[OriginDisk(id=disk.id, capacity=disk.capacity) for disk in self.vm.disks],
            target_namespace=self.namespace,
        )

    def outline(self) -> Object:
        """What a dry run shows."""
        return {
            "source": self.vm.name,
            "sourceRunning": self.vm.running,
            "destination": self.destination,
            "transfer": self.spec.transfer or "Image",
            **({"warm": self.spec.warm.wire()} if self.spec.warm else {}),
            **({"convertGuest": True} if self.spec.convert_guest else {}),
            "storageClass": self.storage_class,
            "bytesToCopy": self.spool_bytes,
            "disks": [disk.wire() | {"storageClass": self.class_of(disk)} for disk in self.disks],
            "nics": [nic.stored() for nic in self.vm.nics],
            "virtualMachine": self.manifest,
        }


class ImportResult(Answer):
    outcome: Literal["Running", "Halted", "DryRun", "AlreadyFinished"]
    namespace: str
    name: str | None = None
    plan: ResolvedImport | None = None
    warnings: list[Finding] = []
    downtime_seconds: int | None = None
    proved: list[str] = Field(default=[], exclude_if=lambda proved: not proved)
    """What `guestCheck` has shown."""
    message: str | None = Field(default=None, exclude=True)
    """How both VMs were left, for the Temporal UI."""
    origin: Origin | None = Field(default=None, exclude=True)
    """The source VM, by which a rollback finds it. Temporal keeps it, and it is not printed."""

    def stored(self) -> Object:
        unprinted = {"message": self.message, "origin": self.origin and self.origin.wire()}
        return super().stored() | {name: value for name, value in unprinted.items() if value}


class PreflightResult(Model):
    resolved: ResolvedImport | None = Field(default=None, alias="plan")
    """None when a finding is an error."""
    findings: list[Finding]
    generation: int | None = None


class EarlierImport(Model):
    """What an earlier, terminated run of the same import left."""

    finished: bool = False
    has_start_time: bool = False
    resolved: ResolvedImport | None = Field(default=None, alias="plan")
    worker: str | None = None
    target_started: bool = False
    off_since: datetime | None = Field(default=None, alias="stoppedAt")
    """When the source VM was asked to shut down, or else first seen off."""
    downtime_seconds: int | None = None
    failure: Failure | None = None
    """Set if that run had begun to roll back."""
    is_returning: bool = False
    """Then the failure is that of a warm import's cutover, and its passes are to go on."""
    warm: WarmStatus | None = None


class ImportInput(Owned):
    resolved: ResolvedImport = Field(alias="plan")

    def with_spec(self, **fields: object) -> Self:
        spec = self.resolved.spec.model_copy(update=fields)
        return self.model_copy(update={"resolved": self.resolved.model_copy(update={"spec": spec})})


class HoldInput(ImportInput):
    point: Hold


class ShutdownResult(Model):
    disk_revision: str = Field(alias="epoch")
    """Changes whenever the source has run, which makes earlier copies of its disks stale."""
    since: datetime


class CopyInput(ImportInput):
    disk_revision: str = Field(alias="epoch")


class ConfirmInput(ImportInput):
    disk_revision: str | None = Field(default=None, alias="epoch")
    """That of the copy, while the new VM has not been started on it."""


class DiskInput(CopyInput):
    index: int

    @property
    def disk(self) -> ResolvedDisk:
        return self.resolved.disks[self.index]


class DiskProgress(Model):
    index: int
    percent: int


class ExportResult(Model):
    directory: str
    checksum: str
    source_digest: str | None = None


class FailureInput(Owned):
    failure: Failure


class ReleaseSpoolInput(Owned):
    keep: bool = False


IMPORT_VM = WorkflowDef("ImportVirtualMachine", ImportRequest, ImportResult, is_job=True)

_NONE = type(None)
RECOVER_IMPORT = ActivityDef(
    "RecoverImport", ImportRequest, EarlierImport, local_first=True, retry_forever=True
)
PREFLIGHT = ActivityDef("Preflight", ImportRequest, PreflightResult)
PREFLIGHT_AGAIN = ActivityDef("PreflightAgain", ImportInput, PreflightResult)
CLAIM_SOURCE = ActivityDef("ClaimSource", ImportInput, _NONE)
WAIT_AT_GATE = ActivityDef("WaitAtGate", ImportInput, bool)
WAIT_FOR_EXPORT_SLOT = ActivityDef("WaitForExportSlot", ImportInput, bool)
RESERVE_SPOOL = ActivityDef("ReserveSpool", ImportInput, str)
SHUT_DOWN_SOURCE = ActivityDef("ShutDownSource", ImportInput, ShutdownResult)
FIND_VOLUMES = ActivityDef("FindVolumes", CopyInput, list[int], local_first=True)
EXPORT_DISK = ActivityDef("ExportDisk", DiskInput, ExportResult)
RELEASE_EXPORT_SLOT = ActivityDef(
    "ReleaseExportSlot", ImportInput, _NONE, local_first=True, retry_forever=True
)
SUBMIT_VOLUME = ActivityDef("SubmitVolume", DiskInput, _NONE)
WAIT_FOR_VOLUME = ActivityDef("WaitForVolume", DiskInput, _NONE)
OPEN_VOLUMES = ActivityDef("OpenVolumes", ImportInput, bool)
WRITE_DISKS = ActivityDef("WriteDisks", CopyInput, list[str | None])
CLOSE_VOLUMES = ActivityDef("CloseVolumes", ImportInput, _NONE)
CREATE_TARGET = ActivityDef("CreateTarget", CopyInput, _NONE)
WAIT_FOR_RELEASE = ActivityDef("WaitForRelease", HoldInput, bool)
START_TARGET = ActivityDef("StartTarget", CopyInput, _NONE)
WAIT_FOR_TARGET = ActivityDef("WaitForTarget", ImportInput, _NONE)
CONFIRM_TARGET = ActivityDef("ConfirmTarget", ConfirmInput, bool)

NOTE_FAILURE = ActivityDef("NoteFailure", FailureInput, bool, local_first=True, retry_forever=True)
REMOVE_TARGET = ActivityDef("RemoveTarget", ImportInput, _NONE, retry_forever=True)
RESTORE_SOURCE = ActivityDef("RestoreSource", ImportInput, str, retry_forever=True)
REMOVE_VOLUMES = ActivityDef("RemoveVolumes", ImportInput, list[str], retry_forever=True)
REMOVE_CLAIMS = ActivityDef("RemoveClaims", ImportInput, list[str], retry_forever=True)
REMOVE_TRANSFER_POD = ActivityDef("RemoveTransferPod", ImportInput, _NONE, retry_forever=True)
TIDY_SOURCE = ActivityDef("TidySource", ImportInput, _NONE, retry_forever=True)
RELEASE_SPOOL = ActivityDef("ReleaseSpool", ReleaseSpoolInput, _NONE, retry_forever=True)
RELEASE_SOURCE = ActivityDef(
    "ReleaseSource", ImportInput, _NONE, local_first=True, retry_forever=True
)
CLOSE_JOURNAL = ActivityDef("CloseJournal", Owned, _NONE, local_first=True, retry_forever=True)

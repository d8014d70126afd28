"""What the runbook needs from a way of getting disks into volumes."""

from typing import Protocol

from temporalio.exceptions import ApplicationError

from wherry.contracts.base import WORKER_LOST
from wherry.contracts.imports import (
    STALE_COPY,
    CopyInput,
    DiskProgress,
    EarlierImport,
    ImportInput,
    ResolvedDisk,
)
from wherry.resources.conditions import condition
from wherry.resources.imports import ImportStatusValue
from wherry.resources.objects import Object
from workflows.common.base import Reporter


class DiskTransfer(Protocol):
    def resume(self, earlier: EarlierImport) -> None:
        """Take over what an earlier run had reserved."""

    async def prepare(self, request: ImportInput) -> None:
        """Before a gate, do what may take long and would else use up the gate's window."""

    async def reserve(self, request: ImportInput) -> bool:
        """Get all that `copy` will need. Called while the source VM still runs, so it may wait.

        Returns whether preflight is to be repeated.
        """

    async def copy(self, request: CopyInput) -> None:
        """Return when each disk is in a ready volume. Volumes that are there already are kept."""

    async def release(self, request: ImportInput, *, keep: bool = False) -> None:
        """Give back what is reserved, if anything. With `keep`, leave the data for a person."""

    async def remove_volumes(self, request: ImportInput) -> list[str]:
        """For a rollback. Returns the names of those that are kept."""

    def note_progress(self, progress: DiskProgress) -> None: ...

    def details(self) -> list[str]:
        """A line of Markdown for each disk, for the Temporal UI."""


def disk_fields(phase: ImportStatusValue, disks: list[Object], *conditions: str) -> Object:
    return {
        "importStatus": phase,
        "diskImportStatus": disks,
        "importConditions": [condition(name) for name in conditions],
    }


def listed_disks(disks: list[ResolvedDisk], **more: object) -> list[Object]:
    return [
        {"diskName": one.name, "diskSize": one.capacity, "busType": one.bus} | more for one in disks
    ]


def volume_state(request: ImportInput, state: str | None) -> Object:
    """A field of each disk's status, which only an import that converts its guest has."""
    return {"volumeState": state} if request.resolved.spec.convert_guest else {}


async def report_export_failure(reporter: Reporter, error: ApplicationError) -> None:
    """Unless it only calls for another copy."""
    if error.type not in (WORKER_LOST, STALE_COPY):
        message = f"error exporting VM: {error.message}"
        failed = {"importConditions": [condition("VMExportFailed", message=message)]}
        await reporter.report("ExportFailed", message, failed, warning=True)

"""The phase *copy*: disks go straight into their volumes, through a pod that holds the claims."""

from temporalio.exceptions import ApplicationError

from wherry.contracts import imports as contracts
from wherry.contracts.imports import CopyInput, DiskProgress, EarlierImport, ImportInput
from wherry.resources.imports import ImportStatusValue
from workflows.common.activity import run_activity
from workflows.common.base import Reporter
from workflows.imports.transfer import (
    disk_fields,
    listed_disks,
    report_export_failure,
    volume_state,
)


class DirectTransfer:
    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self._may_have_pod = False

    def resume(self, earlier: EarlierImport) -> None:
        self._may_have_pod = earlier.resolved is not None

    async def prepare(self, request: ImportInput) -> None:
        await self.reserve(request)
        await self.release(request)

    async def reserve(self, request: ImportInput) -> bool:
        self._may_have_pod = True
        count = len(request.resolved.disks)
        await self._reporter.report("OpeningVolumes", f"opening and zeroing {count} volumes")
        return await run_activity(contracts.OPEN_VOLUMES, request, "Open and zero the volumes")

    async def copy(self, request: CopyInput) -> None:
        self._may_have_pod, disks = True, request.resolved.disks
        listed = listed_disks(disks, **volume_state(request, None))
        fields = disk_fields(ImportStatusValue.SOURCE_READY, listed, "VMPoweredOff")
        await self._reporter.report("Writing", f"writing {len(disks)} disks", fields)
        try:
            summary = "Write the disks into their volumes"
            digests = await run_activity(contracts.WRITE_DISKS, request, summary)
        except ApplicationError as error:
            await report_export_failure(self._reporter, error)
            raise
        written = [
            {"diskName": disk.name, "sourceDigest": digest} | volume_state(request, "copied")
            for disk, digest in zip(disks, digests, strict=True)
        ]
        fields = disk_fields(ImportStatusValue.IMAGES_READY, written, "VMExported")
        await self._reporter.report("Written", "all disks are written and read back", fields)
        await self._close(request)

    async def _close(self, request: ImportInput) -> None:
        await run_activity(contracts.CLOSE_VOLUMES, request, "See the transfer pod gone")
        # A conversion pod is still to come.
        self._may_have_pod = request.resolved.spec.convert_guest is not None

    async def release(self, request: ImportInput, *, keep: bool = False) -> None:
        if self._may_have_pod:
            await run_activity(contracts.REMOVE_TRANSFER_POD, request, "Delete the transfer pod")
            self._may_have_pod = False

    async def remove_volumes(self, request: ImportInput) -> list[str]:
        summary = "Remove volumes that were never used"
        return await run_activity(contracts.REMOVE_CLAIMS, request, summary)

    def note_progress(self, progress: DiskProgress) -> None:
        """The activity's heartbeat shows that of all disks."""

    def details(self) -> list[str]:
        return []

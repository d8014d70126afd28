"""The phase *copy* of a warm import: only the last pass is left to do."""

from wherry.contracts import imports as contracts
from wherry.contracts.imports import CopyInput, EarlierImport, ImportInput
from wherry.contracts.warm import COPY_LAST_PASS
from wherry.resources.imports import ImportStatusValue
from wherry.resources.objects import Object
from wherry.resources.warm import WarmStatus
from workflows.common.activity import run_activity
from workflows.common.base import Reporter
from workflows.imports.direct_transfer import DirectTransfer
from workflows.imports.transfer import disk_fields, listed_disks, volume_state


class WarmTransfer(DirectTransfer):
    def __init__(self, reporter: Reporter) -> None:
        super().__init__(reporter)
        self.status: WarmStatus | None = None

    def resume(self, earlier: EarlierImport) -> None:
        super().resume(earlier)
        self.status = earlier.warm

    def noted(self, status: WarmStatus) -> Object:
        """Keeps it for the query, and returns it as fields of the import's status."""
        self.status = status
        return {"warm": status.wire()}

    async def reserve(self, request: ImportInput) -> bool:
        self._may_have_pod = True
        return await run_activity(contracts.OPEN_VOLUMES, request, "Open the volumes")

    async def copy(self, request: CopyInput) -> None:
        self._may_have_pod, disks = True, listed_disks(request.resolved.disks)
        fields = disk_fields(ImportStatusValue.SOURCE_READY, disks, "VMPoweredOff")
        await self._reporter.report("Writing", "copying the last changes", fields)
        status = await run_activity(COPY_LAST_PASS, request, "Copy the last changes")
        disks = listed_disks(request.resolved.disks, **volume_state(request, "copied"))
        fields = disk_fields(ImportStatusValue.IMAGES_READY, disks, "VMExported")
        message = "the last changes are written and read back"
        await self._reporter.report("Written", message, fields | self.noted(status))
        await self._close(request)

"""The phase *copy*: disks go to one worker's spool, and the cluster fetches them as images."""

from temporalio.exceptions import ApplicationError

from wherry.contracts import imports as contracts
from wherry.contracts.base import WORKER_LOST
from wherry.contracts.imports import (
    CopyInput,
    DiskInput,
    DiskProgress,
    EarlierImport,
    ImportInput,
    ReleaseSpoolInput,
    ResolvedImport,
)
from wherry.resources.conditions import condition
from wherry.resources.imports import ImportStatusValue
from wherry.resources.objects import Object
from wherry.util.units import human_size
from workflows.common.activity import run_activity
from workflows.common.base import Reporter
from workflows.common.cancellation import gather_or_cancel
from workflows.common.failures import failure
from workflows.imports.transfer import disk_fields, listed_disks, report_export_failure

_VOLUME_ATTEMPTS = 3
_WORKERS = 5


class ImageTransfer:
    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self._resolved: ResolvedImport | None = None
        self._states: dict[int, str] = {}
        self._worker: str | None = None
        """The task queue of the worker whose spool holds the disks."""

    def resume(self, earlier: EarlierImport) -> None:
        self._worker = earlier.worker

    async def prepare(self, request: ImportInput) -> None:
        """Room in a spool is too scarce to hold at a gate."""

    async def reserve(self, request: ImportInput) -> bool:
        if self._worker is None:
            size = human_size(request.resolved.spool_bytes)
            self._worker = await run_activity(
                contracts.RESERVE_SPOOL, request, f"Reserve {size} of a spool"
            )
        return False

    async def release(self, request: ImportInput, *, keep: bool = False) -> None:
        if self._worker is None:
            return
        release = ReleaseSpoolInput(owner=request.owner, keep=keep)
        try:
            await run_activity(
                contracts.RELEASE_SPOOL, release, "Release the spool", worker=self._worker
            )
        except ApplicationError as error:
            # If that worker ever returns, it sweeps its spool.
            if error.type != WORKER_LOST:
                raise
        self._worker = None

    async def remove_volumes(self, request: ImportInput) -> list[str]:
        summary = "Remove volumes that were never used"
        return await run_activity(contracts.REMOVE_VOLUMES, request, summary)

    async def copy(self, request: CopyInput) -> None:
        self._resolved = request.resolved
        for workers_left in range(_WORKERS - 1, -1, -1):
            try:
                await self.reserve(request)
                return await self._copy_missing(request)
            except ApplicationError as error:
                if error.type != WORKER_LOST:
                    raise
                self._worker = None
                if not workers_left:
                    raise
                await self._reporter.report(error.type, f"{error.message}; moving on", warning=True)
        return None

    async def _copy_missing(self, request: CopyInput) -> None:
        resolved = request.resolved
        delivered = await run_activity(contracts.FIND_VOLUMES, request, "Look for finished volumes")
        self._states = dict.fromkeys(delivered, "ready")
        disk_inputs = [
            DiskInput(
                owner=request.owner,
                resolved=resolved,
                disk_revision=request.disk_revision,
                index=index,
            )
            for index in range(len(resolved.disks))
            if index not in delivered
        ]
        await self._reporter.report(
            "Exporting",
            f"exporting {len(disk_inputs)} of {len(resolved.disks)} disks",
            disk_fields(
                ImportStatusValue.SOURCE_READY, listed_disks(resolved.disks), "VMPoweredOff"
            ),
        )
        exported = await self._export_all(disk_inputs)
        await self._reporter.report(
            "Exported",
            "all disks are exported and verified",
            disk_fields(ImportStatusValue.EXPORTED, exported, "VMExported"),
        )
        await gather_or_cancel(self._submit(job) for job in disk_inputs)
        await self._reporter.report(
            "Delivering",
            f"{resolved.destination} is fetching the disks",
            disk_fields(
                ImportStatusValue.SUBMITTED, [_image(job, "Submitted") for job in disk_inputs]
            ),
        )
        await gather_or_cancel(self._deliver(job) for job in disk_inputs)
        await self._reporter.report(
            "Delivered",
            "all volumes are ready",
            disk_fields(
                ImportStatusValue.IMAGES_READY, [_image(job, "Ready") for job in disk_inputs]
            ),
        )

    async def _export_all(self, disk_inputs: list[DiskInput]) -> list[Object]:
        try:
            return await gather_or_cancel(self._export(job) for job in disk_inputs)
        except ApplicationError as error:
            await report_export_failure(self._reporter, error)
            raise

    async def _export(self, job: DiskInput) -> Object:
        self._note(job.index, "exporting")
        summary = f"Export disk {job.index} ({human_size(job.disk.capacity)})"
        exported = await run_activity(contracts.EXPORT_DISK, job, summary, worker=self._worker)
        self._note(job.index, "exported")
        return {
            "diskName": job.disk.name,
            "diskLocalPath": exported.directory,
            "sourceDigest": exported.source_digest,
            "checksum": exported.checksum,
        }

    async def _submit(self, job: DiskInput) -> None:
        self._note(job.index, "delivering")
        await run_activity(
            contracts.SUBMIT_VOLUME, job, f"Create {job.disk.volume}", worker=self._worker
        )

    async def _deliver(self, job: DiskInput) -> None:
        for attempt in range(1, _VOLUME_ATTEMPTS + 1):
            try:
                summary = f"Wait for {job.disk.volume}"
                await run_activity(contracts.WAIT_FOR_VOLUME, job, summary, worker=self._worker)
                return self._note(job.index, "ready")
            except ApplicationError as error:
                if error.type != contracts.VOLUME_FAILED:
                    raise
                message = f"{error.message} (attempt {attempt} of {_VOLUME_ATTEMPTS})"
            fields = disk_fields(ImportStatusValue.IMAGE_FAILED, [_image(job, "Failed", message)])
            await self._reporter.report(contracts.VOLUME_FAILED, message, fields, warning=True)
            if attempt < _VOLUME_ATTEMPTS:
                await self._submit(job)
        raise failure(contracts.VOLUME_FAILED, message)

    def note_progress(self, progress: DiskProgress) -> None:
        self._note(progress.index, f"exporting, past {progress.percent}%")

    def _note(self, index: int, state: str) -> None:
        self._states[index] = state
        self._reporter.show()

    def details(self) -> list[str]:
        disks = self._resolved.disks if self._resolved else []
        return [
            f"- disk {index}, {human_size(disk.capacity)}: {self._states.get(index, 'waiting')}"
            for index, disk in enumerate(disks)
        ]


def _image(job: DiskInput, state: str, message: str = "") -> Object:
    return {
        "diskName": job.disk.name,
        "VirtualMachineImage": job.disk.volume,
        "diskConditions": [condition(f"VirtualMachineImage{state}", message=message)],
    }

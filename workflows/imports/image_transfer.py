"""Copying a stopped VM's disks through one worker's spool into volumes."""

from temporalio.exceptions import ApplicationError

from wherry.contracts import imports as contracts
from wherry.contracts.base import WORKER_LOST
from wherry.contracts.imports import (
    CopyInput,
    DiskInput,
    ImportInput,
    ReleaseSpoolInput,
    ResolvedImport,
)
from wherry.resources.conditions import condition
from wherry.resources.imports import ImportPhase
from wherry.resources.objects import Object
from wherry.util.units import human_size
from workflows.common.activity import run_activity
from workflows.common.base import BaseWorkflow
from workflows.common.cancellation import gather_or_cancel
from workflows.common.failures import failure

_VOLUME_ATTEMPTS = 3
_WORKERS = 5


class ImageTransfer:
    def __init__(self, run: BaseWorkflow) -> None:
        self._run = run
        self._plan: ResolvedImport | None = None
        self._states: dict[int, str] = {}
        self.worker: str | None = None
        """The task queue of the worker whose spool holds the disks."""

    async def reserve(self, request: ImportInput) -> None:
        if self.worker is None:
            size = human_size(request.resolved.spool_bytes)
            self.worker = await run_activity(
                contracts.RESERVE_SPOOL, request, f"Reserve {size} of a spool"
            )

    async def release(self, *, keep: bool = False) -> None:
        if self.worker is None:
            return
        release = ReleaseSpoolInput(owner=self._run.owner, keep=keep)
        try:
            await run_activity(
                contracts.RELEASE_SPOOL, release, "Release the spool", worker=self.worker
            )
        except ApplicationError as error:
            # If that worker ever returns, it sweeps its spool.
            if error.type != WORKER_LOST:
                raise
        self.worker = None

    async def copy(self, request: CopyInput) -> None:
        self._plan = request.resolved
        for workers_left in range(_WORKERS - 1, -1, -1):
            try:
                await self.reserve(ImportInput(owner=request.owner, resolved=request.resolved))
                return await self._copy_missing(request)
            except ApplicationError as error:
                if error.type != WORKER_LOST:
                    raise
                self.worker = None
                if not workers_left:
                    raise
                await self._run.report(error.type, f"{error.message}; moving on", warning=True)
        return None

    async def _copy_missing(self, request: CopyInput) -> None:
        resolved = request.resolved
        delivered = await run_activity(contracts.FIND_VOLUMES, request, "Look for finished volumes")
        self._states = dict.fromkeys(delivered, "ready")
        jobs = [
            DiskInput(
                owner=request.owner,
                resolved=resolved,
                disk_revision=request.disk_revision,
                index=index,
            )
            for index in range(len(resolved.disks))
            if index not in delivered
        ]
        listed = [
            {"diskName": disk.name, "diskSize": disk.capacity, "busType": disk.bus}
            for disk in resolved.disks
        ]
        await self._run.report(
            "Exporting",
            f"exporting {len(jobs)} of {len(resolved.disks)} disks",
            _fields(ImportPhase.SOURCE_READY, listed, "VMPoweredOff"),
        )
        exported = await self._export_all(jobs)
        await self._run.report(
            "Exported",
            "all disks are exported and verified",
            _fields(ImportPhase.EXPORTED, exported, "VMExported"),
        )
        await gather_or_cancel(self._submit(job) for job in jobs)
        await self._run.report(
            "Delivering",
            f"{resolved.destination} is fetching the disks",
            _fields(ImportPhase.SUBMITTED, [_image(job, "Submitted") for job in jobs]),
        )
        await gather_or_cancel(self._deliver(job) for job in jobs)
        await self._run.report(
            "Delivered",
            "all volumes are ready",
            _fields(ImportPhase.IMAGES_READY, [_image(job, "Ready") for job in jobs]),
        )

    async def _export_all(self, jobs: list[DiskInput]) -> list[Object]:
        try:
            return await gather_or_cancel(self._export(job) for job in jobs)
        except ApplicationError as error:
            if error.type not in (WORKER_LOST, contracts.STALE_COPY):
                message = f"error exporting VM: {error.message}"
                failed = {"importConditions": [condition("VMExportFailed", message=message)]}
                await self._run.report("ExportFailed", message, failed, warning=True)
            raise

    async def _export(self, job: DiskInput) -> Object:
        self.note(job.index, "exporting")
        summary = f"Export disk {job.index} ({human_size(job.disk.capacity)})"
        exported = await run_activity(contracts.EXPORT_DISK, job, summary, worker=self.worker)
        self.note(job.index, "exported")
        return {
            "diskName": job.disk.name,
            "diskLocalPath": exported.directory,
            "sourceDigest": exported.source_digest,
            "checksum": exported.checksum,
        }

    async def _submit(self, job: DiskInput) -> None:
        self.note(job.index, "delivering")
        await run_activity(
            contracts.SUBMIT_VOLUME, job, f"Create {job.disk.volume}", worker=self.worker
        )

    async def _deliver(self, job: DiskInput) -> None:
        for attempt in range(1, _VOLUME_ATTEMPTS + 1):
            try:
                summary = f"Wait for {job.disk.volume}"
                await run_activity(contracts.WAIT_FOR_VOLUME, job, summary, worker=self.worker)
                return self.note(job.index, "ready")
            except ApplicationError as error:
                if error.type != contracts.VOLUME_FAILED:
                    raise
                message = f"{error.message} (attempt {attempt} of {_VOLUME_ATTEMPTS})"
            fields = _fields(ImportPhase.IMAGE_FAILED, [_image(job, "Failed", message)])
            await self._run.report(contracts.VOLUME_FAILED, message, fields, warning=True)
            if attempt < _VOLUME_ATTEMPTS:
                await self._submit(job)
        raise failure(contracts.VOLUME_FAILED, message)

    def note(self, index: int, state: str) -> None:
        self._states[index] = state
        self._run.show()

    def table(self) -> list[str]:
        disks = self._plan.disks if self._plan else []
        return [
            f"- disk {index}, {human_size(disk.capacity)}: {self._states.get(index, 'waiting')}"
            for index, disk in enumerate(disks)
        ]


def _fields(phase: ImportPhase, disks: list[Object], *conditions: str) -> Object:
    return {
        "importStatus": phase,
        "diskImportStatus": disks,
        "importConditions": [condition(name) for name in conditions],
    }


def _image(job: DiskInput, news: str, message: str = "") -> Object:
    return {
        "diskName": job.disk.name,
        "VirtualMachineImage": job.disk.volume,
        "diskConditions": [condition(f"VirtualMachineImage{news}", message=message)],
    }

"""The phases *claim*, *gate* and *stop*.

Whatever may wait or refuse does so here, before the source VM is shut down.
"""

from dataclasses import dataclass
from datetime import datetime

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from wherry.contracts import imports as contracts
from wherry.contracts.imports import CopyInput, EarlierImport, ImportInput, ResolvedImport
from wherry.resources.conditions import condition
from wherry.resources.gates import Gate
from wherry.resources.imports import ImportStatusValue
from wherry.resources.kind import ObjectRef
from workflows.common import patches
from workflows.common.activity import run_activity
from workflows.common.base import Reporter
from workflows.imports.downtime_limit import DowntimeLimit
from workflows.imports.gates import Gates
from workflows.imports.preflight import Preflight
from workflows.imports.transfer import DiskTransfer


@dataclass(frozen=True)
class Admitted:
    """An import that has passed its gate."""

    request: ImportInput
    has_waited: bool
    """Time has passed since preflight, so the VM and the cluster must be checked again."""


@dataclass
class SourcePhases:
    reporter: Reporter
    preflight: Preflight
    gates: Gates
    transfer: DiskTransfer
    claimed: ImportInput | None = None
    """Set from just before the journal is written. Until then there is nothing to undo."""
    shutdown_requested: bool = False
    requested_at: datetime | None = None
    off_since: datetime | None = None
    recorded_downtime: int | None = None
    """Set if an earlier run has seen the new VM up."""

    @property
    def shutdown_time(self) -> datetime | None:
        return (self.off_since or self.requested_at) if self.shutdown_requested else None

    def resume(self, earlier: EarlierImport, owner: ObjectRef | None) -> None:
        if earlier.resolved:
            self.claimed = ImportInput(owner=owner, resolved=earlier.resolved)
        self.shutdown_requested = earlier.off_since is not None
        self.off_since, self.recorded_downtime = earlier.off_since, earlier.downtime_seconds

    async def claim(self, request: ImportInput, summary: str = "") -> None:
        """Write the journal, and lock the source VM and the new VM's name."""
        self.claimed = request
        summary = summary or f"Claim {request.resolved.vm.name}"
        await run_activity(contracts.CLAIM_SOURCE, request, summary)

    async def wait_at_gate(self, request: ImportInput, earlier: EarlierImport) -> Admitted:
        spec, is_resumed = request.resolved.spec, earlier.resolved is not None
        if earlier.off_since or not (spec.paused or spec.gate != Gate()):
            return Admitted(request, has_waited=is_resumed)
        await self.transfer.prepare(request)
        request, has_waited = await self.gates.wait_until_open(request)
        return Admitted(request, has_waited or is_resumed or spec.is_direct)

    async def stop(self, admitted: Admitted) -> CopyInput:
        """Wait for an export slot and for the transfer's room, then shut the VM down."""
        request, has_waited = admitted.request, admitted.has_waited
        while True:
            has_waited |= await self.wait_for_export_slot(request)
            if has_waited and not self.shutdown_requested:
                request = await self.check_again(request)
            if await self.transfer.reserve(request) and not has_waited:
                has_waited = True
                continue
            try:
                return await self.shut_down(request)
            except ApplicationError as error:
                if error.type != contracts.GATE_SHUT:
                    raise
            # The gate has shut during the wait, and nothing was asked of the VM.
            self.shutdown_requested = False
            await self.transfer.release(request)
            await run_activity(contracts.RELEASE_EXPORT_SLOT, request, "Free the export slot")
            request, waited_at_gate = await self.gates.wait_until_open(request)
            has_waited |= waited_at_gate

    async def check_again(self, request: ImportInput) -> ImportInput:
        request = await self.preflight.check_again(request)
        await self.claim(request, "Record what the new check found")
        return request

    def forget_shutdown(self) -> None:
        """The source runs again, and the import goes on."""
        self.shutdown_requested, self.off_since = False, None

    async def stop_again(self, request: ImportInput) -> CopyInput:
        """After someone has started the VM during its copy."""
        if patches.import_queues_for_each_copy():
            # Whoever has the slot now may be waiting for this room.
            await self.transfer.release(request)
            await self.wait_for_export_slot(request)
        return await self.shut_down(request)

    async def release(self) -> None:
        """The end of the claim, after a success as after a rollback."""
        if self.claimed:
            summary = "Remove what is temporary at the source"
            await run_activity(contracts.TIDY_SOURCE, self.claimed, summary)
            await run_activity(contracts.RELEASE_SOURCE, self.claimed, "Unlock the source")

    def downtime_limit(self, request: ImportInput) -> DowntimeLimit:
        counts = request.resolved.vm.running and self.recorded_downtime is None
        return DowntimeLimit(request.resolved, self.off_since if counts else None)

    def downtime_seconds(self, resolved: ResolvedImport) -> int | None:
        if resolved.spec.leave_halted or self.recorded_downtime:
            return self.recorded_downtime
        off_for = workflow.now() - (self.off_since or workflow.now())
        return max(0, round(off_for.total_seconds()))

    async def wait_for_export_slot(self, request: ImportInput) -> bool:
        summary = "Wait for an export slot"
        return await run_activity(contracts.WAIT_FOR_EXPORT_SLOT, request, summary)

    async def shut_down(self, request: ImportInput) -> CopyInput:
        resolved, name = request.resolved, request.resolved.vm.name
        self.shutdown_requested, self.requested_at = True, workflow.now()
        asked = "VMPoweringOff" if resolved.spec.force_power_off else "VMShutdownGuest"
        fields = {
            "importStatus": ImportStatusValue.SOURCE_READY,
            "importConditions": [condition(asked)],
        }
        await self.reporter.report("ShuttingDown", f"shutting down {name}", fields)
        stopped = await run_activity(contracts.SHUT_DOWN_SOURCE, request, f"Shut down {name}")
        self.off_since = stopped.since
        return CopyInput(
            owner=request.owner, resolved=resolved, disk_revision=stopped.disk_revision
        )

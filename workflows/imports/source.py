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
from wherry.resources.imports import ImportPhase
from workflows.common import patches
from workflows.common.activity import run_activity
from workflows.common.base import Reporter
from workflows.imports.gates import Gates
from workflows.imports.off_limit import OffLimit
from workflows.imports.preflight import Preflight
from workflows.imports.rollback import Rollback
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
    rollback: Rollback
    shutdown_requested: bool = False
    off_since: datetime | None = None
    recorded_downtime: int | None = None
    """Set if an earlier run has seen the new VM up."""

    def resume(self, earlier: EarlierImport) -> None:
        self.shutdown_requested = earlier.stopped_at is not None
        self.off_since, self.recorded_downtime = earlier.stopped_at, earlier.downtime_seconds

    async def claim(self, request: ImportInput, summary: str = "") -> None:
        """Write the journal, and lock the source VM and the new VM's name."""
        self.rollback.arm(request)
        summary = summary or f"Claim {request.resolved.vm.name}"
        await run_activity(contracts.CLAIM_SOURCE, request, summary)

    async def wait_at_gate(self, request: ImportInput, earlier: EarlierImport) -> Admitted:
        spec, is_resumed = request.resolved.spec, earlier.resolved is not None
        if earlier.stopped_at or not (spec.paused or spec.gate != Gate()):
            return Admitted(request, has_waited=is_resumed)
        request, has_waited = await self.gates.wait_until_open(request)
        return Admitted(request, has_waited or is_resumed)

    async def stop(self, admitted: Admitted) -> CopyInput:
        """Wait for an export slot and for the transfer's room, then shut the VM down."""
        return await self.off_limit(admitted.request).enforce(self._queue_and_stop(admitted))

    async def stop_again(self, request: ImportInput) -> CopyInput:
        """After someone has started the VM during its copy."""
        if patches.import_queues_for_each_copy():
            # Whoever has the slot now may be waiting for this room.
            await self.transfer.release(request)
            await self._wait_for_export_slot(request)
        return await self._shut_down(request)

    def off_limit(self, request: ImportInput) -> OffLimit:
        counts = request.resolved.vm.running and self.recorded_downtime is None
        return OffLimit(request.resolved, self.off_since if counts else None)

    def downtime_seconds(self, resolved: ResolvedImport) -> int | None:
        if resolved.spec.leave_halted or self.recorded_downtime:
            return self.recorded_downtime
        off_for = workflow.now() - (self.off_since or workflow.now())
        return max(0, round(off_for.total_seconds()))

    async def _queue_and_stop(self, admitted: Admitted) -> CopyInput:
        request, has_waited = admitted.request, admitted.has_waited
        while True:
            has_waited |= await self._wait_for_export_slot(request)
            if has_waited and not self.shutdown_requested:
                request = await self.preflight.check_again(request)
                await self.claim(request, "Record what the new check found")
            await self.transfer.reserve(request)
            try:
                return await self._shut_down(request)
            except ApplicationError as error:
                if error.type != contracts.GATE_SHUT:
                    raise
            # The gate has shut during the wait, and nothing was asked of the VM.
            self.shutdown_requested = False
            await self.transfer.release(request)
            await run_activity(contracts.RELEASE_EXPORT_SLOT, request, "Free the export slot")
            request, waited_at_gate = await self.gates.wait_until_open(request)
            has_waited |= waited_at_gate

    async def _wait_for_export_slot(self, request: ImportInput) -> bool:
        summary = "Wait for an export slot"
        return await run_activity(contracts.WAIT_FOR_EXPORT_SLOT, request, summary)

    async def _shut_down(self, request: ImportInput) -> CopyInput:
        resolved, name = request.resolved, request.resolved.vm.name
        self.shutdown_requested = True
        asked = "VMPoweringOff" if resolved.spec.force_power_off else "VMShutdownGuest"
        fields = {"importStatus": ImportPhase.SOURCE_READY, "importConditions": [condition(asked)]}
        await self.reporter.report("ShuttingDown", f"shutting down {name}", fields)
        stopped = await run_activity(contracts.SHUT_DOWN_SOURCE, request, f"Shut down {name}")
        self.off_since = stopped.since
        return CopyInput(
            owner=request.owner, resolved=resolved, disk_revision=stopped.disk_revision
        )

"""The import's runbook."""

import asyncio
from collections.abc import Coroutine
from datetime import datetime, timedelta
from typing import Any, TypeVar

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from wherry.contracts import imports as contracts
from wherry.contracts.base import Owned
from wherry.contracts.imports import (
    ConfirmInput,
    CopyInput,
    DiskProgress,
    EarlierImport,
    ImportInput,
    ImportRequest,
    ImportResult,
    PreflightResult,
    ResolvedImport,
)
from wherry.contracts.signals import APPROVE_SIGNAL, RELEASE_SIGNAL
from wherry.resources.conditions import condition
from wherry.resources.gates import Gate
from wherry.resources.imports import DRY_RUN_REASON, UPSTREAM_FINALIZER, Finding, ImportPhase
from wherry.resources.objects import FINALIZER, Object
from workflows.common.activity import run_activity
from workflows.common.base import BaseWorkflow
from workflows.common.cancellation import (
    shield_deferring_cancel,
    shield_ignoring_cancel,
    wait_until_deadline,
)
from workflows.common.failures import failure, failure_of
from workflows.imports.gates import Gates
from workflows.imports.image_transfer import ImageTransfer
from workflows.imports.rollback import Rollback

T = TypeVar("T")

_STALE_COPIES = 2


@workflow.defn(name=contracts.IMPORT_VM.name)
class ImportVirtualMachine(BaseWorkflow):
    def __init__(self) -> None:
        super().__init__()
        self.disks = ImageTransfer(self)
        self.rollback = Rollback(self, self.disks)
        self.gates = Gates(self)
        self.warnings: list[Finding] = []
        self.checked_generation: int | None = None
        self.stopped_at: datetime | None = None
        self.disk_revision: str | None = None
        self.touched = False
        self.already_finished = False

    @workflow.run
    async def run(self, request: ImportRequest) -> ImportResult:
        self.owner = request.owner
        try:
            result = await self._import(request)
        except (ApplicationError, asyncio.CancelledError) as error:
            await shield_ignoring_cancel(self._fail(error))
            raise
        await shield_ignoring_cancel(self._succeed(result))
        return result

    async def _import(self, request: ImportRequest) -> ImportResult:
        earlier = await shield_deferring_cancel(self._recover(request))
        if earlier.finished:
            return ImportResult(outcome="AlreadyFinished", namespace=request.namespace)
        if earlier.failure:
            raise failure(earlier.failure.reason, earlier.failure.message)
        resolved = earlier.resolved or await self._preflight(request)
        result = ImportResult(outcome="DryRun", namespace=resolved.namespace, name=resolved.target)
        if resolved.spec.dry_run:
            return result.model_copy(update={"plan": resolved, "warnings": self.warnings})

        copying = None
        if not earlier.target_started:
            turn = self._take_turn(resolved, stale=earlier.resolved is not None)
            resolved, copying = await self._in_time(resolved, turn, earlier)
        try:
            await self._in_time(resolved, self._cut_over(resolved, copying), earlier)
        except ApplicationError as error:
            if error.type != contracts.OFF_TOO_LONG or not await self._is_up(resolved):
                raise
            await self.disks.release()
        downtime = earlier.downtime_seconds
        if not resolved.spec.leave_halted:
            off = workflow.now() - (self.stopped_at or workflow.now())
            downtime = downtime or max(0, round(off.total_seconds()))
        await self.gates.hold(resolved, "BeforeFinish", {"downtimeSeconds": downtime})
        outcome = "Running" if await self._confirm(resolved) else "Halted"
        return result.model_copy(
            update={"outcome": outcome, "warnings": self.warnings, "downtime_seconds": downtime}
        )

    async def _recover(self, request: ImportRequest) -> EarlierImport:
        earlier = await run_activity(
            contracts.RECOVER_IMPORT, request, "Look for an earlier run's work"
        )
        self.already_finished = earlier.finished
        self.disks.worker, self.stopped_at = earlier.worker, earlier.stopped_at
        if earlier.resolved:
            self.touched = earlier.stopped_at is not None
            self.rollback.arm(self._about(earlier.resolved))
        if not earlier.finished and not await self.change_finalizers(add=[FINALIZER]):
            raise asyncio.CancelledError
        return earlier

    async def _preflight(self, request: ImportRequest) -> ResolvedImport:
        name = request.spec.virtual_machine_name
        await self.report("Preflight", f"checking {name}", {"importStatus": None, "plan": None})
        checked = await run_activity(
            contracts.PREFLIGHT, request, f"Check that {name} can be imported"
        )
        self.checked_generation = checked.generation
        return await self._accept(checked)

    async def _accept(self, checked: PreflightResult) -> ResolvedImport:
        fields: Object = {"findings": [finding.wire() for finding in checked.findings] or None}
        if checked.resolved is None:
            errors = [finding for finding in checked.findings if finding.severity == "Error"]
            message = "; ".join(map(str, errors))
            await self.report("PreflightFailed", message, fields, warning=True)
            raise failure(errors[0].reason if len(errors) == 1 else "PreflightFailed", message)
        self.warnings = checked.findings
        fields |= {
            "importStatus": ImportPhase.VALID,
            "importedVirtualMachineName": checked.resolved.target,
        }
        message = "; ".join(["preflight passed", *map(str, self.warnings)])
        await self.report("PreflightPassed", message, fields, warning=bool(self.warnings))
        return checked.resolved

    async def _take_turn(
        self, resolved: ResolvedImport, *, stale: bool
    ) -> tuple[ResolvedImport, CopyInput]:
        """Everything that may wait or refuse does so here, before the source is shut down."""
        self.rollback.arm(self._about(resolved))
        await run_activity(
            contracts.CLAIM_SOURCE, self._about(resolved), f"Claim {resolved.vm.name}"
        )
        gated = resolved.spec.paused or resolved.spec.gate != Gate()
        while True:
            if gated and not self.touched:
                resolved, waited = await self.gates.enter(resolved)
                stale |= waited
            stale |= await run_activity(
                contracts.WAIT_FOR_EXPORT_SLOT, self._about(resolved), "Wait for an export slot"
            )
            if stale and not self.touched:
                resolved = await self._check_again(resolved)
            await self.disks.reserve(self._about(resolved))
            self.touched = True
            try:
                return resolved, await self._shut_down(resolved)
            except ApplicationError as error:
                if error.type != contracts.GATE_SHUT:
                    raise
            self.touched, gated = False, True
            await self.disks.release()
            await run_activity(
                contracts.RELEASE_EXPORT_SLOT, self._about(resolved), "Free the export slot"
            )

    async def _check_again(self, resolved: ResolvedImport) -> ResolvedImport:
        checked = await run_activity(
            contracts.PREFLIGHT_AGAIN, self._about(resolved), "Check again after the wait"
        )
        request = self._about(await self._accept(checked))
        self.rollback.arm(request)
        await run_activity(contracts.CLAIM_SOURCE, request, "Record the new plan")
        return request.resolved

    async def _in_time(
        self, resolved: ResolvedImport, work: Coroutine[Any, Any, T], earlier: EarlierImport
    ) -> T:
        limit, was_up = (
            resolved.spec.timeouts.source_off_seconds,
            earlier.downtime_seconds is not None,
        )
        if not (limit and resolved.vm.running and self.stopped_at) or was_up:
            return await work
        task = asyncio.create_task(work)
        if not await wait_until_deadline(self.stopped_at + timedelta(seconds=limit), task):
            message = (
                f"{resolved.vm.name} has been off for {limit} s, which is timeouts.sourceOffSeconds"
            )
            raise failure(contracts.OFF_TOO_LONG, message)
        return task.result()

    async def _is_up(self, resolved: ResolvedImport) -> bool:
        """The VM may have booted, and be serving, while no worker was there to see it."""
        if resolved.spec.leave_halted:
            return False
        timeouts = resolved.spec.timeouts.model_copy(update={"boot_seconds": 1})
        spec = resolved.spec.model_copy(update={"timeouts": timeouts})
        try:
            return await self._confirm(resolved.model_copy(update={"spec": spec}))
        except ApplicationError as error:
            if error.type == contracts.BOTH_RUNNING:
                raise
            return False

    async def _cut_over(self, resolved: ResolvedImport, copying: CopyInput | None) -> None:
        """All that happens while the VM runs nowhere. Without `copying`, it has been started."""
        if copying:
            await self._move(copying)
        await self.disks.release()
        if not resolved.spec.leave_halted:
            await run_activity(
                contracts.WAIT_FOR_TARGET,
                self._about(resolved),
                f"Wait for {resolved.target} to be ready",
            )

    async def _confirm(self, resolved: ResolvedImport) -> bool:
        """Returns whether the new VM runs."""
        if not workflow.patched("confirm-target"):
            return not resolved.spec.leave_halted
        disk_revision = self.disk_revision if resolved.spec.leave_halted else None
        confirming = ConfirmInput(owner=self.owner, resolved=resolved, disk_revision=disk_revision)
        return await run_activity(
            contracts.CONFIRM_TARGET, confirming, f"Look at {resolved.target} and its source"
        )

    async def _move(self, copying: CopyInput) -> None:
        resolved = copying.resolved
        for copies_left in range(_STALE_COPIES, -1, -1):
            try:
                await self.disks.copy(copying)
                return await self._create_target(copying)
            except ApplicationError as error:
                if error.type != contracts.STALE_COPY or not copies_left:
                    raise
                await self.report(error.type, f"{error.message}; copying again", warning=True)
                await run_activity(
                    contracts.REMOVE_TARGET, self._about(resolved), "Remove the stale VM, if any"
                )
                if workflow.patched("slot-for-each-copy"):
                    # Whoever has the slot may be waiting for this room.
                    await self.disks.release()
                    await run_activity(
                        contracts.WAIT_FOR_EXPORT_SLOT,
                        self._about(resolved),
                        "Wait for an export slot",
                    )
                copying = await self._shut_down(resolved)
        return None

    async def _shut_down(self, resolved: ResolvedImport) -> CopyInput:
        asked = "VMPoweringOff" if resolved.spec.force_power_off else "VMShutdownGuest"
        await self.report(
            "ShuttingDown",
            f"shutting down {resolved.vm.name}",
            {"importStatus": ImportPhase.SOURCE_READY, "importConditions": [condition(asked)]},
        )
        stopped = await run_activity(
            contracts.SHUT_DOWN_SOURCE, self._about(resolved), f"Shut down {resolved.vm.name}"
        )
        self.stopped_at, self.disk_revision = stopped.since, stopped.disk_revision
        return CopyInput(owner=self.owner, resolved=resolved, disk_revision=stopped.disk_revision)

    async def _create_target(self, copying: CopyInput) -> None:
        resolved = copying.resolved
        await run_activity(
            contracts.CREATE_TARGET,
            copying,
            f"Create {resolved.namespace}/{resolved.target}, halted",
        )
        await self.report(
            "Created",
            f"created VirtualMachine {resolved.target}",
            {"importStatus": ImportPhase.CREATED, "newVirtualMachine": resolved.target},
        )
        await run_activity(
            contracts.RELEASE_EXPORT_SLOT, self._about(resolved), "Free the export slot"
        )
        if resolved.spec.hold:
            # The rest of a wave may need the room.
            await self.disks.release()
        await self.gates.hold(resolved, "BeforeStart")
        if not resolved.spec.leave_halted:
            await run_activity(contracts.START_TARGET, copying, f"Start {resolved.target}")
        elif resolved.spec.hold == "BeforeStart":
            # Here a copy that went stale during the hold can still be made anew.
            await self._confirm(resolved)

    async def _succeed(self, result: ImportResult) -> None:
        # What is left at the source may take hours to remove, and the VM does not depend on it.
        tidy_last = result.outcome in ("Running", "Halted") and workflow.patched("confirm-target")
        if not tidy_last:
            await self.rollback.let_go()
        if result.outcome == "Running":
            fields: Object = {
                "importStatus": ImportPhase.RUNNING,
                "progress": "100%",
                "downtimeSeconds": result.downtime_seconds,
            }
            await self.report("Running", f"{result.name} is running", fields, state="Ready")
        elif result.outcome == "Halted":
            message = f"{result.name} is imported and halted"
            await self.report("Halted", message, {"progress": "100%"}, state="Ready")
        elif result.plan:
            await self.report(
                DRY_RUN_REASON,
                f"{result.plan.vm.name} can be imported as {result.name}; see status.plan",
                {"plan": result.plan.outline()},
                state="Ready",
                generation=self.checked_generation,
            )
        if tidy_last:
            await self.rollback.let_go()
        await self._close()

    async def _fail(self, error: BaseException) -> None:
        if not self.already_finished:
            cause = failure_of(error)
            outcome = await self.rollback.run(cause, stopped=self.stopped_at is not None)
            invalid = not self.touched and isinstance(error, ApplicationError)
            phase = ImportPhase.INVALID if invalid else ImportPhase.FAILED
            await self.report(
                cause.reason,
                "; ".join([cause.message, *outcome]),
                {"importStatus": phase, "downtimeSeconds": None},
                state="Stalled",
                generation=self.checked_generation if invalid else None,
            )
        else:
            await self.rollback.let_go()
        await self._close()

    async def _close(self) -> None:
        # After the final status: a run terminated before this point is resumed from the journal.
        await run_activity(contracts.CLOSE_JOURNAL, Owned(owner=self.owner), "Delete the journal")
        await self.change_finalizers(remove=[FINALIZER, UPSTREAM_FINALIZER])

    def _about(self, resolved: ResolvedImport) -> ImportInput:
        return ImportInput(owner=self.owner, resolved=resolved)

    @workflow.signal(name=contracts.DISK_PROGRESS_SIGNAL, description="Sent by the export step")
    def disk_progress(self, progress: DiskProgress) -> None:
        self.disks.note(progress.index, f"exporting, past {progress.percent}%")

    @workflow.signal(name=APPROVE_SIGNAL, description="Let the source be shut down")
    def approve(self) -> None:
        self.gates.approved = True

    @workflow.signal(name=RELEASE_SIGNAL, description="Lift the hold on the new VM")
    def release(self) -> None:
        self.gates.released = True

    def details(self) -> list[str]:
        return self.disks.table()

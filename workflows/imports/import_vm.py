"""The import's runbook."""

import asyncio
from collections.abc import Coroutine
from datetime import datetime, timedelta
from typing import Any, TypeVar

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from wherry.contracts import imports as steps
from wherry.contracts.base import Owned
from wherry.contracts.imports import (
    Confirming,
    Copying,
    DiskProgress,
    ImportRequest,
    ImportResult,
    Plan,
    Planned,
    Preflight,
    Recovered,
)
from wherry.contracts.signals import APPROVE_SIGNAL, RELEASE_SIGNAL
from wherry.resources.conditions import condition
from wherry.resources.gates import Gate
from wherry.resources.imports import DRY_RUN_REASON, UPSTREAM_FINALIZER, Finding, ImportPhase
from wherry.resources.objects import FINALIZER, Object
from workflows.common.activity import step
from workflows.common.base import Lifecycle
from workflows.common.cancellation import before, regardless, uninterrupted
from workflows.common.failures import describe, failure
from workflows.imports.gates import Gates
from workflows.imports.image_transfer import DiskCopy
from workflows.imports.rollback import Rollback

T = TypeVar("T")

_STALE_COPIES = 2


@workflow.defn(name=steps.IMPORT_VM.name)
class ImportVirtualMachine(Lifecycle):
    def __init__(self) -> None:
        super().__init__()
        self.disks = DiskCopy(self)
        self.rollback = Rollback(self, self.disks)
        self.gates = Gates(self)
        self.warnings: list[Finding] = []
        self.checked_generation: int | None = None
        self.stopped_at: datetime | None = None
        self.epoch: str | None = None
        self.touched = False
        self.already_finished = False

    @workflow.run
    async def run(self, request: ImportRequest) -> ImportResult:
        self.owner = request.owner
        try:
            result = await self._import(request)
        except (ApplicationError, asyncio.CancelledError) as error:
            await regardless(self._fail(error))
            raise
        await regardless(self._succeed(result))
        return result

    async def _import(self, request: ImportRequest) -> ImportResult:
        earlier = await uninterrupted(self._recover(request))
        if earlier.finished:
            return ImportResult(outcome="AlreadyFinished", namespace=request.namespace)
        if earlier.failure:
            raise failure(earlier.failure.reason, earlier.failure.message)
        plan = earlier.plan or await self._preflight(request)
        result = ImportResult(outcome="DryRun", namespace=plan.namespace, name=plan.target)
        if plan.spec.dry_run:
            return result.model_copy(update={"plan": plan, "warnings": self.warnings})

        copying = None
        if not earlier.target_started:
            turn = self._take_turn(plan, stale=earlier.plan is not None)
            plan, copying = await self._in_time(plan, turn, earlier)
        try:
            await self._in_time(plan, self._cut_over(plan, copying), earlier)
        except ApplicationError as error:
            if error.type != steps.OFF_TOO_LONG or not await self._is_up(plan):
                raise
            await self.disks.release()
        downtime = earlier.downtime_seconds
        if not plan.spec.leave_halted:
            off = workflow.now() - (self.stopped_at or workflow.now())
            downtime = downtime or max(0, round(off.total_seconds()))
        await self.gates.hold(plan, "BeforeFinish", {"downtimeSeconds": downtime})
        outcome = "Running" if await self._confirm(plan) else "Halted"
        return result.model_copy(
            update={"outcome": outcome, "warnings": self.warnings, "downtime_seconds": downtime}
        )

    async def _recover(self, request: ImportRequest) -> Recovered:
        earlier = await step(steps.RECOVER, request, "Look for an earlier run's work")
        self.already_finished = earlier.finished
        self.disks.worker, self.stopped_at = earlier.worker, earlier.stopped_at
        if earlier.plan:
            self.touched = earlier.stopped_at is not None
            self.rollback.arm(self._about(earlier.plan))
        if not earlier.finished and not await self.change_finalizers(add=[FINALIZER]):
            raise asyncio.CancelledError
        return earlier

    async def _preflight(self, request: ImportRequest) -> Plan:
        name = request.spec.virtual_machine_name
        await self.report("Preflight", f"checking {name}", {"importStatus": None, "plan": None})
        checked = await step(steps.PREFLIGHT, request, f"Check that {name} can be imported")
        self.checked_generation = checked.generation
        return await self._accept(checked)

    async def _accept(self, checked: Preflight) -> Plan:
        fields: Object = {"findings": [finding.wire() for finding in checked.findings] or None}
        if checked.plan is None:
            errors = [finding for finding in checked.findings if finding.severity == "Error"]
            message = "; ".join(map(str, errors))
            await self.report("PreflightFailed", message, fields, warning=True)
            raise failure(errors[0].reason if len(errors) == 1 else "PreflightFailed", message)
        self.warnings = checked.findings
        fields |= {
            "importStatus": ImportPhase.VALID,
            "importedVirtualMachineName": checked.plan.target,
        }
        message = "; ".join(["preflight passed", *map(str, self.warnings)])
        await self.report("PreflightPassed", message, fields, warning=bool(self.warnings))
        return checked.plan

    async def _take_turn(self, plan: Plan, *, stale: bool) -> tuple[Plan, Copying]:
        """Everything that may wait or refuse does so here, before the source is shut down."""
        self.rollback.arm(self._about(plan))
        await step(steps.CLAIM_SOURCE, self._about(plan), f"Claim {plan.vm.name}")
        gated = plan.spec.paused or plan.spec.gate != Gate()
        while True:
            if gated and not self.touched:
                plan, waited = await self.gates.enter(plan)
                stale |= waited
            stale |= await step(steps.QUEUE, self._about(plan), "Wait for an export slot")
            if stale and not self.touched:
                plan = await self._check_again(plan)
            await self.disks.reserve(self._about(plan))
            self.touched = True
            try:
                return plan, await self._shut_down(plan)
            except ApplicationError as error:
                if error.type != steps.GATE_SHUT:
                    raise
            self.touched, gated = False, True
            await self.disks.release()
            await step(steps.LEAVE_QUEUE, self._about(plan), "Free the export slot")

    async def _check_again(self, plan: Plan) -> Plan:
        checked = await step(steps.RECHECK, self._about(plan), "Check again after the wait")
        about = self._about(await self._accept(checked))
        self.rollback.arm(about)
        await step(steps.CLAIM_SOURCE, about, "Record the new plan")
        return about.plan

    async def _in_time(self, plan: Plan, work: Coroutine[Any, Any, T], earlier: Recovered) -> T:
        limit, was_up = plan.spec.timeouts.source_off_seconds, earlier.downtime_seconds is not None
        if not (limit and plan.vm.running and self.stopped_at) or was_up:
            return await work
        task = asyncio.create_task(work)
        if not await before(self.stopped_at + timedelta(seconds=limit), task):
            message = (
                f"{plan.vm.name} has been off for {limit} s, which is timeouts.sourceOffSeconds"
            )
            raise failure(steps.OFF_TOO_LONG, message)
        return task.result()

    async def _is_up(self, plan: Plan) -> bool:
        """The VM may have booted, and be serving, while no worker was there to see it."""
        if plan.spec.leave_halted:
            return False
        timeouts = plan.spec.timeouts.model_copy(update={"boot_seconds": 1})
        spec = plan.spec.model_copy(update={"timeouts": timeouts})
        try:
            return await self._confirm(plan.model_copy(update={"spec": spec}))
        except ApplicationError as error:
            if error.type == steps.BOTH_RUNNING:
                raise
            return False

    async def _cut_over(self, plan: Plan, copying: Copying | None) -> None:
        """All that happens while the VM runs nowhere. Without `copying`, it has been started."""
        if copying:
            await self._move(copying)
        await self.disks.release()
        if not plan.spec.leave_halted:
            await step(steps.AWAIT_TARGET, self._about(plan), f"Wait for {plan.target} to be ready")

    async def _confirm(self, plan: Plan) -> bool:
        """Returns whether the new VM runs."""
        if not workflow.patched("confirm-target"):
            return not plan.spec.leave_halted
        epoch = self.epoch if plan.spec.leave_halted else None
        confirming = Confirming(owner=self.owner, plan=plan, epoch=epoch)
        return await step(steps.CONFIRM_TARGET, confirming, f"Look at {plan.target} and its source")

    async def _move(self, copying: Copying) -> None:
        plan = copying.plan
        for copies_left in range(_STALE_COPIES, -1, -1):
            try:
                await self.disks.copy(copying)
                return await self._create_target(copying)
            except ApplicationError as error:
                if error.type != steps.STALE_COPY or not copies_left:
                    raise
                await self.report(error.type, f"{error.message}; copying again", warning=True)
                await step(steps.REMOVE_TARGET, self._about(plan), "Remove the stale VM, if any")
                if workflow.patched("slot-for-each-copy"):
                    # Whoever has the slot may be waiting for this room.
                    await self.disks.release()
                    await step(steps.QUEUE, self._about(plan), "Wait for an export slot")
                copying = await self._shut_down(plan)
        return None

    async def _shut_down(self, plan: Plan) -> Copying:
        asked = "VMPoweringOff" if plan.spec.force_power_off else "VMShutdownGuest"
        await self.report(
            "ShuttingDown",
            f"shutting down {plan.vm.name}",
            {"importStatus": ImportPhase.SOURCE_READY, "importConditions": [condition(asked)]},
        )
        stopped = await step(steps.SHUT_DOWN, self._about(plan), f"Shut down {plan.vm.name}")
        self.stopped_at, self.epoch = stopped.since, stopped.epoch
        return Copying(owner=self.owner, plan=plan, epoch=stopped.epoch)

    async def _create_target(self, copying: Copying) -> None:
        plan = copying.plan
        await step(steps.CREATE_TARGET, copying, f"Create {plan.namespace}/{plan.target}, halted")
        await self.report(
            "Created",
            f"created VirtualMachine {plan.target}",
            {"importStatus": ImportPhase.CREATED, "newVirtualMachine": plan.target},
        )
        await step(steps.LEAVE_QUEUE, self._about(plan), "Free the export slot")
        if plan.spec.hold:
            # The rest of a wave may need the room.
            await self.disks.release()
        await self.gates.hold(plan, "BeforeStart")
        if not plan.spec.leave_halted:
            await step(steps.START_TARGET, copying, f"Start {plan.target}")
        elif plan.spec.hold == "BeforeStart":
            # Here a copy that went stale during the hold can still be made anew.
            await self._confirm(plan)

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
            cause = describe(error)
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
        await step(steps.CLOSE_JOURNAL, Owned(owner=self.owner), "Delete the journal")
        await self.change_finalizers(remove=[FINALIZER, UPSTREAM_FINALIZER])

    def _about(self, plan: Plan) -> Planned:
        return Planned(owner=self.owner, plan=plan)

    @workflow.signal(name=steps.DISK_PROGRESS_SIGNAL, description="Sent by the export step")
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

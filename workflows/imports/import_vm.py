"""The import's runbook. Each phase is in a module beside this one."""

from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from wherry.contracts import imports as contracts
from wherry.contracts.base import Failure, Owned, State
from wherry.contracts.guest import CONVERSION_INTERRUPTED
from wherry.contracts.imports import (
    ConfirmInput,
    CopyInput,
    DiskProgress,
    EarlierImport,
    ImportInput,
    ImportRequest,
    ImportResult,
)
from wherry.contracts.signals import APPROVE_SIGNAL, RELEASE_SIGNAL
from wherry.contracts.warm import REHEARSE_SIGNAL, WARM_QUERY
from wherry.resources.imports import UPSTREAM_FINALIZER
from wherry.resources.objects import FINALIZER, Object
from wherry.resources.warm import Rehearsal, WarmStatus
from workflows.common import patches
from workflows.common.activity import run_activity
from workflows.common.failures import failure, failure_of
from workflows.common.finite import FiniteWorkflow
from workflows.imports import final_status
from workflows.imports.chosen_transfer import ChosenTransfer
from workflows.imports.failed_cutover import catch_up_with_journal, return_to_passes
from workflows.imports.gates import Gates
from workflows.imports.guest import GuestPhases
from workflows.imports.milestones import Milestones
from workflows.imports.passes import Passes
from workflows.imports.preflight import Preflight
from workflows.imports.rollback import roll_back
from workflows.imports.source import SourcePhases
from workflows.imports.target import TargetPhases

Input = TypeVar("Input", bound=ImportInput)

# Someone may start the source VM during the copy, which makes the copy stale. A conversion pod
# that dies spoils it too.
_MOST_RECOPIES = 2


@workflow.defn(name=contracts.IMPORT_VM.name)
class ImportVirtualMachine(FiniteWorkflow[ImportRequest, EarlierImport, ImportResult]):
    def __init__(self) -> None:
        super().__init__()
        self.preflight = Preflight(self)
        self.gates = Gates(self)
        self.transfer = ChosenTransfer(self)
        self.source = SourcePhases(self, self.preflight, self.gates, self.transfer)
        self.target = TargetPhases(self, self.gates, self.transfer)
        self.guest = GuestPhases(self, self.preflight)
        self.passes = Passes(self, self.gates, self.source, self.transfer.warm)
        self.milestones = Milestones(self.source)
        self.left: list[str] = []
        """How an import that has given up leaves things."""

    @workflow.run
    async def run(self, request: ImportRequest) -> ImportResult:
        try:
            return await self.run_to_end(request)
        except ApplicationError as error:
            cause = failure_of(error)
            raise failure(cause.reason, "; ".join([cause.message, *self.left])) from None

    async def perform(self, request: ImportRequest, earlier: EarlierImport) -> ImportResult:
        """check -> claim -> [copy while running] -> gate -> stop -> copy -> [convert guest] ->
        create -> start -> verify; then `finish`."""
        if earlier.finished:
            return ImportResult(outcome="AlreadyFinished", namespace=request.namespace)
        if earlier.failure and not earlier.is_returning:
            raise failure(earlier.failure.reason, earlier.failure.message)

        resolved = earlier.resolved or await self.preflight.check(request)
        if resolved.spec.dry_run:
            return self.preflight.dry_run_result(resolved)
        checked = ImportInput(owner=request.owner, resolved=resolved)
        if resolved.spec.warm:
            try:
                ready = await self._copy_while_running_and_cut_over(request, checked, earlier)
            except ApplicationError as error:
                if error.type == contracts.JOURNAL_CLOSED:
                    await catch_up_with_journal(request, self.source.claimed or checked)
                raise
        elif earlier.target_started:
            ready = await self._within_downtime_limit(self.target.wait_until_ready, checked)
        else:
            # The limit applies here only if an earlier run has already shut the VM down.
            limit = self.source.downtime_limit(checked)
            stopped = await limit.enforce(self._claim_gate_and_stop(checked, earlier))
            ready = await self._within_downtime_limit(self._copy_create_and_start, stopped)
        downtime_seconds = self.source.downtime_seconds(resolved)
        proved = await self.guest.check(ready)
        result = await self.target.verify(ready, downtime_seconds)
        return result.model_copy(update={"warnings": self.preflight.warnings, "proved": proved})

    async def _claim_gate_and_stop(self, checked: ImportInput, earlier: EarlierImport) -> CopyInput:
        await self.source.claim(checked)
        await self.guest.try_conversion_pod(checked)
        admitted = await self.source.wait_at_gate(checked, earlier)
        return await self.source.stop(admitted)

    async def _copy_while_running_and_cut_over(
        self, request: ImportRequest, checked: ImportInput, earlier: EarlierImport
    ) -> ConfirmInput:
        if earlier.failure:
            await self._return_to_passes(checked, earlier.failure)
        else:
            await (self.passes.resume if earlier.resolved else self.passes.begin)(checked)
            await self.guest.try_conversion_pod(checked)
        is_booting = earlier.target_started and not earlier.failure
        while True:
            try:
                if is_booting:
                    return await self._within_downtime_limit(self.target.wait_until_ready, checked)
                stopped = await self.passes.until_source_is_off(request)
                return await self._within_downtime_limit(self._copy_create_and_start, stopped)
            except ApplicationError as error:
                is_booting = False
                await self._return_to_passes(self.passes.request, failure_of(error))

    async def _return_to_passes(self, request: ImportInput, cause: Failure) -> None:
        self.gates.forget_signals()
        if not (resumed := await return_to_passes(self, self.transfer.warm, request, cause)):
            raise failure(cause.reason, cause.message)
        self.source.forget_shutdown()
        await self.passes.resume(resumed)

    async def _copy_create_and_start(self, stopped: CopyInput) -> ConfirmInput:
        recopies_left = _MOST_RECOPIES
        while True:
            try:
                await self.transfer.copy(stopped)
                converted = await self.guest.convert(stopped)
                await self.target.create(converted)
                await self.target.start(converted)
                return await self.target.wait_until_ready(converted)
            except ApplicationError as error:
                # A warm import repairs its volumes while the source runs again.
                repairs = error.type == CONVERSION_INTERRUPTED and not stopped.resolved.spec.warm
                if not (recopies_left and (repairs or error.type == contracts.STALE_COPY)):
                    raise
                recopies_left -= 1
                await self.target.discard_stale(stopped, failure_of(error))
                stopped = await self.source.stop_again(stopped)

    async def _within_downtime_limit(
        self, phases: Callable[[Input], Coroutine[Any, Any, ConfirmInput]], request: Input
    ) -> ConfirmInput:
        try:
            return await self.source.downtime_limit(request).enforce(phases(request))
        except ApplicationError as error:
            # The new VM may have booted, and be serving, while no worker was there to see it.
            if error.type == contracts.OFF_TOO_LONG and (up := await self.target.if_up(request)):
                return up
            raise

    async def finish(self, result: ImportResult) -> None:
        # What is left at the source may take hours to remove, and the VM does not depend on it.
        if result.outcome in ("Running", "Halted") and patches.import_confirms_target():
            await final_status.report_success(self, result, self.preflight.generation)
            await self.source.release()
        else:
            await self.source.release()
            await final_status.report_success(self, result, self.preflight.generation)

    async def give_up(self, error: BaseException, earlier: EarlierImport | None) -> None:
        if earlier and earlier.finished:
            return await self.source.release()
        cause, left = failure_of(error), []
        if claimed := self.source.claimed:
            saw_off = self.source.off_since is not None
            left = await roll_back(self, self.transfer, claimed, cause, saw_source_off=saw_off)
            await self.source.release()
        self.left = left
        if isinstance(error, ApplicationError) and not self.source.shutdown_requested:
            return await final_status.report_refusal(self, cause, left, self.preflight.generation)
        return await final_status.report_failure(self, cause, left)

    async def recover(self, request: ImportRequest) -> EarlierImport:
        summary = "Look for an earlier run's work"
        earlier = await run_activity(contracts.RECOVER_IMPORT, request, summary)
        self.transfer.resume(earlier)
        self.source.resume(earlier, request.owner)
        self.milestones.begin(request, earlier)
        return earlier

    async def report(
        self,
        reason: str,
        message: str,
        fields: Object | None = None,
        *,
        state: State = "Reconciling",
        **options: Any,
    ) -> None:
        fields = self.milestones.news(state) | (fields or {})
        await super().report(reason, message, fields, state=state, **options)

    async def close(self) -> None:
        # After the final status: a run terminated before this point is resumed from the journal.
        # The SDK gives a cancelled run no result, so its last step says how things are left.
        summary = "; ".join(["Delete the journal", *self.left])
        await run_activity(contracts.CLOSE_JOURNAL, Owned(owner=self.owner), summary)
        await self.change_finalizers(remove=[FINALIZER, UPSTREAM_FINALIZER])

    @workflow.signal(name=contracts.DISK_PROGRESS_SIGNAL, description="Sent by ExportDisk")
    def disk_progress(self, progress: DiskProgress) -> None:
        self.transfer.note_progress(progress)

    @workflow.signal(name=APPROVE_SIGNAL, description="Let the source be shut down")
    def approve(self) -> None:
        self.gates.approve()

    @workflow.signal(name=RELEASE_SIGNAL, description="Lift the hold on the new VM")
    def release(self) -> None:
        self.gates.lift_hold()

    @workflow.signal(name=REHEARSE_SIGNAL, description="Boot a throwaway copy of a warm import")
    def rehearse(self, rehearsal: Rehearsal) -> None:
        self.gates.rehearse(rehearsal)

    @workflow.query(name=WARM_QUERY, description="A warm import's passes, as of its last step")
    def warm(self) -> Object | None:
        spec = self.source.claimed and self.source.claimed.resolved.spec
        return (self.transfer.warm.status or WarmStatus()).wire() if spec and spec.warm else None

    def details(self) -> list[str]:
        return self.transfer.details()

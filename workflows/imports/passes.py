"""The phases *copy while running* and *gate* of a warm import.

A copy may have taken days. So no failure here ends the import, unless it leaves nothing to import.
It is reported, and the step is tried again after a pause.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from wherry.contracts import warm as contracts
from wherry.contracts.imports import (
    GATE_SHUT,
    RELEASE_EXPORT_SLOT,
    CopyInput,
    ImportInput,
    ImportRequest,
)
from wherry.contracts.warm import (
    NextStep,
    NextStepInput,
    PassInput,
    PassResult,
    RehearsalInput,
    Setback,
    Step,
)
from wherry.resources.imports import AT_GATE_REASON, COPYING_REASON, ImportStatusValue
from workflows.common.activity import run_activity
from workflows.common.base import Reporter
from workflows.common.cancellation import wait_unless
from workflows.common.failures import failure, failure_of
from workflows.imports.gates import Gates
from workflows.imports.source import SourcePhases
from workflows.imports.transfer import disk_fields, listed_disks
from workflows.imports.warm_transfer import WarmTransfer

# About thirty passes. Each activity's input repeats the VM's manifest.
_LONGEST_HISTORY = 800
# Before a cutover, a pass has shrunk if it misses the budget by less than this share of the least
# miss so far. After so many that have not, more would not help.
_SHRUNK, _MOST_WITHOUT_SHRINKING = 0.9, 3


class Passes:
    request: ImportInput
    """As the last check and the last signals have left it."""

    def __init__(
        self, reporter: Reporter, gates: Gates, source: SourcePhases, transfer: WarmTransfer
    ) -> None:
        self._report, self._gates = reporter.report, gates
        self._source, self._transfer = source, transfer
        self._setbacks: dict[Step, Setback] = {}
        self._are_volumes_open = False

    async def begin(self, request: ImportInput) -> None:
        """There is no copy yet, so a failure ends the import."""
        self.request = request
        await self._source.claim(request)
        await self._report("OpeningVolumes", "opening the volumes")
        await self._open_volumes()

    async def resume(self, request: ImportInput) -> None:
        """After an earlier run, or a failed cutover."""
        self.request, self._are_volumes_open = request, False
        self._setbacks.clear()
        with _unless_final():
            await self._source.claim(request)
        if not self._source.off_since:
            await self._remove_snapshots()

    async def until_source_is_off(self, started_with: ImportRequest) -> CopyInput:
        """Raises a failure of the shutdown itself, which is that of the cutover."""
        while True:
            step: Step = "Pass"
            try:
                while self._gates.has_signals:
                    self.request = await self._gates.record_signals(self.request)
                    await self._source.claim(self.request, "Keep the signal in the journal")
                if _is_history_long():
                    workflow.continue_as_new(started_with)
                if (chosen := await self._next_step()) is None:
                    continue
                step = chosen.step
                if await self._take(chosen):
                    return await self._source.shut_down(self.request)
                self._setbacks.pop(step, None)
            except ApplicationError as error:
                if error.type == GATE_SHUT and not self._source.off_since:
                    self._source.shutdown_requested = False
                if error.type in contracts.FINAL_REASONS or self._source.shutdown_requested:
                    raise
                await self._set_back(step, error)

    async def _next_step(self) -> NextStep | None:
        """None if a signal came first."""
        asked = NextStepInput(**dict(self.request), setbacks=self._setbacks)
        summary = "Wait for the next pass, or for the gate"
        waiting = run_activity(contracts.WAIT_FOR_NEXT_STEP, asked, summary)
        return await wait_unless(lambda: self._gates.has_signals, waiting)

    async def _take(self, chosen: NextStep) -> bool:
        """Returns whether the source is to be shut down now."""
        if chosen.rehearsal:
            asked = RehearsalInput(**dict(self.request), rehearsal=chosen.rehearsal)
            status = await run_activity(contracts.REHEARSE, asked, "Boot a throwaway copy")
            assert status.rehearsal
            phase, message = status.rehearsal.phase, status.rehearsal.message
            fields = self._transfer.noted(status)
            await self._report(f"Rehearsal{phase}", message, fields, warning=phase == "Failed")
        elif chosen.step == "Pass":
            await self._pass_in_turn()
        else:
            await self._source.wait_for_export_slot(self.request)
            if chosen.step == "Shutdown" or await self._converge():
                return True
            await run_activity(RELEASE_EXPORT_SLOT, self.request, "Free the export slot")
        return False

    async def _pass_in_turn(self) -> None:
        last = self._setbacks.get("Pass")
        if last and last.failure.reason == contracts.DISK_RESIZED:
            await self._check_again()
        await self._open_volumes()
        asked = NextStepInput(**dict(self.request), setbacks=self._setbacks)
        slot = run_activity(contracts.WAIT_FOR_PASS_SLOT, asked, "Wait for a slot for a pass")
        if await wait_unless(lambda: self._gates.has_signals, slot):
            if not (self._transfer.status and self._transfer.status.in_sync):
                resolved = self.request.resolved
                fields = disk_fields(ImportStatusValue.VALID, listed_disks(resolved.disks))
                await self._report(COPYING_REASON, f"copying {resolved.vm.name} as it runs", fields)
            await self._pass(is_for_cutover=False)
        await run_activity(contracts.RELEASE_PASS_SLOT, self.request, "Free the slot")

    async def _converge(self) -> bool:
        """Run passes back to back. Returns whether one has fitted the budget."""
        await self._check_again()
        await self._open_volumes()
        least, without_shrinking = float("inf"), 0
        while (result := await self._pass(is_for_cutover=True)).may_cut_over:
            if not result.excess_seconds:
                return True
            if result.excess_seconds < least * _SHRUNK:
                least = result.excess_seconds
            elif (without_shrinking := without_shrinking + 1) == _MOST_WITHOUT_SHRINKING:
                raise _not_converging(self.request.resolved.vm.name, result)
        return False

    async def _pass(self, *, is_for_cutover: bool) -> PassResult:
        asked = PassInput(**dict(self.request), is_for_cutover=is_for_cutover)
        summary = "Copy what has changed" + ", before the cutover" * is_for_cutover
        result = await run_activity(contracts.COPY_PASS, asked, summary)
        self._setbacks.pop("Pass", None)
        reason = AT_GATE_REASON if result.may_cut_over else COPYING_REASON
        await self._report(reason, result.summary, self._transfer.noted(result.status))
        return result

    async def _check_again(self) -> None:
        self.request, self._are_volumes_open = await self._source.check_again(self.request), False

    async def _open_volumes(self) -> None:
        """Also replaces one that was deleted, or has become too small."""
        if not self._are_volumes_open:
            await self._transfer.reserve(self.request)
            self._are_volumes_open = True

    async def _set_back(self, step: Step, error: ApplicationError) -> None:
        count = self._setbacks[step].count + 1 if step in self._setbacks else 1
        cause, self._are_volumes_open = failure_of(error), False
        self._setbacks[step] = Setback(failure=cause, at=workflow.now(), count=count)
        fields = {"importStatus": ImportStatusValue.VALID, "importConditions": None}
        await self._report(cause.reason, cause.message, fields, warning=True)
        await self._remove_snapshots()
        await run_activity(contracts.RELEASE_PASS_SLOT, self.request, "Free the slot, if any")
        await run_activity(RELEASE_EXPORT_SLOT, self.request, "Free the export slot, if any")

    async def _remove_snapshots(self) -> None:
        """If this fails, the next pass begins with it."""
        with _unless_final():
            await run_activity(contracts.REMOVE_SNAPSHOTS, self.request, "Remove our snapshots")


def _not_converging(vm: str, result: PassResult) -> ApplicationError:
    message = (
        f"passes have stopped shrinking, and {vm} would be off for about "
        f"{result.status.estimated_downtime_seconds} s; "
        "raise warm.maxDowntimeSeconds to accept that, or let the guest write less"
    )
    if result.handover_seconds >= result.excess_seconds:
        message += (
            f"; {result.handover_seconds:.0f} s of that is twice the time that the volumes took to "
            "attach, so if that was unusual, delete the transfer pod to have it measured again"
        )
    return failure(contracts.NOT_CONVERGING, message)


@contextmanager
def _unless_final() -> Iterator[None]:
    try:
        yield
    except ApplicationError as error:
        if error.type in contracts.FINAL_REASONS:
            raise


def _is_history_long() -> bool:
    info = workflow.info()
    is_long = info.get_current_history_length() > _LONGEST_HISTORY
    return is_long or info.is_continue_as_new_suggested()

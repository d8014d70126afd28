"""The way back from a warm import's cutover. Unlike a rollback, it keeps the copy."""

from temporalio import workflow

from wherry.contracts import warm as contracts
from wherry.contracts.base import Failure
from wherry.contracts.imports import (
    RECOVER_IMPORT,
    RELEASE_EXPORT_SLOT,
    FailureInput,
    ImportInput,
    ImportRequest,
)
from wherry.resources.imports import ImportStatusValue
from workflows.common.activity import run_activity
from workflows.common.base import Reporter
from workflows.imports.rollback import go_back_to_source, why_nothing_is_undone
from workflows.imports.transfer import listed_disks, volume_state
from workflows.imports.warm_transfer import WarmTransfer


async def return_to_passes(
    reporter: Reporter, transfer: WarmTransfer, request: ImportInput, cause: Failure
) -> ImportInput | None:
    """Returns the import with its gate shut again, or None if it has to end."""
    if cause.reason in contracts.FINAL_REASONS or why_nothing_is_undone(
        request.resolved.spec, cause
    ):
        return None
    noted = FailureInput(owner=request.owner, failure=cause)
    if not await run_activity(contracts.NOTE_FAILED_CUTOVER, noted, "Record the failed cutover"):
        return None
    await reporter.report(contracts.CUTOVER_FAILED, f"{cause.message}; going back", warning=True)
    source_state = await go_back_to_source(request)
    await run_activity(RELEASE_EXPORT_SLOT, request, "Free the export slot")
    resumed = await run_activity(
        contracts.RESUME_PASSES, request, "Shut the gate, and keep the copy"
    )
    if resumed is None:
        return None
    news = [cause.message, source_state, "the copy is kept, and the next cutover needs an approval"]
    fields = transfer.noted(resumed.status) | {
        "importStatus": ImportStatusValue.VALID,
        "importConditions": None,
        "newVirtualMachine": None,
    }
    if request.resolved.spec.convert_guest:
        disks = listed_disks(request.resolved.disks, **volume_state(request, None))
        fields |= {"diskImportStatus": disks, "conversion": None}
    message = "; ".join(filter(None, news))
    await reporter.report(contracts.CUTOVER_FAILED, message, fields, warning=True)
    return ImportInput(owner=request.owner, resolved=resumed.resolved)


async def catch_up_with_journal(started_with: ImportRequest, known: ImportInput) -> None:
    """A run that was reset to before a failed cutover begins anew, and so keeps the copy."""
    now = await run_activity(RECOVER_IMPORT, started_with, "Look why the journal has refused")
    if now.resolved and not now.finished:
        has_missed_one = now.resolved.failed_cutovers > known.resolved.failed_cutovers
        if now.is_returning or (has_missed_one and not now.failure):
            workflow.continue_as_new(started_with)

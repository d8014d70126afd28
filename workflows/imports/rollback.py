"""The way back to the source VM.

Every activity is run, however far the import got: a resumed run cannot know that. Each one reads
the journal and looks at both VMs, and undoes only what was done and is safe to undo.
"""

from wherry.contracts import imports as contracts
from wherry.contracts.base import Failure
from wherry.contracts.imports import FailureInput, ImportInput
from wherry.resources.imports import ROLLING_BACK_REASON, ImportSpec
from workflows.common.activity import run_activity
from workflows.common.base import Reporter
from workflows.imports.transfer import DiskTransfer

_NO_JOURNAL = "without its journal nothing is undone, so see to it that one of the two VMs runs"


async def roll_back(
    reporter: Reporter,
    transfer: DiskTransfer,
    request: ImportInput,
    cause: Failure,
    *,
    saw_source_off: bool,
) -> list[str]:
    """Returns what a person should know about the state that things are left in."""
    # From here on the journal refuses any attempt that still wants to go forward.
    noted = FailureInput(owner=request.owner, failure=cause)
    journal_has_shutdown = await run_activity(contracts.NOTE_FAILURE, noted, "Record the failure")
    if journal_has_shutdown and (why := why_nothing_is_undone(request.resolved.spec, cause)):
        await transfer.release(request, keep=True)
        return [why]
    await reporter.report(ROLLING_BACK_REASON, f"{cause.message}; rolling back", warning=True)

    source_state = await go_back_to_source(request)
    kept_volumes = await transfer.remove_volumes(request)
    await transfer.release(request)

    journal_is_lost = saw_source_off and not journal_has_shutdown
    left = [_NO_JOURNAL] if journal_is_lost else []
    if source_state:
        left.append(source_state)
    if kept_volumes:
        why = "volumes may hold data that the source does not"
        left.append(f"{why}, so these are kept: {', '.join(kept_volumes)}")
    return left


async def go_back_to_source(request: ImportInput) -> str:
    # The new VM goes first, so that the two never run at once. Nothing else may delay the source.
    source, target = request.resolved.vm.name, request.resolved.target
    await run_activity(contracts.REMOVE_TARGET, request, f"Halt and remove {target}")
    summary = f"Power {source} on, if we powered it off"
    return await run_activity(contracts.RESTORE_SOURCE, request, summary)


def why_nothing_is_undone(spec: ImportSpec, cause: Failure) -> str | None:
    if cause.reason == contracts.BOTH_RUNNING:
        return "either may have the newer data, so nothing was changed; stop one of them"
    if spec.on_failure == "Keep" and cause.reason not in ("Cancelled", contracts.OFF_TOO_LONG):
        return "onFailure is Keep, so nothing was undone and the source may be off"
    return None

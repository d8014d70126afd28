"""Reading what an earlier run left in the journal, recording a failure, and closing it."""

from activities.common.context import ActivityContext
from activities.common.implementation import implements
from activities.imports.common import journal_of
from activities.imports.warm.common import standing_of
from wherry.contracts import imports as contracts
from wherry.contracts.base import Owned
from wherry.contracts.imports import EarlierImport, FailureInput, ImportRequest
from wherry.imports.journal import JournalRecord
from wherry.resources.external import KUBEVIRT_VM
from wherry.resources.imports import is_finished
from wherry.resources.objects import dig


@implements(contracts.RECOVER_IMPORT)
async def recover(ctx: ActivityContext, request: ImportRequest) -> EarlierImport:
    obj = await ctx.kube.resolve(request.owner) if request.owner else None
    entry = await journal_of(ctx).read()
    if obj and is_finished(obj):
        # With a journal, the source has yet to be tidied and released.
        return EarlierImport(finished=True, resolved=entry.resolved if entry else None)
    if entry is None:
        # One that was refused has ended, and begins anew.
        has_begun = dig(obj, "status", "startTime") and not dig(obj, "status", "completionTime")
        return EarlierImport(has_start_time=bool(has_begun))
    vm = await ctx.kube.get(KUBEVIRT_VM, entry.resolved.namespace, entry.resolved.target)
    # The journal holds only the intent; the run may have died before it acted.
    halted = dig(vm, "spec", "runStrategy") == "Halted"
    return EarlierImport(
        resolved=entry.resolved,
        worker=entry.worker,
        target_started=entry.target_started and not halted,
        off_since=entry.shutdown_asked_at or entry.stopped_at,
        downtime_seconds=dig(obj, "status", "downtimeSeconds"),
        failure=entry.failure,
        is_returning=entry.is_returning,
        warm=(await standing_of(ctx, entry)).status() if entry.resolved.spec.warm else None,
    )


@implements(contracts.NOTE_FAILURE)
async def note_failure(ctx: ActivityContext, request: FailureInput) -> bool:
    """Returns whether the import had got as far as the source."""

    def fields(old: JournalRecord) -> dict[str, object]:
        cutover = old.failed_cutover and old.failed_cutover.model_copy(
            update={"is_returning": False}
        )
        return {"failure": request.failure, "runs_again": False, "failed_cutover": cutover}

    entry = await journal_of(ctx).change(fields)
    return bool(entry and (entry.shutdown_asked_at or entry.stopped_at))


@implements(contracts.CLOSE_JOURNAL)
async def close_journal(ctx: ActivityContext, _: Owned) -> None:
    await journal_of(ctx).close()

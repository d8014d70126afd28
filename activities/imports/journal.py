"""Reading what an earlier run left in the journal, recording a failure, and closing it."""

from activities.common.context import Attempt
from activities.common.implementation import implements
from activities.imports.common import journal_of
from wherry.contracts import imports as steps
from wherry.contracts.base import Owned
from wherry.contracts.imports import Abandoning, ImportRequest, Recovered
from wherry.resources.external import KUBEVIRT_VM
from wherry.resources.imports import is_finished
from wherry.resources.objects import dig


@implements(steps.RECOVER)
async def recover(at: Attempt, request: ImportRequest) -> Recovered:
    obj = await at.kube.resolve(request.owner) if request.owner else None
    entry = await journal_of(at).read()
    if obj and is_finished(obj):
        # With a journal, the source has yet to be tidied and released.
        return Recovered(finished=True, plan=entry.plan if entry else None)
    if entry is None:
        return Recovered()
    vm = await at.kube.get(KUBEVIRT_VM, entry.plan.namespace, entry.plan.target)
    # The journal holds only the intent; the run may have died before it acted.
    halted = dig(vm, "spec", "runStrategy") == "Halted"
    return Recovered(
        plan=entry.plan,
        worker=entry.worker,
        target_started=entry.target_started and not halted,
        stopped_at=entry.shutdown_asked_at or entry.stopped_at,
        downtime_seconds=dig(obj, "status", "downtimeSeconds"),
        failure=entry.failure,
    )


@implements(steps.NOTE_FAILURE)
async def note_failure(at: Attempt, abandoning: Abandoning) -> bool:
    """Returns whether the import had got as far as the source."""
    entry = await journal_of(at).write(failure=abandoning.failure, runs_again=False)
    return bool(entry and (entry.shutdown_asked_at or entry.stopped_at))


@implements(steps.CLOSE_JOURNAL)
async def close_journal(at: Attempt, _: Owned) -> None:
    await journal_of(at).close()

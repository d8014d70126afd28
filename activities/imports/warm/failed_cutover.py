"""The way from a failed cutover back to the passes.

Between these two activities the journal is that of a rollback, so nothing goes forward, and the
rollback's own activities remove the new VM and start the source.
"""

from contextlib import suppress
from typing import Any

from activities.common.context import ActivityContext
from activities.common.implementation import implements
from activities.imports.common import journal_of, source_of
from activities.imports.warm.common import standing_of
from wherry.contracts import warm as contracts
from wherry.contracts.imports import FailureInput, ImportInput
from wherry.contracts.signals import NEW_APPROVAL_NEEDED
from wherry.contracts.warm import Resumed
from wherry.imports.copies import target_state
from wherry.imports.direct.warm_records import FailedCutover
from wherry.imports.journal import JournalRecord
from wherry.imports.safety import VmState
from wherry.imports.source import Power, VmGone
from wherry.kube.specs import amend_spec

_BY_A_PERSON = ("TargetStopped", "TargetDeleted")


@implements(contracts.NOTE_FAILED_CUTOVER)
async def note_failed_cutover(ctx: ActivityContext, request: FailureInput) -> bool:
    """Returns whether passes may go on. They would overwrite what the new VM has written."""
    cause = request.failure

    def fields(old: JournalRecord) -> dict[str, Any]:
        was_used = old.runs_again or cause.reason in _BY_A_PERSON
        if old.failure or (old.target_started and was_used):
            return {}
        failed = FailedCutover(
            count=old.failed_cutovers + 1,
            message=cause.message,
            is_returning=True,
            target_was_started=old.target_started,
        )
        return {"failure": cause, "failed_cutover": failed}

    entry = await journal_of(ctx).change(fields)
    return bool(entry and entry.is_returning)


@implements(contracts.RESUME_PASSES)
async def resume_passes(ctx: ActivityContext, request: ImportInput) -> Resumed | None:
    """None if the import has to end after all."""
    journal = journal_of(ctx)
    if (entry := await journal.read()) and entry.is_returning:
        if not await _is_back_at_source(ctx, entry):
            return None
        # First, or the gate would be open for a moment, and the VM be shut down again unasked.
        if ctx.owner:
            await amend_spec(ctx.kube, ctx.owner, NEW_APPROVAL_NEEDED)
        seen = entry.failed_cutover
        entry = await journal.change(
            lambda old: _reopened(old) if old.failed_cutover == seen else {}
        )
    if entry is None or entry.failure:
        return None
    return Resumed(resolved=entry.resolved, status=(await standing_of(ctx, entry)).status())


async def _is_back_at_source(ctx: ActivityContext, entry: JournalRecord) -> bool:
    resolved, key = entry.resolved, journal_of(ctx).key
    assert entry.failed_cutover
    was_started_by_hand = entry.target_started and not entry.failed_cutover.target_was_started
    if was_started_by_hand or await target_state(ctx.kube, resolved, key) is not VmState.ABSENT:
        return False
    if entry.runs_again or not entry.shutdown_asked_at:
        return True
    with suppress(VmGone):
        async with source_of(ctx, resolved) as source:
            return await source.power(resolved.vm) is not Power.OFF
    return False


def _reopened(old: JournalRecord) -> dict[str, Any]:
    assert old.failed_cutover and old.direct
    gate = old.resolved.spec.gate.model_copy(update={"require_approval": True, "approved": False})
    spec = old.resolved.spec.model_copy(update={"gate": gate})
    direct = old.direct.without_conversion()
    volumes = {
        index: volume.model_copy(
            update={
                "is_complete": False,
                "disk_revision": None,
                "sync": volume.sync.distrusted()
                if volume.sync and old.target_started
                else volume.sync,
            }
        )
        for index, volume in direct.volumes.items()
    }
    # A new number too, so that a last pass which lives on can save nothing.
    direct = direct.model_copy(update={"volumes": volumes, "attempt": direct.attempt + 1})
    fresh = JournalRecord(workflow_id=old.workflow_id, resolved=old.resolved, credentials={})
    return {name: getattr(fresh, name) for name in JournalRecord.OF_ONE_CUTOVER} | {
        "resolved": old.resolved.model_copy(
            update={"spec": spec, "failed_cutovers": old.failed_cutovers}
        ),
        "direct": direct,
        "failed_cutover": old.failed_cutover.model_copy(update={"is_returning": False}),
    }

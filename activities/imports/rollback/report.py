"""The last look at both VMs, and the end of the claim."""

from contextlib import suppress

from activities.common.context import ActivityContext
from activities.common.implementation import implements
from activities.imports.common import journal_of
from activities.imports.locks import locks_of
from activities.imports.rollback import status
from activities.imports.rollback.look import Sight, looking
from activities.imports.target import target_changes
from wherry.contracts import rollback as contracts
from wherry.contracts.base import Failure, Owned
from wherry.contracts.imports import JOURNAL_CLOSED, ResolvedImport
from wherry.contracts.rollback import Headway, RollbackResult
from wherry.imports.rollback.record import RollbackRecord
from wherry.imports.rollback.target import Target
from wherry.imports.safety import SourceState, VmState
from wherry.kube.finalizers import change_finalizers
from wherry.resources.conditions import find_condition
from wherry.resources.external import PVC
from wherry.resources.objects import ROLLBACK_FINALIZER, is_deleting
from wherry.resources.rollback import ROLLED_BACK, is_rolling_back
from wherry.util.waiting import Waiting, WaitTimedOut

_TARGET_IS = {
    VmState.READY: "is running",
    VmState.STARTING: "is started, but not ready",
    VmState.STOPPING: "is stopping",
    VmState.HALTED: "is halted",
    VmState.ABSENT: "is gone",
}
_SOURCE_IS = {SourceState.RUNNING: "is running at the source", SourceState.OFF: "is off"}


@implements(contracts.REPORT_ROLLBACK)
async def report_rollback(ctx: ActivityContext, _: Owned) -> Headway:
    ctx.amends = is_rolling_back
    journal = journal_of(ctx)
    entry = await journal.read()
    if entry and entry.rollback and not entry.rollback.end:
        if entry.failure and entry.shutdown_asked_at:
            await _await_boot(ctx, entry.resolved, entry.rollback)
        async with looking(ctx, entry.resolved) as look:
            sight = await look.next()
        if sight and sight.step != "ReportRollback":
            return Headway(next=sight.step)
        if sight:
            ended = sight.record.model_copy(update={"end": await _end(ctx, sight)})
            await journal.write(rollback=ended)
        entry = await journal.read()
    if not (entry and (record := entry.rollback) and (end := record.end)):
        return await end_without_journal(ctx)
    if end.result:
        await status.show_rolled_back(ctx, end.result.message, record.generation)
    elif end.failure:
        await status.show_failure(ctx, end.failure, record.generation)
    return end


async def end_without_journal(ctx: ActivityContext) -> Headway:
    message = "the rollback is over, or its journal was deleted; see to it that one of the VMs runs"
    cause = Failure(reason=JOURNAL_CLOSED, message=message)
    obj = await ctx.kube.resolve(ctx.owner) if ctx.owner else None
    if obj and status.has_begun(obj):
        generation = find_condition(obj, ROLLED_BACK).get("observedGeneration")
        await status.show_failure(ctx, cause, generation)
    return Headway(failure=cause)


async def _await_boot(
    ctx: ActivityContext, resolved: ResolvedImport, record: RollbackRecord
) -> None:
    async def booted() -> Waiting | None:
        is_starting = (await Target.read(ctx.kube, resolved, record)).state is VmState.STARTING
        return Waiting(f"VirtualMachine {resolved.target} to be ready") if is_starting else None

    with suppress(WaitTimedOut):
        seconds = resolved.spec.timeouts.boot_seconds
        await ctx.wait_until(booted, seconds=seconds, on=target_changes(resolved))


async def _end(ctx: ActivityContext, sight: Sight) -> Headway:
    resolved, facts, cause = sight.entry.resolved, sight.facts, sight.entry.failure
    claims = [await ctx.kube.get(PVC, resolved.namespace, name) for name in sight.record.volumes]
    kept = [claim["metadata"]["name"] for claim in claims if claim and not is_deleting(claim)]
    source = facts.source in _SOURCE_IS and f"{resolved.vm.name} {_SOURCE_IS[facts.source]}"
    target = f"VirtualMachine {resolved.target} {_TARGET_IS[facts.target]}"
    volumes = f"these volumes are kept: {', '.join(kept)}" if kept else "no volume is left"
    if cause:
        news = [cause.message, target, source, facts.target is VmState.ABSENT and volumes]
        message = "; ".join(part for part in news if part)
        return Headway(failure=Failure(reason=cause.reason, message=message))
    runs = facts.source is SourceState.RUNNING
    if not runs:
        why = "someone has stopped it" if facts.source_is_to_run else "it was before the import"
        source = f"{source}, as {why}"
    result = RollbackResult(
        outcome="RolledBack",
        message=f"{source}; {target}; {volumes}",
        source_running=runs,
        kept_volumes=kept,
    )
    return Headway(result=result)


@implements(contracts.CLOSE_ROLLBACK)
async def close_rollback(ctx: ActivityContext, _: Owned) -> None:
    """Leaves a rollback that has not ended as it is, for the starter to resume."""
    journal = journal_of(ctx)
    obj = await ctx.kube.resolve(ctx.owner) if ctx.owner else None
    entry = await journal.read()
    if (obj and is_rolling_back(obj)) or (entry and not (entry.rollback and entry.rollback.end)):
        return
    if entry:
        for lock in locks_of(ctx, entry.resolved).values():
            await lock.release(ctx.lock_owner)
        await journal.close()
    if ctx.owner:
        await change_finalizers(ctx.kube, ctx.owner, remove=[ROLLBACK_FINALIZER])

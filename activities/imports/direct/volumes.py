"""Making the claims ready for a copy, handing them to the new VM, and removing them."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from functools import partial

from activities.common.context import ActivityContext
from activities.common.implementation import implements
from activities.imports.common import (
    claims_of,
    journal_of,
    pod_changes,
    remove_pods,
    remove_rehearsal_vm,
    transfer_pod_of,
)
from activities.imports.direct.attempt import Attempt, require_same_claims
from activities.imports.guard import Guard
from wherry.contracts import imports as contracts
from wherry.contracts.imports import CopyInput, ImportInput, ResolvedImport
from wherry.errors import Permanent
from wherry.imports.copies import find_target
from wherry.imports.journal import JournalRecord
from wherry.imports.safety import GuardedAction, Refusal
from wherry.resources.objects import is_deleting
from wherry.transfer.writer import VolumeEraser
from wherry.util.threads import in_thread
from wherry.util.waiting import Waiting, WaitTimedOut


@implements(contracts.OPEN_VOLUMES)
async def open_volumes(ctx: ActivityContext, request: ImportInput) -> bool:
    """Returns, once each volume has kept a write and reads as zeros or holds part of a copy,
    whether that took a while."""
    resolved, journal = request.resolved, journal_of(ctx)
    entry = await journal.update_unless_failed()
    # A run that resumes another has nothing to wait for, and must not fence out a running copy.
    is_prepared = entry.direct and len(entry.direct.volumes) == len(resolved.disks)
    if (entry.stopped_at and is_prepared) or await find_target(ctx.kube, resolved, journal.key):
        return False
    guard = Guard(ctx, resolved)
    await guard.require(GuardedAction.WRITE_VOLUMES)
    if resolved.spec.warm:
        await remove_rehearsal_vm(ctx, resolved)
    await _make_claims(ctx, resolved)
    async with Attempt.begun(ctx, resolved) as attempt:
        await guard.require(GuardedAction.WRITE_VOLUMES)
        erasers = {
            index: VolumeEraser(attempt.client, index)
            for index in range(len(resolved.disks))
            if index not in attempt.record.volumes
        }

        async def erase(index: int) -> None:
            await in_thread(erasers[index].probe, attempt.close)
            # A warm import's sweep zeroes each hole as it comes to it.
            if not resolved.spec.warm:
                await in_thread(erasers[index].erase, attempt.close)
            await attempt.update_volume(index, zero_from=0)

        await attempt.run_all(map(erase, erasers), beside=_keep_showing(ctx, erasers.values()))
    return ctx.has_waited


async def _keep_showing(ctx: ActivityContext, erasers: Collection[VolumeEraser]) -> None:
    while True:
        await asyncio.sleep(ctx.settings.poll_seconds)
        done, total = sum(one.position for one in erasers), sum(one.size for one in erasers)
        ctx.note_progress(done)
        await ctx.report_message(f"zeroing the volumes, now at {100 * done // max(total, 1)}%")


async def _make_claims(ctx: ActivityContext, resolved: ResolvedImport) -> None:
    """The source was just seen, so a claim that no longer suits is not the last copy."""
    claims, pod = claims_of(ctx, resolved), transfer_pod_of(ctx, resolved)

    async def cleared() -> Waiting | None:
        await claims.delete(unsuitable := await claims.unsuitable())
        if not (unsuitable or any(map(is_deleting, (await claims.existing()).values()))):
            return None
        return await pod.remove() or Waiting("volumes that no longer suit to be deleted")

    seconds = resolved.spec.timeouts.transfer_pod_seconds
    await ctx.wait_until(cleared, seconds=seconds, on=[claims.changes, pod.changes], from_now=True)
    await claims.create_missing()
    await journal_of(ctx).change_unless_failed(partial(_without_old_claims, await claims.uids()))


def _without_old_claims(uids: list[str], entry: JournalRecord) -> dict[str, object]:
    if not entry.direct:
        return {}
    volumes = {index: one for index, one in entry.direct.volumes.items() if one.claim_uid in uids}
    return {"direct": entry.direct.model_copy(update={"volumes": volumes})}


@implements(contracts.CLOSE_VOLUMES)
async def close_volumes(ctx: ActivityContext, request: ImportInput) -> None:
    pod = transfer_pod_of(ctx, request.resolved)
    seconds = request.resolved.spec.timeouts.transfer_pod_seconds
    await ctx.wait_until(pod.remove, seconds=seconds, on=[pod.changes])


async def require_written_and_closed(ctx: ActivityContext, request: CopyInput) -> None:
    """The last look before a VM is given the claims."""
    resolved, uids = request.resolved, await claims_of(ctx, request.resolved).uids()
    record = (await journal_of(ctx).update_unless_failed()).direct
    if not (record and record.holds(request.disk_revision, len(resolved.disks))):
        raise Permanent(contracts.STALE_COPY, "the journal does not show a whole copy")
    if resolved.spec.convert_guest and not (record.conversion and record.conversion.report):
        raise Permanent(contracts.STALE_COPY, "the journal does not show a whole conversion")
    require_same_claims(resolved, record, uids)
    seconds, changes = resolved.spec.timeouts.transfer_pod_seconds, pod_changes(ctx, resolved)
    await ctx.wait_until(partial(remove_pods, ctx, resolved), seconds=seconds, on=changes)


@implements(contracts.REMOVE_TRANSFER_POD)
async def remove_transfer_pod(ctx: ActivityContext, request: ImportInput) -> None:
    """Does not wait, so that a dead node holds up nothing that can do without it."""
    await remove_pods(ctx, request.resolved)


@implements(contracts.REMOVE_CLAIMS)
async def remove_claims(ctx: ActivityContext, request: ImportInput) -> list[str]:
    """Returns the claims that are kept, because they may hold data that the source does not."""
    claims, pods = claims_of(ctx, request.resolved), pod_changes(ctx, request.resolved)
    if request.resolved.spec.warm:
        with suppress(WaitTimedOut):
            await remove_rehearsal_vm(ctx, request.resolved)
    guard, existing = Guard(ctx, request.resolved), await claims.existing()
    if existing and isinstance(await guard.decide(GuardedAction.DELETE_VOLUMES), Refusal):
        return list(existing)

    async def gone() -> Waiting | None:
        await claims.delete(list((left := await claims.existing()).values()))
        deleting = Waiting(f"{', '.join(left)} to be deleted") if left else None
        return await remove_pods(ctx, request.resolved) or deleting

    seconds = request.resolved.spec.timeouts.transfer_pod_seconds
    # A dead node must not keep the locks and the export slot. Kubernetes finishes the deletions.
    with suppress(WaitTimedOut):
        await ctx.wait_until(gone, seconds=seconds, on=[claims.changes, *pods])
    return []

"""A pass: one snapshot, what has changed since the last, and some more of each sweep."""

import asyncio
import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

from activities.common.context import ActivityContext
from activities.common.implementation import implements
from activities.imports.common import journal_of, remove_rehearsal_vm, transfer_pod_of
from activities.imports.direct.attempt import Attempt
from activities.imports.guard import Guard
from activities.imports.warm.common import show, snapshots_of, standing_of
from activities.imports.warm.disks import Disks, at_new_snapshot, update_passes
from activities.imports.warm.snapshots import remove_by_any_login, remove_up_to, require_none
from wherry.contracts import warm as contracts
from wherry.contracts.imports import GATE_SHUT
from wherry.contracts.warm import TRACKING_RESET, PassInput, PassResult
from wherry.errors import Permanent, Transient, WherryError
from wherry.imports.direct.warm_records import PassesRecord, PassRecord
from wherry.imports.safety import GuardedAction
from wherry.imports.warm import estimate
from wherry.imports.warm.disk_sync import DiskSync
from wherry.imports.warm.snapshots import Snapshots
from wherry.transfer.protocol import FENCED
from wherry.util.threads import await_despite_cancel


@implements(contracts.COPY_PASS)
async def copy_pass(ctx: ActivityContext, request: PassInput) -> PassResult:
    try:
        await _require_no_cutover(ctx)
        await remove_rehearsal_vm(ctx, request.resolved)
        async with Attempt.begun(ctx, request.resolved) as attempt:
            await Guard(ctx, request.resolved).require(GuardedAction.WRITE_VOLUMES)
            await _require_no_cutover(ctx)
            await _Pass(ctx, request, attempt).run()
    except Transient as error:
        if error.reason == FENCED:
            raise
        # Each try stuns the guest twice, so the workflow repeats it, at a slower pace.
        raise Permanent(error.reason, error.message) from None
    return (await standing_of(ctx)).result()


async def _require_no_cutover(ctx: ActivityContext) -> None:
    """A run that was reset may not know of it."""
    entry = await journal_of(ctx).update_unless_failed()
    if entry.shutdown_asked_at or entry.stopped_at:
        raise Permanent(GATE_SHUT, "the cutover is under way")


class _Pass:
    def __init__(self, ctx: ActivityContext, request: PassInput, attempt: Attempt) -> None:
        self._ctx, self._request, self._attempt = ctx, request, attempt
        self._before = attempt.record.passes or PassesRecord()
        self._catching_up = self._sweeping = self._verifying = 0.0

    async def run(self) -> None:
        ctx, resolved, attempt = self._ctx, self._request.resolved, self._attempt
        began = time.monotonic()
        async with snapshots_of(ctx, resolved) as snapshots:
            await remove_up_to(ctx, snapshots, number := attempt.record.attempt)
            await require_none(snapshots, resolved)
            await snapshots.track_changes()
            remove = partial(remove_by_any_login, ctx, resolved, snapshots, number)
            try:
                async with at_new_snapshot(ctx, resolved, attempt, snapshots) as disks:
                    await self._copy(snapshots, disks)
            except BaseException:
                # The workflow sees to it too, but an attempt that was replaced has no workflow.
                with suppress(WherryError):
                    await await_despite_cancel(asyncio.create_task(remove()))
                raise
            await remove()
            await self._record(disks, time.monotonic() - began - self._sweeping)
            if self._request.is_for_cutover:
                await require_none(snapshots, resolved)
        reset = next(filter(None, (sync.started_over for sync in disks.syncs)), None)
        if reset and self._before.last and self._before.last.has_started_over:
            # Or the next pass would follow at once, for ever.
            raise Permanent(TRACKING_RESET, f"{reset}, as in the pass before")

    async def _copy(self, snapshots: Snapshots, disks: Disks) -> None:
        began = time.monotonic()
        await snapshots.cross_check(disks.snapshot)
        checked = time.monotonic()
        await disks.catch_up()
        caught_up = time.monotonic()
        # From now, or a guest that writes much would leave the sweep no time at all.
        deadline = caught_up + self._ctx.settings.snapshot_seconds
        # Verifying begins in a later snapshot than the sweep's last, so it tests a list of changes.
        if not all(sync.record.is_swept for sync in disks.syncs):
            await show(self._ctx, (await standing_of(self._ctx)).status())
            await disks.each(lambda sync: sync.sweep(deadline), "copying the disks")
        elif any(map(_needs_verifying, disks.syncs)):
            is_new = not any(sync.record.verified for sync in disks.syncs)
            await disks.each(
                lambda sync: sync.verify(deadline) if _needs_verifying(sync) else None,
                "verifying the copy",
            )
            earlier = 0 if is_new else self._before.verifying_seconds
            self._verifying = earlier + time.monotonic() - caught_up
        self._catching_up = caught_up - checked
        self._sweeping = time.monotonic() - began - self._catching_up

    async def _record(self, disks: Disks, seconds: float) -> None:
        """`seconds` is the time of all that the last pass will have to do as well."""
        before, in_sync = self._before, all(sync.record.is_swept for sync in disks.syncs)
        if before.last and not self._request.is_for_cutover:
            changes_of = (disks.taken_at - before.last.snapshot_at).total_seconds()
            fixed = seconds - self._catching_up
            seconds = estimate.last_pass_seconds(fixed, self._catching_up, changes_of)
        pod = await transfer_pod_of(self._ctx, self._request.resolved).find()
        handover = estimate.handover_seconds(pod or {})
        last = PassRecord(
            snapshot_at=disks.taken_at,
            ended_at=datetime.now(UTC),
            has_started_over=any(sync.started_over for sync in disks.syncs),
            read_bytes=sum(sync.read_bytes for sync in disks.syncs),
            downtime_seconds=seconds + handover if in_sync else None,
            handover_seconds=handover,
        )
        await update_passes(
            self._attempt,
            count=before.count + 1,
            in_sync=in_sync,
            synced_at=disks.taken_at if in_sync else before.synced_at,
            last=last,
            repaired=before.repaired + sum(sync.repaired for sync in disks.syncs),
            verifying_seconds=self._verifying or before.verifying_seconds,
        )


def _needs_verifying(sync: DiskSync) -> bool:
    return not (sync.record.is_verified or sync.record.is_unsound)

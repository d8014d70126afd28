"""Converting the guest in its volumes, which are `copied`, then `converting`, then `converted`.

The pod outlives a worker. If the pod itself is lost, nobody knows what it has written, and the
volumes are no longer a copy.
"""

from collections.abc import Awaitable, Callable
from datetime import UTC, datetime

from activities.common.context import ActivityContext
from activities.common.implementation import implements
from activities.imports.common import claims_of, conversion_pod_of, journal_of, transfer_pod_of
from activities.imports.direct.attempt import Attempt, require_same_claims
from activities.imports.guard import Guard
from wherry.contracts import guest as contracts
from wherry.contracts.guest import CONVERSION_INTERRUPTED, Converted
from wherry.contracts.imports import CopyInput, ImportInput
from wherry.conversion.protocol import Report
from wherry.errors import Permanent, Transient, WherryError
from wherry.imports.direct.records import ConversionRecord
from wherry.imports.guest.outcome import fitted, status_of
from wherry.imports.guest.pod import ConversionPod
from wherry.imports.safety import GuardedAction
from wherry.resources.external import POD
from wherry.resources.objects import Object
from wherry.util.waiting import Waiting


@implements(contracts.TRY_CONVERSION_POD)
async def try_conversion_pod(ctx: ActivityContext, request: ImportInput) -> None:
    """An image that cannot be pulled, or a pod that fits no node, must not cost any downtime."""
    journal, pod = journal_of(ctx), conversion_pod_of(ctx, request.resolved, "try")
    entry = await journal.update_unless_failed()
    if not (entry.conversion_pod_works or entry.shutdown_asked_at or entry.stopped_at):
        try:
            await run_pod(ctx, pod, await pod.find() or await pod.create())
        except Permanent as error:
            if error.reason != CONVERSION_INTERRUPTED:
                raise
            await pod.remove()
            raise Transient(error.reason, error.message) from None
        await journal.update_unless_failed(conversion_pod_works=True)
    await pod.remove()


@implements(contracts.CONVERT_GUEST)
async def convert_guest(ctx: ActivityContext, request: CopyInput) -> Converted:
    resolved, pod = request.resolved, conversion_pod_of(ctx, request.resolved)
    attempt = await Attempt.taken_over(ctx, resolved)
    if not attempt.record.holds(request.disk_revision, len(resolved.disks)):
        raise Permanent(CONVERSION_INTERRUPTED, "the volumes no longer hold a whole copy")
    record = attempt.record.conversion or await _begin(ctx, request, attempt, pod)
    if not (report := record.report):
        report = await _finish(ctx, attempt, pod, record)
        seconds = (datetime.now(UTC) - record.started_at).total_seconds()
        record = record.model_copy(update={"report": report, "seconds": seconds})
        await attempt.update(conversion=record)
    seconds = resolved.spec.timeouts.transfer_pod_seconds
    await ctx.wait_until(pod.remove, seconds=seconds, on=[pod.changes], from_now=True)
    return Converted(resolved=fitted(resolved, report), status=status_of(report, record.seconds))


async def _begin(
    ctx: ActivityContext, request: CopyInput, attempt: Attempt, pod: ConversionPod
) -> ConversionRecord:
    resolved, transfer_pod = request.resolved, transfer_pod_of(ctx, request.resolved)

    async def volumes_free() -> Waiting | None:
        # Or an attempt that was replaced could delete its successor's pod.
        await attempt.update()
        return await transfer_pod.remove() or await pod.remove()

    seconds, changes = resolved.spec.timeouts.transfer_pod_seconds, [transfer_pod.changes]
    await ctx.wait_until(volumes_free, seconds=seconds, on=[*changes, pod.changes], from_now=True)
    await Guard(ctx, resolved, request.disk_revision).require(GuardedAction.CONVERT_GUEST)
    require_same_claims(resolved, attempt.record, await claims_of(ctx, resolved).uids())
    made = await pod.create()
    record = ConversionRecord(pod_uid=made["metadata"]["uid"], started_at=datetime.now(UTC))
    try:
        await attempt.update(conversion=record)
    except WherryError:
        # The import may have moved on, and would not look for this pod again.
        await ctx.kube.delete(POD, made)
        raise
    return record


async def _finish(
    ctx: ActivityContext, attempt: Attempt, pod: ConversionPod, record: ConversionRecord
) -> Report:
    try:
        return await run_pod(ctx, pod, await pod.require(record.pod_uid))
    except Permanent as error:
        if error.reason == CONVERSION_INTERRUPTED:
            await attempt.forget_conversion()
        raise


async def run_pod(
    ctx: ActivityContext,
    pod: ConversionPod,
    made: Object,
    require_wanted: Callable[[], Awaitable[object]] | None = None,
) -> Report:
    uid, timeouts = made["metadata"]["uid"], pod.resolved.spec.timeouts

    async def outcome() -> Report | Waiting:
        if require_wanted:
            await require_wanted()
        return await pod.outcome(uid)

    await pod.release(made)
    seconds = timeouts.transfer_pod_seconds
    await ctx.wait_until(lambda: pod.started(uid), seconds=seconds, on=[pod.changes], from_now=True)
    return await ctx.wait_until(
        outcome,
        seconds=timeouts.conversion_seconds + timeouts.volume_seconds * bool(pod.originals),
        on=[pod.changes],
        # No watch fires when a log grows.
        poll=ctx.settings.poll_seconds,
        from_now=True,
    )

"""An import's wait for an export slot.

An activity that waits costs heartbeats. So this one ends its attempt and asks Temporal for a late
retry, and whoever frees a slot completes it from outside. None of that enters the history.
"""

from contextlib import suppress
from functools import partial
from typing import Literal

from temporalio.client import Client
from temporalio.service import RPCError

from activities.common.context import ActivityContext
from activities.common.environment import WorkerEnvironment
from activities.common.implementation import RetryLater, implements
from activities.imports.common import journal_of
from wherry.contracts import imports as contracts
from wherry.contracts.imports import ImportInput, ResolvedImport
from wherry.contracts.sources import SourceAddress
from wherry.contracts.warm import RELEASE_PASS_SLOT, WAIT_FOR_PASS_SLOT
from wherry.errors import Permanent
from wherry.kube.client import Kube
from wherry.kube.locks import LockOwner, LockSlot
from wherry.kube.queue import Queue, Waiter
from wherry.resources.models import parse
from wherry.resources.registry import source_kind_named
from wherry.resources.sources import SourceSpec

# The retries find the slots of runs that were terminated, or freed by an older worker.
_LONGEST_PAUSE_IN_RESYNCS = 100
_WAITS = (contracts.WAIT_FOR_EXPORT_SLOT.name, WAIT_FOR_PASS_SLOT.name)

SlotUse = Literal["exports", "passes"]


@implements(contracts.WAIT_FOR_EXPORT_SLOT)
async def wait_for_slot(ctx: ActivityContext, request: ImportInput) -> bool:
    """Returns whether it may have had to wait."""
    return await wait_in_queue(ctx, request, "exports", "an export slot")


async def wait_in_queue(
    ctx: ActivityContext, request: ImportInput, use: SlotUse, slot: str
) -> bool:
    entry, rules = await journal_of(ctx).update_unless_failed(), _slots(request.resolved, use)
    waiter = Waiter(
        holder=ctx.lock_owner,
        slots=list(rules.values()),
        since=ctx.info.scheduled_time,
        urgent=entry.shutdown_asked_at is not None,
    )
    if (ahead := await _queue(ctx.env).join(waiter)) is None:
        return ctx.info.attempt > 1
    what, seconds = (
        f"{slot}: {', and '.join(rules)}",
        request.resolved.spec.timeouts.queue_seconds,
    )
    if (left := seconds - ctx.elapsed) <= 0:
        raise Permanent("TimedOut", f"gave up after {seconds} s of waiting for {what}")
    await ctx.report_message(f"waiting for {what}")
    # Each retry of a pass also looks whether its gate has opened.
    resyncs = 1 if use == "passes" else min(1 + ahead, _LONGEST_PAUSE_IN_RESYNCS)
    pause = ctx.settings.resync_seconds * resyncs
    raise RetryLater(what, min(pause, left))


@implements(contracts.RELEASE_EXPORT_SLOT)
async def leave_queue(ctx: ActivityContext, request: ImportInput) -> None:
    slots = _slots(request.resolved, "exports")
    await _queue(ctx.env).leave(ctx.lock_owner, list(slots.values()))


@implements(RELEASE_PASS_SLOT)
async def leave_pass_queue(ctx: ActivityContext, request: ImportInput) -> None:
    await _queue(ctx.env).leave(ctx.lock_owner, list(_slots(request.resolved, "passes").values()))


def _queue(env: WorkerEnvironment) -> Queue:
    wake = partial(_wake, env.kube, env.temporal)
    make = partial(Queue, env.kube, env.temporal, env.settings.system_namespace, wake)
    return env.shared(make, key=Queue)


async def _wake(kube: Kube, temporal: Client, holder: LockOwner) -> bool:
    # If this fails, the activity's next attempt finds that it has its slots.
    with suppress(RPCError):
        run = await temporal.get_workflow_handle(holder.workflow_id).describe()
        for pending in run.raw_description.pending_activities:
            if pending.activity_type.name in _WAITS:
                await temporal.get_async_activity_handle(
                    workflow_id=run.id, run_id=run.run_id, activity_id=pending.activity_id
                ).complete(True)
                return True
    return await holder.is_alive(kube, temporal)


def source_slot_subject(source: SourceAddress, use: SlotUse) -> str:
    return f"{use} of {source}"


def streams_of(resolved: ResolvedImport) -> int:
    """How many of its disks the VM's slots allow it to read at once."""
    limits = _source_spec(resolved.source).host_limits(len(resolved.disks))
    return limits.streams_of_this_vm if limits else len(resolved.disks)


def _source_spec(source: SourceAddress) -> SourceSpec:
    return parse(source_kind_named(source.kind).spec, source.spec, source)


def _slots(resolved: ResolvedImport, use: SlotUse) -> dict[str, LockSlot]:
    """Each by its rule. The host comes first, as it does for a worker of the first release."""
    source, host = resolved.source, resolved.vm.host
    spec, slots = _source_spec(source), {}
    if host and (limits := spec.host_limits(len(resolved.disks))):
        slots[f"host {host} allows {limits.vms} VMs and {limits.streams} disks at once"] = LockSlot(
            subject=f"{use} of host {host}",
            limit=limits.vms,
            # All its streams are taken before its source is shut down.
            weight=limits.streams_of_this_vm,
            capacity=limits.streams,
        )
    slot = LockSlot(subject=source_slot_subject(source, use), limit=spec.max_concurrent_exports)
    return slots | {f"{source} allows {slot.limit} at once": slot}

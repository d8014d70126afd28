"""An import's wait for an export slot.

A step that waits costs heartbeats. So this one ends its attempt and asks Temporal for a late
retry, and whoever frees a slot completes it from outside. None of that enters the history.
"""

from contextlib import suppress
from functools import partial

from temporalio.client import Client
from temporalio.service import RPCError

from activities.common.context import Attempt
from activities.common.environment import Env
from activities.common.implementation import ComeBack, implements
from activities.imports.common import journal_of
from wherry.contracts import imports as steps
from wherry.contracts.imports import Plan, Planned
from wherry.errors import Permanent
from wherry.kube.client import Kube
from wherry.kube.locks import Holder, Slot
from wherry.kube.queue import Queue, Waiter
from wherry.resources.models import parse
from wherry.resources.sources import SOURCE_KINDS, SourceSpec, VmwareSourceSpec

# The retries find the slots of runs that were terminated, or freed by an older worker.
_LONGEST_PAUSE_IN_RESYNCS = 100


@implements(steps.QUEUE)
async def wait_for_slot(at: Attempt, about: Planned) -> bool:
    """Returns whether it may have had to wait."""
    entry, rules = await journal_of(at).proceed(), _slots(about.plan)
    waiter = Waiter(
        holder=at.holder,
        slots=list(rules.values()),
        since=at.info.scheduled_time,
        urgent=entry.shutdown_asked_at is not None,
    )
    if (ahead := await _queue(at.env).join(waiter)) is None:
        return at.info.attempt > 1
    what, seconds = (
        f"an export slot: {', and '.join(rules)}",
        about.plan.spec.timeouts.queue_seconds,
    )
    if (left := seconds - at.elapsed) <= 0:
        raise Permanent("TimedOut", f"gave up after {seconds} s of waiting for {what}")
    await at.say(f"waiting for {what}")
    pause = at.settings.resync_seconds * min(1 + ahead, _LONGEST_PAUSE_IN_RESYNCS)
    raise ComeBack(what, min(pause, left))


@implements(steps.LEAVE_QUEUE)
async def leave_queue(at: Attempt, about: Planned) -> None:
    await _queue(at.env).leave(at.holder, list(_slots(about.plan).values()))


def _queue(env: Env) -> Queue:
    wake = partial(_wake, env.kube, env.temporal)
    make = partial(Queue, env.kube, env.temporal, env.settings.system_namespace, wake)
    return env.shared(make, key=Queue)


async def _wake(kube: Kube, temporal: Client, holder: Holder) -> bool:
    # If this fails, the step's next attempt finds that it has its slots.
    with suppress(RPCError):
        run = await temporal.get_workflow_handle(holder.workflow_id).describe()
        for step in run.raw_description.pending_activities:
            if step.activity_type.name == steps.QUEUE.name:
                await temporal.get_async_activity_handle(
                    workflow_id=run.id, run_id=run.run_id, activity_id=step.activity_id
                ).complete(True)
                return True
    return await holder.is_alive(kube, temporal)


def _slots(plan: Plan) -> dict[str, Slot]:
    """Each by its rule. The host comes first, as it does for a worker of the first release."""
    schema = SOURCE_KINDS[plan.source.kind.lower()].schema
    assert schema is not None
    spec = parse(schema.spec, plan.source.spec, plan.source)
    assert isinstance(spec, SourceSpec)
    slots = {}
    if plan.vm.host and isinstance(spec, VmwareSourceSpec):
        vms, streams = spec.max_concurrent_exports_per_host, spec.max_streams_per_host
        slots[f"host {plan.vm.host} allows {vms} VMs and {streams} disks at once"] = Slot(
            subject=f"exports of host {plan.vm.host}",
            limit=vms,
            # All its streams are taken before its source is shut down.
            weight=spec.streams_for(len(plan.disks)),
            capacity=streams,
        )
    vms = spec.max_concurrent_exports
    slot = Slot(subject=f"exports of {plan.source}", limit=vms)
    return slots | {f"{plan.source} allows {vms} at once": slot}

"""A VirtualMachineSnapshotPolicy's Schedule, and the snapshot objects of each tick."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace

from temporalio.client import Schedule, ScheduleActionStartWorkflow, ScheduleSpec
from temporalio.service import RPCError, RPCStatusCode

from activities.common.context import ActivityContext
from activities.common.implementation import implements
from activities.machines.common import context_of
from activities.proxmox.common import asking_for, guard, publish, release
from activities.proxmox.snapshots import may_snapshot, owners_of_snapshots
from wherry.contracts import proxmox as contracts
from wherry.contracts.base import StatusUpdate
from wherry.contracts.proxmox import ObjectRequest, PolicyTick
from wherry.errors import Permanent, Transient, WherryError
from wherry.kube.errors import Conflict
from wherry.kube.events import record_event
from wherry.kube.status import write_status
from wherry.machines.settings import MachineSettings
from wherry.resources.conditions import holds_now
from wherry.resources.kind import ObjectRef
from wherry.resources.models import parse
from wherry.resources.objects import OWNER_LABEL, Object, dig, is_deleting, labels
from wherry.resources.proxmox import PROXMOX_VM
from wherry.resources.proxmox_snapshots import (
    PROXMOX_SNAPSHOT,
    PolicyRun,
    PolicySpec,
    is_taken,
    snapshot_name,
)
from wherry.temporal.schedules import delete_schedule, put_schedule
from wherry.util.concurrency import for_each
from wherry.util.names import digest
from wherry.util.waiting import Wait, Waiting, WaitTimedOut
from wherry.vendors.proxmox import adoption

_TICK_LABEL = "wherry.dev/tick"
_LOCKED_GUEST_SECONDS = 60


@implements(contracts.SCHEDULE_POLICY)
async def schedule_policy(ctx: ActivityContext, request: ObjectRequest) -> None:
    if (obj := await asking_for("apply", ctx, request)) is None:
        return
    cron = parse(PolicySpec, obj["spec"], "spec").snapshot_schedule
    if not await guard(ctx, obj):
        return
    owner, id = request.owner, contracts.schedule_id(request.owner)
    action = ScheduleActionStartWorkflow(
        contracts.RUN_POLICY.name,
        request,
        id=id,
        task_queue=ctx.settings.task_queue,
        static_summary=f"Take the snapshots of {owner}",
    )
    schedule = Schedule(action, ScheduleSpec(cron_expressions=[cron]))
    try:
        await put_schedule(ctx.env.temporal, id, schedule)
    except RPCError as error:
        if error.status == RPCStatusCode.INVALID_ARGUMENT:
            raise Permanent("InvalidSpec", f"spec: snapshotSchedule: {error.message}") from None
        raise Transient("TemporalUnreachable", f"Temporal: {error.message}") from None
    await publish(ctx, obj, "Ready", "Scheduled", f"snapshots are taken at {cron}")


@implements(contracts.UNSCHEDULE_POLICY)
async def unschedule_policy(ctx: ActivityContext, request: ObjectRequest) -> None:
    if obj := await asking_for("remove", ctx, request):
        await delete_schedule(ctx.env.temporal, contracts.schedule_id(request.owner))
        await release(ctx, obj)


@implements(contracts.REQUEST_SNAPSHOTS)
async def request_snapshots(ctx: ActivityContext, tick: PolicyTick) -> None:
    if await ctx.kube.resolve(tick.owner) is None:
        # Someone has taken the finalizer off, or Temporal is back from a backup.
        return await delete_schedule(ctx.env.temporal, contracts.schedule_id(tick.owner))
    if (obj := await asking_for("apply", ctx, tick)) is None:
        return None
    spec, namespace = parse(PolicySpec, obj["spec"], "spec"), tick.owner.namespace or ""
    selected = [
        machine
        for machine in await ctx.kube.list(PROXMOX_VM, labels=str(spec.label_selector))
        if machine["metadata"].get("namespace") in (None, *spec.namespace_selector.namespaces)
        and dig(machine, "status", "status", "id")
        and not (is_deleting(machine) or adoption.is_pending(machine))
    ]
    allowed = [machine for machine in selected if may_snapshot(ctx, namespace, machine)]

    async def request(machine: Object) -> None:
        with suppress(Conflict):
            await ctx.kube.create(PROXMOX_SNAPSHOT, _manifest(tick, ObjectRef.of(machine)))

    await for_each(allowed, request)
    if refused := len(selected) - len(allowed):
        message = f"namespace {namespace} may not take snapshots of {refused} selected machines"
        await record_event(ctx.kube, tick.owner, "Warning", "NamespaceNotAllowed", message)
    return None


def _stamp(tick: PolicyTick) -> str:
    return f"{tick.time:%Y%m%d-%H%M%S}"


def _manifest(tick: PolicyTick, machine: ObjectRef) -> Object:
    """With no reference to the policy as its owner: deleting a policy must delete no snapshot."""
    unique = digest(tick.owner.uid, machine.uid, length=6)
    return {
        "metadata": {
            "namespace": tick.owner.namespace,
            "name": f"{machine.name[:200].rstrip('-.')}-{_stamp(tick)}-{unique}",
            "labels": {OWNER_LABEL: tick.owner.uid, _TICK_LABEL: _stamp(tick)},
            # No reference can lead to another namespace.
            "ownerReferences": [] if machine.namespace else [machine.as_controller()],
        },
        "spec": {
            "virtualMachineName": machine.name,
            "snapshotName": snapshot_name(tick.time, tick.owner.uid),
            "deletionPolicy": "Delete",
        },
    }


async def _own(ctx: ActivityContext, tick: PolicyTick, *selectors: str) -> list[Object]:
    selector = ",".join([f"{OWNER_LABEL}={tick.owner.uid}", *selectors])
    found = await ctx.kube.list(PROXMOX_SNAPSHOT, tick.owner.namespace, labels=selector)
    return [snapshot for snapshot in found if not is_deleting(snapshot)]


@implements(contracts.AWAIT_SNAPSHOTS)
async def await_snapshots(ctx: ActivityContext, tick: PolicyTick) -> None:
    async def check() -> Waiting | None:
        current = await _own(ctx, tick, f"{_TICK_LABEL}={_stamp(tick)}")
        pending = [one for one in current if not (is_taken(one) or holds_now(one, "Stalled"))]
        return Waiting(f"{len(pending)} snapshots") if pending else None

    # A snapshot that is late counts as failed, and must not keep the others from being pruned.
    with suppress(WaitTimedOut):
        seconds = ctx.env.shared(MachineSettings).snapshot_wait_seconds
        await ctx.wait_until(check, seconds=seconds, quiet=True)


@implements(contracts.PRUNE_SNAPSHOTS)
async def prune_snapshots(ctx: ActivityContext, tick: PolicyTick) -> None:
    if (obj := await asking_for("apply", ctx, tick)) is None:
        return
    keep = parse(PolicySpec, obj["spec"], "spec").keep
    by_machine: defaultdict[str, list[Object]] = defaultdict(list)
    for snapshot in sorted(await _own(ctx, tick), key=_age, reverse=True):
        by_machine[snapshot["spec"]["virtualMachineName"]].append(snapshot)
    current, abandoned = [], []
    crowded: list[list[Object]] = []
    for newest, *older in by_machine.values():
        if labels(newest).get(_TICK_LABEL) != _stamp(tick):
            continue
        current.append(newest)
        abandoned += [snapshot for snapshot in older if not is_taken(snapshot)]
        taken = list(filter(is_taken, older))
        if keep and is_taken(newest) and len(taken) >= keep:
            crowded.append([newest, *taken])
    surplus = await _surplus(ctx, tick, crowded, keep) if keep else []
    await for_each(surplus + abandoned, lambda one: ctx.kube.delete(PROXMOX_SNAPSHOT, one))

    failed = [snapshot for snapshot in current if not is_taken(snapshot)]
    run = PolicyRun(
        time=f"{tick.time:%Y-%m-%dT%H:%M:%SZ}",
        taken=len(current) - len(failed),
        failed=len(failed),
        pruned=len(surplus),
    )
    await write_status(ctx.kube, StatusUpdate(owner=tick.owner, fields={"lastRun": run.wire()}))
    if failed:
        machine, why = failed[0]["spec"]["virtualMachineName"], dig(failed[0], "status", "message")
        message = f"{len(failed)} machines got no snapshot, such as {machine}: {why}"
        await record_event(ctx.kube, tick.owner, "Warning", "SnapshotFailed", message)


async def _surplus(
    ctx: ActivityContext, tick: PolicyTick, machines: list[list[Object]], keep: int
) -> list[Object]:
    """Of each machine's snapshots, newest first. Only those that its guest has now are kept."""
    surplus: list[Object] = []
    problems: list[str] = []

    async def look(snapshots: list[Object]) -> None:
        machine = snapshots[0]["spec"]["virtualMachineName"]
        wait = Wait(interval=ctx.settings.poll_seconds, timeout=_LOCKED_GUEST_SECONDS)
        try:
            owners = await owners_of_snapshots(replace(context_of(ctx), pause=wait.pause), machine)
        except WherryError as error:
            problems.append(f"{machine}: {error.message}")
            return
        kept = [one for one in snapshots if one["metadata"]["uid"] in owners][:keep]
        # An old snapshot goes only when a new one has just been seen.
        if snapshots[0] in kept:
            surplus.extend(one for one in snapshots if one not in kept)

    await for_each(machines, look)
    if problems:
        message = f"{len(problems)} machines keep their old snapshots, such as {problems[0]}"
        await record_event(ctx.kube, tick.owner, "Warning", "PruningPutOff", message)
    return surplus


def _age(snapshot: Object) -> tuple[str, str]:
    return snapshot["metadata"]["creationTimestamp"], labels(snapshot).get(_TICK_LABEL, "")

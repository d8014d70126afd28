"""What an import holds while it runs: its journal, its claims, and a place in the queue."""

import math
from dataclasses import dataclass

from activities.imports.common import journal_of, require_unfinished, source_claim, source_context
from activities.runtime import Attempt, Waiting, implements
from wherry.contracts import imports as steps
from wherry.contracts.base import Owned
from wherry.contracts.imports import Abandoning, ImportRequest, Plan, Planned, Recovered
from wherry.contracts.sources import SourceVm
from wherry.errors import Permanent
from wherry.imports.copies import find_target
from wherry.kube.locks import Lock
from wherry.resources.base import dig, parse
from wherry.resources.foreign import KUBEVIRT_VM
from wherry.resources.imports import Finding, is_finished
from wherry.resources.sources import SOURCE_KINDS, SourceSpec, VmwareSourceSpec

_BUSY = "AlreadyBeingImported"


@dataclass(frozen=True)
class _Slot:
    lock: Lock
    rule: str
    vms: int
    streams: float = math.inf
    weight: int = 1
    """The streams that this import takes, all before its source is shut down."""


@implements(steps.RECOVER)
async def recover(at: Attempt, request: ImportRequest) -> Recovered:
    obj = await at.kube.resolve(request.owner) if request.owner else None
    if obj and is_finished(obj):
        return Recovered(finished=True)
    entry = await journal_of(at).read()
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


@implements(steps.CLAIM_SOURCE)
async def claim_source(at: Attempt, about: Planned) -> None:
    plan, journal = about.plan, journal_of(at)
    # A new journal would give a stale run the right to roll a finished import back.
    await require_unfinished(at)
    if not await journal.read() and await find_target(at.kube, plan, journal.key):
        raise Permanent(steps.JOURNAL_CLOSED, f"the import has made VirtualMachine {plan.target}")
    context = await source_context(at, plan)
    await journal.open(plan, context.credentials.values)
    for what, lock in _claims(at, plan).items():
        if holders := await lock.acquire(at.holder):
            raise Permanent(
                _BUSY, f"{what} is claimed by {holders[0]}; let that finish or cancel it"
            )


async def claim_conflicts(at: Attempt, vm: SourceVm) -> list[Finding]:
    others = await claim.others(at.holder) if (claim := source_claim(at, vm)) else []
    remedy = "let that finish or cancel it"
    return [Finding.error(_BUSY, f"{vm.name} is claimed by {other}", remedy) for other in others]


@implements(steps.QUEUE)
async def wait_for_slot(at: Attempt, about: Planned) -> bool:
    """Returns whether it may have had to wait."""
    await journal_of(at).proceed()
    slots = _slots(at, about.plan)
    waited = at.info.attempt > 1

    async def take() -> bool | Waiting:
        nonlocal waited
        for slot in slots:
            if await slot.lock.acquire(
                at.holder, slot.vms, weight=slot.weight, capacity=slot.streams
            ):
                waited = True
                return Waiting(f"an export slot: {slot.rule}")
        return waited

    changes = [slot.lock.changes for slot in slots]
    return await at.until(take, seconds=about.plan.spec.timeouts.queue_seconds, on=changes)


@implements(steps.LEAVE_QUEUE)
async def leave_queue(at: Attempt, about: Planned) -> None:
    for slot in _slots(at, about.plan):
        await slot.lock.release(at.holder)


@implements(steps.RELEASE_SOURCE)
async def release_source(at: Attempt, about: Planned) -> None:
    await leave_queue.function(at, about)
    for lock in _claims(at, about.plan).values():
        await lock.release(at.holder)


@implements(steps.NOTE_FAILURE)
async def note_failure(at: Attempt, abandoning: Abandoning) -> bool:
    """Returns whether the import had got as far as the source."""
    entry = await journal_of(at).write(failure=abandoning.failure)
    return bool(entry and (entry.shutdown_asked_at or entry.stopped_at))


@implements(steps.CLOSE_JOURNAL)
async def close_journal(at: Attempt, _: Owned) -> None:
    await journal_of(at).close()


def _claims(at: Attempt, plan: Plan) -> dict[str, Lock]:
    claims = {plan.vm.name: claim} if (claim := source_claim(at, plan.vm)) else {}
    target = f"{plan.namespace}/{plan.target}"
    return claims | {f"the name {target}": at.lock(f"target {target}")}


def _slots(at: Attempt, plan: Plan) -> list[_Slot]:
    """The host comes first: waiting for a busy one must not hold up the source's other hosts."""
    schema = SOURCE_KINDS[plan.source.kind.lower()].schema
    assert schema is not None
    spec = parse(schema.spec, plan.source.spec, plan.source)
    assert isinstance(spec, SourceSpec)
    vms = spec.max_concurrent_exports
    slots = [
        _Slot(at.lock(f"exports of {plan.source}"), f"{plan.source} allows {vms} at once", vms)
    ]
    if plan.vm.host and isinstance(spec, VmwareSourceSpec):
        vms, streams = spec.max_concurrent_exports_per_host, spec.max_streams_per_host
        rule = f"host {plan.vm.host} allows {vms} VMs and {streams} disks at once"
        lock = at.lock(f"exports of host {plan.vm.host}")
        slots.insert(0, _Slot(lock, rule, vms, streams, spec.streams_for(len(plan.disks))))
    return slots

"""Creating, starting and removing the new VM."""

import asyncio
from contextlib import suppress

from activities.common.context import Attempt, Waiting
from activities.common.implementation import implements
from activities.imports.common import journal_of, volumes_of
from activities.imports.guard import Guard
from wherry.contracts import imports as steps
from wherry.contracts.imports import Confirming, Copying, Plan, Planned
from wherry.errors import Permanent
from wherry.imports.copies import find_target
from wherry.imports.safety import Action, Refusal, Verdict, VmState
from wherry.kube.errors import Conflict
from wherry.kube.wakeups import On
from wherry.resources.conditions import find_condition
from wherry.resources.external import KUBEVIRT_VM, KUBEVIRT_VMI
from wherry.resources.objects import OWNER_LABEL, Object, dig, is_deleting, labels
from wherry.util.threads import outlast


@implements(steps.CREATE_TARGET)
async def create_target(at: Attempt, copying: Copying) -> None:
    plan = copying.plan
    await journal_of(at).proceed()
    await Guard(at, plan, copying.epoch).require(Action.CREATE_TARGET)
    into, volumes = volumes_of(at, plan)
    for volume in volumes:
        await into.claim(volume)
    found = await at.kube.get(KUBEVIRT_VM, plan.namespace, plan.target)
    if found is None:
        await at.kube.create(KUBEVIRT_VM, plan.manifest)
    elif labels(found).get(OWNER_LABEL) != journal_of(at).key:
        raise Permanent("NameTaken", f"someone else has created VirtualMachine {plan.target}")


@implements(steps.START_TARGET)
async def start_target(at: Attempt, copying: Copying) -> None:
    await Guard(at, copying.plan, copying.epoch).require(Action.START_TARGET)
    vm = await _require(at, copying.plan)

    async def both() -> None:
        await journal_of(at).proceed(target_started=True)
        await _set_run_strategy(at, vm, "RerunOnFailure")

    # A cancel between the two would have the rollback keep volumes that were never used.
    await outlast(asyncio.create_task(both()))


@implements(steps.AWAIT_TARGET)
async def await_target(at: Attempt, about: Planned) -> None:
    """The time for which storage keeps the VM waiting counts as a volume's, not as the boot's."""
    plan, timeouts = about.plan, about.plan.spec.timeouts
    into, volumes = volumes_of(at, plan)

    await journal_of(at).proceed()
    began = ended = False

    async def ready() -> Waiting | None:
        nonlocal began, ended
        vm = await _require(at, plan)
        if dig(vm, "status", "ready"):
            return None
        names = [volume.claim_name for volume in volumes if await into.is_attaching(volume)]
        # Only the first time: a VM that keeps crashing attaches its volumes again and again.
        if (names or began) and not ended:
            at.beat(excused_seconds=min(at.elapsed, timeouts.volume_seconds))
            began, ended = True, not names
        if names and not ended:
            return Waiting(f"Longhorn to copy {', '.join(names)} to all replicas")
        news = (dig(vm, "status", "printableStatus"), find_condition(vm, "Ready").get("message"))
        return Waiting(
            ": ".join(filter(None, [f"VirtualMachine {plan.target} to be ready", *news]))
        )

    await at.until(ready, seconds=timeouts.boot_seconds, on=_changes(plan))
    await journal_of(at).write(runs_again=True)


@implements(steps.CONFIRM_TARGET)
async def confirm_target(at: Attempt, confirming: Confirming) -> bool:
    """The last look at both VMs. Returns whether the new one runs."""
    plan = confirming.plan
    guard = Guard(at, plan, confirming.epoch)
    action = Action.REPORT_HALTED if plan.spec.leave_halted else Action.REPORT_RUNNING

    async def settled() -> bool | Waiting:
        if await guard.require(action) is Verdict.WAIT_FOR_TARGET:
            return Waiting(f"VirtualMachine {plan.target} to finish starting or stopping")
        return guard.facts.target is VmState.READY

    return await at.until(settled, seconds=plan.spec.timeouts.boot_seconds, on=_changes(plan))


@implements(steps.REMOVE_TARGET)
async def remove_target(at: Attempt, about: Planned) -> None:
    """Unless the new VM is to be kept, returns only when no instance of it is left."""
    plan, journal, guard = about.plan, journal_of(at), Guard(at, about.plan)

    async def gone() -> Waiting | None:
        vm = await find_target(at.kube, plan, journal.key)
        if vm and vm["metadata"]["generation"] > 1 and not is_deleting(vm):
            # It was created halted, so any edit may have been a person's start and stop.
            await journal.write(target_started=True)
        if isinstance(await guard.decide(Action.REMOVE_TARGET), Refusal):
            return None
        if vm and vm["spec"].get("runStrategy") != "Halted":
            await _set_run_strategy(at, vm, "Halted")
            return Waiting(f"VirtualMachine {plan.target} to halt")
        if guard.facts.target.may_run:
            return Waiting(
                f"the instance of {plan.target} to stop; the source stays off until then"
            )
        if vm and not is_deleting(vm):
            # Only as it was read: it may have been started since.
            with suppress(Conflict):
                await at.kube.delete(KUBEVIRT_VM, vm, if_unchanged=True)
        return Waiting(f"VirtualMachine {plan.target} to be deleted") if vm else None

    await at.until(gone, seconds=None, on=_changes(plan))


async def _set_run_strategy(at: Attempt, vm: Object, strategy: str) -> None:
    def edit(current: Object) -> None:
        current["spec"].pop("running", None)
        current["spec"]["runStrategy"] = strategy

    meta = vm["metadata"]
    await at.kube.change(KUBEVIRT_VM, meta["namespace"], meta["name"], edit, uid=meta["uid"])


def _changes(plan: Plan) -> list[On]:
    return [On(kind, plan.namespace, plan.target) for kind in (KUBEVIRT_VM, KUBEVIRT_VMI)]


async def _require(at: Attempt, plan: Plan) -> Object:
    vm = await find_target(at.kube, plan, journal_of(at).key)
    if vm is None or is_deleting(vm):
        raise Permanent("TargetDeleted", f"someone deleted VirtualMachine {plan.target}")
    return vm

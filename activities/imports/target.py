"""Creating, starting and removing the new VM."""

from contextlib import suppress

from activities.imports.common import journal_of, require_untouched, source_of
from activities.imports.volumes import volumes_of
from activities.runtime import Attempt, Waiting, implements
from wherry.contracts import imports as steps
from wherry.contracts.imports import Copying, Plan, Planned
from wherry.errors import Permanent
from wherry.kube.errors import Conflict
from wherry.kube.wakeups import On
from wherry.resources.base import OWNER_LABEL, Object, dig, find_condition, is_deleting, labels
from wherry.resources.foreign import KUBEVIRT_VM, KUBEVIRT_VMI


@implements(steps.CREATE_TARGET)
async def create_target(at: Attempt, copying: Copying) -> None:
    plan = copying.plan
    async with source_of(at, plan) as source:
        await require_untouched(source, plan.vm, copying.epoch)
    await journal_of(at).proceed()
    into, volumes = volumes_of(at, copying)
    for volume in volumes:
        await into.claim(volume)
    found = await at.kube.get(KUBEVIRT_VM, plan.namespace, plan.target)
    if found is None:
        await at.kube.create(KUBEVIRT_VM, plan.manifest)
    elif not _is_ours(at, found):
        raise Permanent("NameTaken", f"someone else has created VirtualMachine {plan.target}")


@implements(steps.START_TARGET)
async def start_target(at: Attempt, copying: Copying) -> None:
    plan, journal = copying.plan, journal_of(at)
    vm = await _require(at, plan)
    if vm["spec"].get("runStrategy") == "Halted":
        async with source_of(at, plan) as source:
            await require_untouched(source, plan.vm, copying.epoch)
    await journal.proceed(target_started=True)
    await _set_run_strategy(at, vm, "RerunOnFailure")


@implements(steps.AWAIT_TARGET)
async def await_target(at: Attempt, about: Planned) -> None:
    """The time for which storage keeps the VM waiting counts as a volume's, not as the boot's."""
    plan, timeouts = about.plan, about.plan.spec.timeouts
    into, volumes = volumes_of(at, about)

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


@implements(steps.REMOVE_TARGET)
async def remove_target(at: Attempt, about: Planned) -> None:
    """Returns only when no instance of the new VM is left, however long that takes."""
    plan, journal = about.plan, journal_of(at)
    claims = set(plan.claims)

    async def gone() -> Waiting | None:
        vm = await at.kube.get(KUBEVIRT_VM, plan.namespace, plan.target)
        vm = vm if vm and _is_ours(at, vm) else None
        if vm and vm["metadata"]["generation"] > 1 and not is_deleting(vm):
            # It was created halted, so any edit may have been a person's start and stop.
            await journal.write(target_started=True)
        if vm and vm["spec"].get("runStrategy") != "Halted":
            await _set_run_strategy(at, vm, "Halted")
            return Waiting(f"VirtualMachine {plan.target} to halt")
        # Known by its disks: an instance can outlive its VirtualMachine.
        instance = await at.kube.get(KUBEVIRT_VMI, plan.namespace, plan.target)
        volumes = dig(instance, "spec", "volumes", default=[])
        if claims & {dig(volume, "persistentVolumeClaim", "claimName") for volume in volumes}:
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


def _is_ours(at: Attempt, vm: Object) -> bool:
    return labels(vm).get(OWNER_LABEL) == journal_of(at).key


async def _require(at: Attempt, plan: Plan) -> Object:
    vm = await at.kube.get(KUBEVIRT_VM, plan.namespace, plan.target)
    if vm is None or is_deleting(vm) or not _is_ours(at, vm):
        raise Permanent("TargetDeleted", f"someone deleted VirtualMachine {plan.target}")
    return vm

"""Creating, starting and removing the new VM."""

import asyncio
from contextlib import suppress

from activities.common.context import ActivityContext
from activities.common.implementation import implements
from activities.imports.common import journal_of, volumes_of
from activities.imports.direct.volumes import require_written_and_closed
from activities.imports.guard import Guard
from wherry.contracts import imports as contracts
from wherry.contracts.imports import ConfirmInput, CopyInput, ImportInput, ResolvedImport
from wherry.errors import Permanent, Transient
from wherry.imports.copies import find_target
from wherry.imports.guest.jobs import stop_jobs
from wherry.imports.safety import GuardedAction, Refusal, Verdict, VmState
from wherry.kube.errors import Conflict, Forbidden
from wherry.kube.wakeups import WatchTarget
from wherry.resources.conditions import find_condition
from wherry.resources.external import KUBEVIRT_VM, KUBEVIRT_VMI
from wherry.resources.objects import OWNER_LABEL, Object, dig, is_deleting, labels
from wherry.util.threads import await_despite_cancel
from wherry.util.waiting import Waiting


@implements(contracts.CREATE_TARGET)
async def create_target(ctx: ActivityContext, request: CopyInput) -> None:
    resolved = request.resolved
    await journal_of(ctx).update_unless_failed()
    if resolved.spec.is_direct:
        await require_written_and_closed(ctx, request)
    await Guard(ctx, resolved, request.disk_revision).require(GuardedAction.CREATE_TARGET)
    destination, volumes = volumes_of(ctx, resolved)
    for volume in volumes:
        try:
            await destination.claim(volume)
        except Transient:
            # Waiting would not bring it back, and the source VM is off.
            if await destination.state(volume) is None:
                message = f"someone has deleted volume {volume.name}"
                raise Permanent(contracts.VOLUME_FAILED, message) from None
            raise
    found = await ctx.kube.get(KUBEVIRT_VM, resolved.namespace, resolved.target)
    if found is None:
        await ctx.kube.create(KUBEVIRT_VM, resolved.manifest)
    elif labels(found).get(OWNER_LABEL) != journal_of(ctx).key:
        raise Permanent("NameTaken", f"someone else has created VirtualMachine {resolved.target}")


@implements(contracts.START_TARGET)
async def start_target(ctx: ActivityContext, request: CopyInput) -> None:
    if request.resolved.spec.is_direct:
        await require_written_and_closed(ctx, request)
    await Guard(ctx, request.resolved, request.disk_revision).require(GuardedAction.START_TARGET)
    vm = await _require(ctx, request.resolved)

    async def both() -> None:
        await journal_of(ctx).update_unless_failed(target_started=True)
        await _set_run_strategy(ctx, vm, "RerunOnFailure")

    # A cancel between the two would have the rollback keep volumes that were never used.
    await await_despite_cancel(asyncio.create_task(both()))


@implements(contracts.WAIT_FOR_TARGET)
async def await_target(ctx: ActivityContext, request: ImportInput) -> None:
    """The time for which storage keeps the VM waiting counts as a volume's, not as the boot's."""
    resolved, timeouts = request.resolved, request.resolved.spec.timeouts
    destination, volumes = volumes_of(ctx, resolved)

    await journal_of(ctx).update_unless_failed()
    began = ended = False

    async def ready() -> Waiting | None:
        nonlocal began, ended
        vm = await _require(ctx, resolved)
        if dig(vm, "status", "ready"):
            return None
        names = [volume.claim_name for volume in volumes if await destination.is_attaching(volume)]
        # Only the first time: a VM that keeps crashing attaches its volumes again and again.
        if (names or began) and not ended:
            ctx.heartbeat(excused_seconds=min(ctx.elapsed, timeouts.volume_seconds))
            began, ended = True, not names
        if names and not ended:
            return Waiting(f"Longhorn to copy {', '.join(names)} to all replicas")
        news = (dig(vm, "status", "printableStatus"), find_condition(vm, "Ready").get("message"))
        return Waiting(
            ": ".join(filter(None, [f"VirtualMachine {resolved.target} to be ready", *news]))
        )

    await ctx.wait_until(ready, seconds=timeouts.boot_seconds, on=target_changes(resolved))
    await journal_of(ctx).write(runs_again=True)


@implements(contracts.CONFIRM_TARGET)
async def confirm_target(ctx: ActivityContext, request: ConfirmInput) -> bool:
    """The last look at both VMs. Returns whether the new one runs."""
    resolved = request.resolved
    guard = Guard(ctx, resolved, request.disk_revision)
    action = (
        GuardedAction.REPORT_HALTED if resolved.spec.leave_halted else GuardedAction.REPORT_RUNNING
    )

    async def settled() -> bool | Waiting:
        if await guard.require(action) is Verdict.WAIT_FOR_TARGET:
            return Waiting(f"VirtualMachine {resolved.target} to finish starting or stopping")
        return guard.facts.target is VmState.READY

    return await ctx.wait_until(
        settled, seconds=resolved.spec.timeouts.boot_seconds, on=target_changes(resolved)
    )


@implements(contracts.REMOVE_TARGET)
async def remove_target(ctx: ActivityContext, request: ImportInput) -> None:
    """Unless the new VM is to be kept, returns only when no instance of it is left."""
    resolved, journal, guard = request.resolved, journal_of(ctx), Guard(ctx, request.resolved)

    async def gone() -> Waiting | None:
        vm = await find_target(ctx.kube, resolved, journal.key)
        if vm and vm["metadata"]["generation"] > 1 and not is_deleting(vm):
            # It was created halted, so any edit may have been a person's start and stop.
            await journal.write(target_started=True)
        if isinstance(await guard.decide(GuardedAction.REMOVE_TARGET), Refusal):
            return None
        if vm and vm["spec"].get("runStrategy") != "Halted":
            await _set_run_strategy(ctx, vm, "Halted")
            return Waiting(f"VirtualMachine {resolved.target} to halt")
        if guard.facts.target.may_run:
            return Waiting(
                f"the instance of {resolved.target} to stop; the source stays off until then"
            )
        if vm and not is_deleting(vm):
            # Only as it was read: it may have been started since.
            with suppress(Conflict):
                await ctx.kube.delete(KUBEVIRT_VM, vm, if_unchanged=True)
        return Waiting(f"VirtualMachine {resolved.target} to be deleted") if vm else None

    if (entry := await journal.read()) and entry.failure and entry.jobs:
        # One that ran on would soon reach the source, which has the same address.
        with suppress(Forbidden):
            await stop_jobs(ctx.kube, resolved.home, journal.key)
    await ctx.wait_until(gone, seconds=None, on=target_changes(resolved))


async def _set_run_strategy(ctx: ActivityContext, vm: Object, strategy: str) -> None:
    def edit(current: Object) -> None:
        current["spec"].pop("running", None)
        current["spec"]["runStrategy"] = strategy

    meta = vm["metadata"]
    await ctx.kube.change(KUBEVIRT_VM, meta["namespace"], meta["name"], edit, uid=meta["uid"])


def target_changes(resolved: ResolvedImport) -> list[WatchTarget]:
    return [
        WatchTarget(kind, resolved.namespace, resolved.target)
        for kind in (KUBEVIRT_VM, KUBEVIRT_VMI)
    ]


async def _require(ctx: ActivityContext, resolved: ResolvedImport) -> Object:
    vm = await find_target(ctx.kube, resolved, journal_of(ctx).key)
    if vm is None or is_deleting(vm):
        raise Permanent("TargetDeleted", f"someone deleted VirtualMachine {resolved.target}")
    return vm

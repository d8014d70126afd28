"""One machine's activities. Each is one call to its provider."""

from contextlib import suppress
from dataclasses import replace

from activities.common.context import ActivityContext
from activities.common.implementation import implements
from activities.machines.common import Gone, record_of, working_on
from wherry.contracts import machines as contracts
from wherry.contracts.machines import MachineAssessment, MachineOutcome, MachineRequest, Vm
from wherry.errors import Permanent
from wherry.kube.finalizers import change_finalizers
from wherry.machines.provider import Machine, MachineProvider
from wherry.machines.record import MachineRecordStore
from wherry.machines.reservation import swap_reservation
from wherry.resources.objects import finalizers, is_deleting


@implements(contracts.EXAMINE_MACHINE)
async def examine(ctx: ActivityContext, request: MachineRequest) -> MachineAssessment:
    with suppress(Gone):
        async with working_on(ctx, request, "examine") as (provider, machine):
            if record := record_of(ctx, request):
                return await _examine_recorded(provider, machine, record)
            return await provider.examine(machine)
    return MachineAssessment(action="nothing")


async def _examine_recorded(
    provider: MachineProvider, machine: Machine, record: MachineRecordStore
) -> MachineAssessment:
    if not machine.vm_id and (vm_id := (await record.read()).vm_id):
        found = await provider.examine(replace(machine, vm_id=vm_id))
        if found.action != "create":
            return found
        await record.delete()
    return await provider.examine(machine)


@implements(contracts.RESERVE_VM)
async def reserve(ctx: ActivityContext, request: MachineRequest) -> str:
    """The request's reservation is the spent one. The new one is on record before it is used."""
    async with working_on(ctx, request, "create") as (provider, found):
        machine, record = found, record_of(ctx, request)
        if record and (earlier := (await record.read()).reservation):
            machine = replace(machine, reservation=earlier)
        if machine.reservation in (None, request.reservation):
            used_reservation, new = request.reservation, await provider.reserve(machine)
            machine = await swap_reservation(
                ctx.kube, machine, used_reservation, new, guard=provider.finalizer
            )
        obj = machine.obj
        if obj and (is_deleting(obj) or provider.finalizer not in finalizers(obj)):
            raise Gone("Gone", f"{machine.owner} is being deleted")
        assert machine.reservation
        if record:
            await record.write(reservation=machine.reservation)
        if obj:
            await provider.announce(machine)
        return machine.reservation


@implements(contracts.CREATE_VM)
async def create(ctx: ActivityContext, request: MachineRequest) -> str:
    async with working_on(ctx, request, "create") as (provider, machine):
        if machine.reservation != request.reservation:
            return ""  # The record was edited; what is not on record must not be made.
        if (record := record_of(ctx, request)) is None:
            return await provider.create(machine) or ""
        if not (vm_id := (await record.read()).vm_id) and (vm_id := await provider.create(machine)):
            await record.write(vm_id=vm_id)
        return vm_id or ""


@implements(contracts.CONFIGURE_VM)
async def configure(ctx: ActivityContext, request: MachineRequest) -> None:
    async with working_on(ctx, request, "update") as (provider, machine):
        await provider.configure(machine)


@implements(contracts.DESCRIBE_VM)
async def describe(ctx: ActivityContext, request: MachineRequest) -> Vm:
    async with working_on(ctx, request, "examine") as (provider, machine):
        vm = await provider.describe(machine)
    if record := record_of(ctx, request):
        await record.write(vm_id=vm.id, handed_over=True)
    return vm


@implements(contracts.PUBLISH_MACHINE)
async def publish(ctx: ActivityContext, outcome: MachineOutcome) -> None:
    with suppress(Gone):
        async with working_on(ctx, outcome, "update") as (provider, machine):
            await provider.publish(machine, outcome)


@implements(contracts.VACATE_MACHINE)
async def vacate(ctx: ActivityContext, request: MachineRequest) -> None:
    async with working_on(ctx, request, "delete") as (provider, machine):
        await provider.vacate(machine)


@implements(contracts.DESTROY_VM)
async def destroy(ctx: ActivityContext, request: MachineRequest) -> None:
    async with working_on(ctx, request, "delete") as (provider, machine):
        if (record := record_of(ctx, request)) is None:
            # The history says so, but the object may have been protected since.
            wanted = "delete" if is_deleting(machine.obj) else "replace"
            if (await provider.examine(machine)).action != wanted:
                raise Permanent("NotToBeDeleted", f"{machine.owner} no longer asks for that")
            return await provider.destroy(machine)
        entry = await record.read()
        if request.undoing and entry.handed_over:
            return None
        recorded = replace(machine, vm_id=entry.vm_id, reservation=entry.reservation)
        await provider.destroy(machine if machine.vm_id or machine.reservation else recorded)
        return await record.delete()


@implements(contracts.RELEASE_MACHINE)
async def release(ctx: ActivityContext, request: MachineRequest) -> None:
    with suppress(Gone):
        async with working_on(ctx, request, "delete") as (provider, machine):
            await provider.release(machine)
            if machine.owner:
                await change_finalizers(ctx.kube, machine.owner, remove=[provider.finalizer])

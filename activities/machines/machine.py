"""One machine's steps. Each is one call to its provider."""

from contextlib import suppress
from dataclasses import replace

from activities.common.context import Attempt
from activities.common.implementation import implements
from activities.machines.common import Gone, working_on
from wherry.contracts import machines as m
from wherry.contracts.machines import MachineRequest, News, Situation, Vm
from wherry.errors import Permanent
from wherry.kube.finalizers import change_finalizers
from wherry.machines.provider import Machine, Provider
from wherry.machines.record import Record
from wherry.machines.reservation import swap_reservation
from wherry.resources.objects import finalizers, is_deleting


@implements(m.EXAMINE)
async def examine(at: Attempt, request: MachineRequest) -> Situation:
    with suppress(Gone):
        async with working_on(at, request, "examine") as (provider, machine):
            if record := _record(at, request):
                return await _examine_recorded(provider, machine, record)
            return await provider.examine(machine)
    return Situation(action="nothing")


async def _examine_recorded(provider: Provider, machine: Machine, record: Record) -> Situation:
    if not machine.vm_id and (vm_id := (await record.read()).vm_id):
        found = await provider.examine(replace(machine, vm_id=vm_id))
        if found.action != "create":
            return found
        await record.delete()
    return await provider.examine(machine)


@implements(m.RESERVE)
async def reserve(at: Attempt, request: MachineRequest) -> str:
    """The request's reservation is the spent one. The new one is on record before it is used."""
    async with working_on(at, request, "create") as (provider, found):
        machine, record = found, _record(at, request)
        if record and (earlier := (await record.read()).reservation):
            machine = replace(machine, reservation=earlier)
        if machine.reservation in (None, request.reservation):
            spent, new = request.reservation, await provider.reserve(machine)
            machine = await swap_reservation(at.kube, machine, spent, new, guard=provider.finalizer)
        obj = machine.obj
        if obj and (is_deleting(obj) or provider.finalizer not in finalizers(obj)):
            raise Gone("Gone", f"{machine.owner} is being deleted")
        assert machine.reservation
        if record:
            await record.write(reservation=machine.reservation)
        if obj:
            await provider.announce(machine)
        return machine.reservation


@implements(m.CREATE_VM)
async def create(at: Attempt, request: MachineRequest) -> str:
    async with working_on(at, request, "create") as (provider, machine):
        if machine.reservation != request.reservation:
            return ""  # The record was edited; what is not on record must not be made.
        if (record := _record(at, request)) is None:
            return await provider.create(machine) or ""
        if not (vm_id := (await record.read()).vm_id) and (vm_id := await provider.create(machine)):
            await record.write(vm_id=vm_id)
        return vm_id or ""


@implements(m.CONFIGURE_VM)
async def configure(at: Attempt, request: MachineRequest) -> None:
    async with working_on(at, request, "update") as (provider, machine):
        await provider.configure(machine)


@implements(m.DESCRIBE_VM)
async def describe(at: Attempt, request: MachineRequest) -> Vm:
    async with working_on(at, request, "examine") as (provider, machine):
        vm = await provider.describe(machine)
    if record := _record(at, request):
        await record.write(vm_id=vm.id, handed_over=True)
    return vm


@implements(m.PUBLISH)
async def publish(at: Attempt, news: News) -> None:
    with suppress(Gone):
        async with working_on(at, news, "update") as (provider, machine):
            await provider.publish(machine, news)


@implements(m.VACATE)
async def vacate(at: Attempt, request: MachineRequest) -> None:
    async with working_on(at, request, "delete") as (provider, machine):
        await provider.vacate(machine)


@implements(m.DESTROY_VM)
async def destroy(at: Attempt, request: MachineRequest) -> None:
    async with working_on(at, request, "delete") as (provider, machine):
        if (record := _record(at, request)) is None:
            # The history says so, but the object may have been protected since.
            if not is_deleting(machine.obj) or (await provider.examine(machine)).action != "delete":
                raise Permanent("NotToBeDeleted", f"{machine.owner} no longer asks for that")
            return await provider.destroy(machine)
        entry = await record.read()
        if request.undoing and entry.handed_over:
            return None
        recorded = replace(machine, vm_id=entry.vm_id, reservation=entry.reservation)
        await provider.destroy(machine if machine.vm_id or machine.reservation else recorded)
        return await record.delete()


@implements(m.RELEASE)
async def release(at: Attempt, request: MachineRequest) -> None:
    with suppress(Gone):
        async with working_on(at, request, "delete") as (provider, machine):
            await provider.release(machine)
            if machine.owner:
                await change_finalizers(at.kube, machine.owner, remove=[provider.finalizer])


def _record(at: Attempt, request: MachineRequest) -> Record | None:
    namespace, given = at.settings.system_namespace, request.machine
    return Record(at.kube, namespace, given.provider, given.identity) if given else None

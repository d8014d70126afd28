"""One machine's steps. Each is one call to its provider."""

from contextlib import suppress

from activities.machines.common import Gone, working_on
from activities.runtime import Attempt, implements
from wherry.contracts import machines as m
from wherry.contracts.machines import MachineRequest, News, Situation, Vm
from wherry.kube.status import change_finalizers
from wherry.machines.provider import swap_reservation
from wherry.resources.base import finalizers, is_deleting


@implements(m.EXAMINE)
async def examine(at: Attempt, request: MachineRequest) -> Situation:
    with suppress(Gone):
        async with working_on(at, request, "examine") as (provider, machine):
            return await provider.examine(machine)
    return Situation(action="nothing")


@implements(m.RESERVE)
async def reserve(at: Attempt, request: MachineRequest) -> str:
    """The request's reservation is the spent one. The new one is on record before it is used."""
    async with working_on(at, request, "create") as (provider, found):
        machine = found
        if machine.reservation in (None, request.reservation):
            spent, new = request.reservation, await provider.reserve(machine)
            machine = await swap_reservation(at.kube, machine, spent, new, guard=provider.finalizer)
        obj = machine.obj
        if obj and (is_deleting(obj) or provider.finalizer not in finalizers(obj)):
            raise Gone("Gone", f"{machine.owner} is being deleted")
        assert machine.reservation
        if obj:
            await provider.announce(machine)
        return machine.reservation


@implements(m.CREATE_VM)
async def create(at: Attempt, request: MachineRequest) -> str:
    async with working_on(at, request, "create") as (provider, machine):
        if machine.reservation != request.reservation:
            return ""  # The record was edited; what is not on record must not be made.
        return await provider.create(machine) or ""


@implements(m.CONFIGURE_VM)
async def configure(at: Attempt, request: MachineRequest) -> None:
    async with working_on(at, request, "update") as (provider, machine):
        await provider.configure(machine)


@implements(m.DESCRIBE_VM)
async def describe(at: Attempt, request: MachineRequest) -> Vm:
    async with working_on(at, request, "examine") as (provider, machine):
        return await provider.describe(machine)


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
        await provider.destroy(machine)


@implements(m.RELEASE)
async def release(at: Attempt, request: MachineRequest) -> None:
    with suppress(Gone):
        async with working_on(at, request, "delete") as (provider, machine):
            await provider.release(machine)
            if machine.owner:
                await change_finalizers(at.kube, machine.owner, remove=[provider.finalizer])

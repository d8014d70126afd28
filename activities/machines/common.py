"""From an activity's input to a provider and a machine."""

import dataclasses
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from temporalio import activity

from activities.common.context import ActivityContext
from wherry.contracts.machines import MachineRequest, ProviderName
from wherry.errors import Permanent, Transient, WherryError
from wherry.machines.provider import Machine, MachineContext, MachineProvider
from wherry.machines.record import MachineRecordStore
from wherry.machines.settings import MachineSettings
from wherry.util.waiting import Wait
from wherry.vendors.registry import machine_type_of, machine_types

# Most tasks end within this, and saying so would cost each machine a write.
_SILENT_SECONDS = 3


class Gone(Permanent):
    """The object went, or became another platform's, while its run was open."""


def context_of(ctx: ActivityContext) -> MachineContext:
    async def report(what: str, waited: float) -> None:
        if ctx.info.is_local:
            raise Transient("Waiting", what)  # An ordinary activity takes over, and waits.
        ctx.note_healthy()
        if waited > _SILENT_SECONDS:
            await ctx.report_message(f"waiting for {what}")

    wait = Wait(
        first_interval=0.05,
        interval=ctx.settings.poll_seconds,
        timeout=ctx.env.shared(MachineSettings).machine_wait_seconds,
        report=report,
    )
    return MachineContext(
        ctx.kube, ctx.settings, ctx.env.shared, wait.pause, ctx.lock_owner, ctx.lock
    )


@asynccontextmanager
async def working_on(
    ctx: ActivityContext, request: MachineRequest, operation: str
) -> AsyncIterator[tuple[MachineProvider, Machine]]:
    """Reads the machine as it is now, and counts the failures of `operation`."""
    name = machine_type_of(request.owner).name if request.owner else _standalone(request)[0]
    provider = machine_types()[name].load()(context_of(ctx))
    try:
        yield provider, await _machine(ctx, request, provider)
    except WherryError as error:
        # A local activity that fails is run again as an ordinary one, and counted then.
        if not ctx.info.is_local and not isinstance(error, Gone):
            failures = activity.metric_meter().create_counter(
                "wherry_machine_failures", "Failed attempts at a machine's steps"
            )
            failures.add(1, {"provider": name, "operation": operation, "reason": error.reason})
        raise


async def _machine(
    ctx: ActivityContext, request: MachineRequest, provider: MachineProvider
) -> Machine:
    if request.owner is None:
        return _standalone(request)[1]
    obj = await ctx.kube.resolve(request.owner)
    if obj is None or (machine := provider.read(obj)) is None:
        raise Gone("Gone", f"{request.owner} is gone")
    return dataclasses.replace(machine, vm_id=machine.vm_id or request.vm_id)


def _standalone(request: MachineRequest) -> tuple[ProviderName, Machine]:
    given = request.machine
    assert given
    return given.provider, Machine(
        given.identity,
        given.name,
        given.namespace,
        given.labels,
        given.spec,
        request.vm_id,
        request.reservation,
    )


def record_of(ctx: ActivityContext, request: MachineRequest) -> MachineRecordStore | None:
    namespace, given = ctx.settings.system_namespace, request.machine
    return (
        MachineRecordStore(ctx.kube, namespace, given.provider, given.identity) if given else None
    )

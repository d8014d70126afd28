"""The periodic look at all of a provider's machines."""

import asyncio
import itertools
from collections import Counter
from contextlib import suppress

from temporalio import activity

from activities.common.context import ActivityContext
from activities.common.implementation import implements
from activities.machines.common import context_of
from wherry.contracts.base import CHANGED_SIGNAL, workflow_id
from wherry.contracts.machines import (
    MACHINE_VERB,
    RECONCILE_MACHINE,
    SURVEY_VMS,
    MachineRequest,
    ProviderName,
    SurveyRequest,
    SurveyResult,
)
from wherry.kube.errors import NotServed
from wherry.kube.events import record_event
from wherry.machines.provider import MachineType
from wherry.resources.kind import ObjectRef
from wherry.resources.objects import Object
from wherry.temporal.schedules import delete_schedule, interval_for
from wherry.temporal.start import StartOptions, start_workflow
from wherry.vendors.registry import machine_types

_RUN_SECONDS = 86400


@implements(SURVEY_VMS)
async def survey(ctx: ActivityContext, request: SurveyRequest) -> SurveyResult:
    """One run makes a day's surveys, since a run for each would bury all others in the UI.

    The Schedule skips its ticks while this run is open, and starts the next when it has ended.
    """
    temporal, schedule = ctx.env.temporal, request.schedule
    for done in itertools.count(1):
        objects = await _objects(ctx, request.provider)
        result = _total([await _survey(ctx, *of_a_type) for of_a_type in objects])
        if schedule is None or ctx.elapsed > _RUN_SECONDS:
            break
        if not any(found for _, found in objects):
            # The starter creates it again when it has a machine, even one made just now.
            await delete_schedule(temporal, schedule)
            break
        seconds = await interval_for(temporal, schedule, ctx.lock_owner.workflow_id)
        if seconds is None:
            break
        message = f"surveyed {result.machines} machines, and woke {result.woken}"
        ctx.heartbeat(message=message, done=done, failing_since=None, failures=0)
        await asyncio.sleep(seconds)
    return result


async def _objects(
    ctx: ActivityContext, provider: ProviderName
) -> list[tuple[MachineType, list[Object]]]:
    own = machine_types()[provider]
    objects = [(own, await ctx.kube.list(own.kind))]
    for other in machine_types().values():
        if other.surveyed_with == provider:
            with suppress(NotServed):  # An upgrade with Helm installs no new CRD.
                objects.append((other, await ctx.kube.list(other.kind)))
    return objects


def _total(results: list[SurveyResult]) -> SurveyResult:
    return SurveyResult(
        machines=sum(result.machines for result in results),
        listings=sum(result.listings for result in results),
        woken=sum(result.woken for result in results),
    )


async def _survey(
    ctx: ActivityContext, machine_type: MachineType, objects: list[Object]
) -> SurveyResult:
    provider = machine_type.load()(context_of(ctx))
    machines = [machine for obj in objects if (machine := provider.read(obj))]
    found = await provider.survey(machines)
    for machine, warning in found.drifted:
        owner = ObjectRef.of(machine.obj)
        if warning:
            await record_event(ctx.kube, owner, "Warning", "ExternalDrift", warning)
        options = StartOptions(
            RECONCILE_MACHINE,
            MachineRequest(owner=owner),
            workflow_id(MACHINE_VERB, machine.obj),
            f"Reconcile {owner}: {warning or 'its VM changed'}",
            (owner.kind, owner.namespace, owner.name),
            CHANGED_SIGNAL,
        )
        await start_workflow(ctx.env.temporal, options, ctx.settings.task_queue)

    counts = Counter(found.states)
    gauge = activity.metric_meter().create_gauge("wherry_machines", "Machines by their VM's state")
    for state in ("running", "stopped"):
        gauge.set(counts[state], {"provider": machine_type.name, "state": state})
    other = len(machines) - counts["running"] - counts["stopped"]
    gauge.set(other, {"provider": machine_type.name, "state": "other"})
    return SurveyResult(machines=len(machines), listings=found.listings, woken=len(found.drifted))

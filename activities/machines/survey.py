"""The periodic look at all of a provider's machines."""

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
    SurveyRequest,
    SurveyResult,
)
from wherry.kube.errors import NotServed
from wherry.kube.events import record_event
from wherry.machines.provider import MachineType
from wherry.resources.kind import ObjectRef
from wherry.temporal.start import StartOptions, start_workflow
from wherry.vendors.registry import machine_types


@implements(SURVEY_VMS)
async def survey(ctx: ActivityContext, request: SurveyRequest) -> SurveyResult:
    results = [await _survey(ctx, machine_types()[request.provider])]
    for other in machine_types().values():
        if other.surveyed_with == request.provider:
            with suppress(NotServed):  # An upgrade with Helm installs no new CRD.
                results.append(await _survey(ctx, other))
    return SurveyResult(
        machines=sum(result.machines for result in results),
        listings=sum(result.listings for result in results),
        woken=sum(result.woken for result in results),
    )


async def _survey(ctx: ActivityContext, machine_type: MachineType) -> SurveyResult:
    provider = machine_type.load()(context_of(ctx))
    machines = [
        machine for obj in await ctx.kube.list(machine_type.kind) if (machine := provider.read(obj))
    ]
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

"""The periodic look at all of a provider's machines."""

from collections import Counter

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
from wherry.kube.events import record_event
from wherry.resources.kind import ObjectRef
from wherry.temporal.start import StartOptions, start_workflow
from wherry.vendors.registry import machine_types


@implements(SURVEY_VMS)
async def survey(ctx: ActivityContext, request: SurveyRequest) -> SurveyResult:
    machine_type = machine_types()[request.provider]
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
        gauge.set(counts[state], {"provider": request.provider, "state": state})
    other = len(machines) - counts["running"] - counts["stopped"]
    gauge.set(other, {"provider": request.provider, "state": "other"})
    return SurveyResult(machines=len(machines), listings=found.listings, woken=len(found.drifted))

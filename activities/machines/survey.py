"""The periodic look at all of a provider's machines."""

from collections import Counter

from temporalio import activity

from activities.common.context import Attempt
from activities.common.implementation import implements
from activities.machines.common import context_of
from wherry.contracts.base import CHANGED_SIGNAL, workflow_id
from wherry.contracts.machines import (
    MACHINE_VERB,
    RECONCILE_MACHINE,
    SURVEY,
    MachineRequest,
    SurveyRequest,
    SurveyResult,
)
from wherry.kube.events import record_event
from wherry.machines.provider import provider_named
from wherry.resources.kind import ObjectRef
from wherry.temporal.start import Launch, start_workflow


@implements(SURVEY)
async def survey(at: Attempt, request: SurveyRequest) -> SurveyResult:
    provider = provider_named(request.provider, context_of(at))
    machines = [one for obj in await at.kube.list(provider.kind) if (one := provider.read(obj))]
    found = await provider.survey(machines)
    for machine, warning in found.drifted:
        owner = ObjectRef.of(machine.obj)
        if warning:
            await record_event(at.kube, owner, "Warning", "ExternalDrift", warning)
        launch = Launch(
            RECONCILE_MACHINE,
            MachineRequest(owner=owner),
            workflow_id(MACHINE_VERB, machine.obj),
            f"Reconcile {owner}: {warning or 'its VM changed'}",
            (owner.kind, owner.namespace, owner.name),
            CHANGED_SIGNAL,
        )
        await start_workflow(at.env.temporal, launch, at.settings.task_queue)

    counts = Counter(found.states)
    gauge = activity.metric_meter().create_gauge("wherry_machines", "Machines by their VM's state")
    for state in ("running", "stopped"):
        gauge.set(counts[state], {"provider": request.provider, "state": state})
    other = len(machines) - counts["running"] - counts["stopped"]
    gauge.set(other, {"provider": request.provider, "state": "other"})
    return SurveyResult(machines=len(machines), listings=found.listings, woken=len(found.drifted))

"""How a kind tells the watcher what its objects call for."""

from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from temporalio.client import (
    Client,
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleIntervalSpec,
    SchedulePolicy,
    ScheduleSpec,
)

from wherry.contracts.base import Owned, StatusUpdate, WorkflowDef, workflow_id
from wherry.contracts.ui import wave_value
from wherry.kube.watch import Selection
from wherry.resources.kind import Kind, ObjectRef
from wherry.resources.objects import Object, is_deleting, labels
from wherry.resources.plans import PLAN_LABEL, WAVE_LABEL
from wherry.settings import Settings
from wherry.temporal.schedules import put_schedule
from wherry.temporal.start import StartOptions


def spec_version(obj: Object) -> Hashable:
    return obj["metadata"].get("generation"), is_deleting(obj)


@dataclass(frozen=True)
class Related:
    """Other objects whose changes call for a new run, such as a DaemonSet that the run made."""

    selection: Selection
    concerns: Callable[[Object, Object], bool]
    """Given the related object and one of the trigger's own."""
    version: Callable[[Object], Hashable] = lambda obj: obj["metadata"]["resourceVersion"]
    """Changes that leave this the same, such as a node's heartbeat, are ignored."""
    gather_seconds: float = 0
    """Changes within so long make one signal."""


@dataclass(frozen=True)
class Periodic:
    """One workflow on a Temporal Schedule, for all objects of a kind together."""

    id: str
    workflow: WorkflowDef[Any, Any]
    input: Callable[[str], Owned]
    """Given the Schedule's id, so that the run can delete it when no object is left."""
    seconds: Callable[[Settings], float]
    summary: str

    def schedule_id(self, settings: Settings) -> str:
        return f"{self.id}@{settings.task_queue}"

    async def schedule(self, client: Client, settings: Settings) -> None:
        name = self.schedule_id(settings)
        action = ScheduleActionStartWorkflow(
            self.workflow.name,
            self.input(name),
            id=name,
            task_queue=settings.task_queue,
            static_summary=self.summary,
        )
        spec = ScheduleSpec(
            intervals=[
                ScheduleIntervalSpec(timedelta(seconds=max(1, round(self.seconds(settings)))))
            ]
        )
        # After an outage one run makes up for all that were missed.
        policy = SchedulePolicy(catchup_window=timedelta(seconds=10))
        await put_schedule(client, name, Schedule(action, spec, policy))


@dataclass(frozen=True)
class Trigger:
    kind: Kind
    verb: str
    """The first part of each workflow id."""
    workflow: WorkflowDef[Any, Any]
    request: Callable[[Object], Owned]
    """The workflow's input. May raise Permanent, which is then shown on the object."""
    summary: Callable[[Object], str]
    needs_run: Callable[[Object], bool]
    """Whether the object should have an open run."""
    signal: str | None = None
    """For converging workflows: sent with each change."""
    cancel_on_delete: bool = False
    """For finite workflows: deleting the object cancels its run."""
    cancelled: Callable[[Object], bool] = is_deleting
    """With `cancel_on_delete`: whether an object that still exists wants its run cancelled."""
    version: Callable[[Object], Hashable] = spec_version
    """Changes that leave this the same, such as our own status writes, are ignored."""
    child_workflow: WorkflowDef[Any, Any] | None = None
    """What the run starts as its children, with ids that begin with its own."""
    related: tuple[Related, ...] = ()
    periodic: Periodic | None = None
    """Scheduled while the kind has an object."""
    is_forgotten: Callable[[Client, Object], Awaitable[bool]] | None = None
    """Whether Temporal shows a need for a run that the object does not. Seldom asked."""
    opt_in: bool = False
    """Watched only when WHERRY_KINDS names it."""
    sequel: "Trigger | None" = None
    """Another workflow that the same objects may call for later. It shares this one's watch."""
    notice: Callable[[Object], StatusUpdate | None] = lambda _: None
    """What to tell an object that asks for something that no run will do."""

    def workflow_id(self, obj: Object) -> str:
        return workflow_id(self.verb, obj)

    def list_filter(self) -> str:
        """Selects this kind's runs, and their children, in Temporal's index."""
        own = f"WorkflowType = '{self.workflow.name}' AND WherryKind = '{self.kind.kind}'"
        if not (child := self.child_workflow):
            return own
        children = f"WorkflowType = '{child.name}' AND WorkflowId STARTS_WITH '{self.verb}/'"
        return f"({own}) OR ({children})"

    def start_options(self, obj: Object) -> StartOptions:
        ref, plan, wave = (
            ObjectRef.of(obj),
            labels(obj).get(PLAN_LABEL),
            labels(obj).get(WAVE_LABEL),
        )
        return StartOptions(
            self.workflow,
            self.request(obj),
            self.workflow_id(obj),
            self.summary(obj),
            (ref.kind, ref.namespace, ref.name),
            self.signal,
            wave_value(plan, wave) if plan and wave else None,
        )

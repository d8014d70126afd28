"""The plan's workflow and its activities. The VMs stay in Kubernetes, so history stays small."""

from enum import StrEnum

from pydantic import Field

from wherry.contracts.base import ActivityDef, Failure, Owned, Progress, WorkflowDef
from wherry.resources.kind import ObjectRef
from wherry.resources.models import Answer, Model
from wherry.resources.plans import Tally, WaveStatus
from wherry.util.names import digest


class PlanAction(StrEnum):
    """Histories hold these values, so they cannot be reworded."""

    SELECT = "Select"
    CHECK = "Preflight"
    SYNC = "Begin to copy"
    BEGIN = "Import"
    STEER = "Update the gate of"
    START_TARGETS = "Start"
    COMMIT = "Finish"
    ROLL_BACK = "Roll back"
    SET_ASIDE = "Roll back for the pause:"
    GO_BACK = "Return to the source:"


class FailedAction(Failure):
    """A move that failed. It stops the plan until the plan is edited."""

    generation: int


class PlanRequest(Owned):
    owner: ObjectRef
    failed_action: FailedAction | None = Field(default=None, alias="setback")


class NotableImport(Model):
    """One that is under way or has failed."""

    vm: str
    state: str
    workflow_id: str


class PlanProgress(Progress):
    """Where a plan stands, and what it should do next."""

    generation: int = 0
    wave: str | None = None
    total: Tally = Tally()
    waves: list[WaveStatus] = []
    imports: list[NotableImport] = []
    action: PlanAction | None = None
    subject: str = ""
    """What the action is about, for people."""

    @property
    def page(self) -> str:
        """Changes with what the Temporal UI shows of it."""
        return digest(self.model_dump_json(include={"waves", "imports"}))


class WatchPlanInput(PlanRequest):
    known: str | None = None
    """The message that the workflow has already reported."""
    page: str | None = None


class AdvancePlanInput(PlanRequest):
    action: PlanAction


class PlanResult(Answer):
    reason: str
    total: Tally
    message: str = ""
    waves: list[WaveStatus] = []


RUN_PLAN = WorkflowDef("RunImportPlan", PlanRequest, PlanResult, is_job=True)

WATCH_PLAN = ActivityDef("WatchPlan", WatchPlanInput, PlanProgress, retry_forever=True)
ADVANCE_PLAN = ActivityDef("AdvancePlan", AdvancePlanInput, type(None))

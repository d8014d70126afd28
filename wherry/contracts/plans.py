"""The plan's workflow and its steps. The VMs stay in Kubernetes, so history stays small."""

from enum import StrEnum

from wherry.contracts.base import Failure, Flow, Owned, Progress, Step
from wherry.resources.kind import ObjectRef
from wherry.resources.models import Answer
from wherry.resources.plans import Tally


class Action(StrEnum):
    """Histories hold these values, so they cannot be reworded."""

    SELECT = "Select"
    CHECK = "Preflight"
    BEGIN = "Import"
    STEER = "Update the gate of"
    START_TARGETS = "Start"
    COMMIT = "Finish"
    ROLL_BACK = "Roll back"


class Setback(Failure):
    """A move that failed. It stops the plan until the plan is edited."""

    generation: int


class PlanRequest(Owned):
    owner: ObjectRef
    setback: Setback | None = None


class Standing(Progress):
    """Where a plan stands, and what it should do next."""

    generation: int = 0
    wave: str | None = None
    total: Tally = Tally()
    action: Action | None = None
    subject: str = ""
    """What the action is about, for people."""


class Watching(PlanRequest):
    known: str | None = None
    """The message that the workflow has already reported."""


class Move(PlanRequest):
    action: Action


class PlanResult(Answer):
    reason: str
    total: Tally


RUN_PLAN = Flow("RunImportPlan", PlanRequest, PlanResult)

WATCH_PLAN = Step("WatchPlan", Watching, Standing, persistent=True)
MAKE_MOVE = Step("AdvancePlan", Move, type(None))

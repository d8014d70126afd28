"""The rollback of a finished import.

Its activities take their state from the journal and none from the history, so a run that was reset
or restored has nothing stale to act on.
"""

from typing import Literal, Self

from pydantic import ConfigDict, model_validator

from wherry.contracts.base import ActivityDef, Failure, Owned, WorkflowDef
from wherry.resources.imports import SourceRef
from wherry.resources.models import Answer, Model
from wherry.resources.rollback import Origin

Step = Literal["HaltTarget", "StartSource", "DeleteTarget", "RestartTarget", "ReportRollback"]


class FinishedImport(Model):
    workflow_id: str
    run_id: str | None = None
    """Of a program's import, whose id a later import may use again."""
    namespace: str
    source_cluster: SourceRef
    virtual_machine_name: str
    folder: str = ""
    target: str
    disks: int = 0
    origin: Origin | None = None
    """None if the first release finished it."""


class RollbackRequest(Owned):
    model_config = ConfigDict(extra="forbid")

    finished: FinishedImport | None = None
    """For an import that has no custom resource."""

    @model_validator(mode="after")
    def _names_one_import(self) -> Self:
        if (self.owner is None) == (self.finished is None):
            raise ValueError("give either owner or finished")
        return self


class RollbackResult(Answer):
    outcome: Literal["RolledBack", "NothingToDo"]
    message: str
    source_running: bool | None = None
    kept_volumes: list[str] = []


class Headway(Model):
    """What a step answers: the next step, or how the rollback has ended."""

    next: Step | None = None
    result: RollbackResult | None = None
    failure: Failure | None = None


def _step(name: Step) -> ActivityDef[Owned, Headway]:
    return ActivityDef(name, Owned, Headway, retry_forever=True)


ROLL_BACK_IMPORT = WorkflowDef("RollBackImport", RollbackRequest, RollbackResult, is_job=True)

CHECK_ROLLBACK = ActivityDef("CheckRollback", RollbackRequest, Headway)
HALT_TARGET = _step("HaltTarget")
START_SOURCE = _step("StartSource")
DELETE_TARGET = _step("DeleteTarget")
RESTART_TARGET = _step("RestartTarget")
REPORT_ROLLBACK = _step("ReportRollback")
CLOSE_ROLLBACK = ActivityDef(
    "CloseRollback", Owned, type(None), local_first=True, retry_forever=True
)

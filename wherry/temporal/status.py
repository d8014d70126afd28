"""Asking Temporal whether a run is open, and whether it can go on."""

from typing import Any

from temporalio.api.enums.v1 import WorkflowTaskFailedCause
from temporalio.client import Client, WorkflowExecutionDescription, WorkflowExecutionStatus
from temporalio.common import SearchAttributeKey
from temporalio.service import RPCError, RPCStatusCode

from wherry.contracts.base import WorkflowDef
from wherry.errors import Transient

# Enough for a newer worker to have had its turn, during an upgrade.
_REPLAYS = 5
_NONDETERMINISM = WorkflowTaskFailedCause.WORKFLOW_TASK_FAILED_CAUSE_NON_DETERMINISTIC_ERROR
# Temporal sets this after five failures of a workflow task.
_PROBLEMS = SearchAttributeKey.for_keyword_list("TemporalReportedProblems")


async def is_open(client: Client, workflow_id: str) -> bool:
    return await status_of(client, workflow_id) == WorkflowExecutionStatus.RUNNING


async def status_of(client: Client, workflow_id: str) -> WorkflowExecutionStatus | None:
    run = await describe_run(client, workflow_id)
    return run.status if run else None


async def describe_run(client: Client, workflow_id: str) -> WorkflowExecutionDescription | None:
    """None if there was no such run, or Temporal has forgotten it."""
    try:
        return await client.get_workflow_handle(workflow_id).describe()
    except RPCError as error:
        if error.status == RPCStatusCode.NOT_FOUND:
            return None
        raise Transient("TemporalUnreachable", f"Temporal: {error.message}") from None


async def cannot_be_replayed(client: Client, run: WorkflowExecutionDescription) -> bool:
    """As when Temporal was restored under a worker, whose cached run then wrote into its past."""
    if run.raw_description.pending_workflow_task.attempt < _REPLAYS:
        return False
    if "NonDeterministic" in str(run.typed_search_attributes.get(_PROBLEMS)):
        return True
    # Without that attribute, the history has the cause of the first failure in a row.
    history = await client.get_workflow_handle(run.id, run_id=run.run_id).fetch_history()
    for event in reversed(history.events):
        if event.HasField("workflow_task_completed_event_attributes"):
            break
        failed = event.workflow_task_failed_event_attributes
        is_torn = "error in workflow machines" in failed.failure.message
        if is_torn or failed.cause == _NONDETERMINISM:
            return True
    return False


async def listed_as_failing(client: Client, list_filter: str, task_queue: str) -> set[str]:
    """The ids of the open runs that match the filter and whose workflow task keeps failing."""
    query = (
        f"({list_filter}) AND TaskQueue = '{task_queue}'"
        f" AND ExecutionStatus = 'Running' AND {_PROBLEMS.name} IS NOT NULL"
    )
    try:
        return {run.id async for run in client.list_workflows(query)}
    except RPCError:
        return set()


async def listed_as_open(client: Client, workflow: WorkflowDef[Any, Any]) -> set[str]:
    """The ids of a workflow's open and healthy runs, by one call for each thousand.

    Temporal's index lags, and is not restored with its histories. So this only saves questions.
    """
    query = f"WorkflowType = '{workflow.name}' AND ExecutionStatus = 'Running'"
    try:
        runs = [run async for run in client.list_workflows(query)]
        return {run.id for run in runs if not run.typed_search_attributes.get(_PROBLEMS)}
    except RPCError:
        return set()

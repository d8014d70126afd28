"""Asking Temporal whether a run is open."""

from typing import Any

from temporalio.client import (
    Client,
    WorkflowExecution,
    WorkflowExecutionDescription,
    WorkflowExecutionStatus,
)
from temporalio.common import SearchAttributeKey
from temporalio.service import RPCError, RPCStatusCode

from wherry.contracts.base import WorkflowDef
from wherry.errors import Transient

# Temporal sets this after five failures of a workflow task.
REPORTED_PROBLEMS = SearchAttributeKey.for_keyword_list("TemporalReportedProblems")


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


async def list_open_runs(client: Client, list_filter: str) -> list[WorkflowExecution]:
    """By one call for each thousand. Temporal's index lags, and is not restored with histories."""
    query = f"({list_filter}) AND ExecutionStatus = 'Running'"
    try:
        return [run async for run in client.list_workflows(query)]
    except RPCError:
        return []


async def listed_as_open(client: Client, workflow: WorkflowDef[Any, Any]) -> set[str]:
    """The ids of a workflow's open and healthy runs. It may be wrong, and only saves questions."""
    runs = await list_open_runs(client, f"WorkflowType = '{workflow.name}'")
    return {run.id for run in runs if not run.typed_search_attributes.get(REPORTED_PROBLEMS)}

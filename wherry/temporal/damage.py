"""Recognising a run that can never go on.

A worker that outlives a restore of Temporal has runs in its cache that are ahead of their
histories. What it then writes into a history either does not replay, or schedules nothing.
"""

from collections import Counter

from temporalio.api.enums.v1 import EventType, WorkflowTaskFailedCause
from temporalio.client import Client, WorkflowExecutionDescription, WorkflowExecutionStatus

from wherry.temporal.status import REPORTED_PROBLEMS

# Enough for a newer worker to have had its turn, during an upgrade.
_REPLAYS = 5
_NONDETERMINISM = WorkflowTaskFailedCause.WORKFLOW_TASK_FAILED_CAUSE_NON_DETERMINISTIC_ERROR
# The waits that only the history shows: the event that begins each, and those that end it.
_WAITS = {
    EventType.EVENT_TYPE_TIMER_STARTED: (
        EventType.EVENT_TYPE_TIMER_FIRED,
        EventType.EVENT_TYPE_TIMER_CANCELED,
    ),
    EventType.EVENT_TYPE_REQUEST_CANCEL_EXTERNAL_WORKFLOW_EXECUTION_INITIATED: (
        EventType.EVENT_TYPE_EXTERNAL_WORKFLOW_EXECUTION_CANCEL_REQUESTED,
        EventType.EVENT_TYPE_REQUEST_CANCEL_EXTERNAL_WORKFLOW_EXECUTION_FAILED,
    ),
}


async def find_damage(client: Client, run: WorkflowExecutionDescription) -> str | None:
    """Why the run can never go on, or None if it can."""
    if run.status != WorkflowExecutionStatus.RUNNING:
        return None
    if await _cannot_be_replayed(client, run):
        return "its history cannot be replayed"
    if await _waits_for_nothing(client, run):
        return "it waits for nothing that could wake it"
    return None


async def _cannot_be_replayed(client: Client, run: WorkflowExecutionDescription) -> bool:
    if run.raw_description.pending_workflow_task.attempt < _REPLAYS:
        return False
    if "NonDeterministic" in str(run.typed_search_attributes.get(REPORTED_PROBLEMS)):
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


async def _waits_for_nothing(client: Client, run: WorkflowExecutionDescription) -> bool:
    """No sound run does: even a wait for a person's signal has an activity beside it."""
    raw = run.raw_description
    if raw.HasField("pending_workflow_task") or raw.pending_activities or raw.pending_children:
        return False
    history = await client.get_workflow_handle(run.id, run_id=run.run_id).fetch_history()
    seen = Counter(event.event_type for event in history.events)
    has_begun = seen[EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED] > 0
    has_moved_on = len(history.events) != run.history_length
    waits = any(seen[begin] > sum(seen[end] for end in ends) for begin, ends in _WAITS.items())
    return has_begun and not (has_moved_on or waits)

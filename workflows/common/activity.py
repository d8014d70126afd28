"""Running an activity from a workflow."""

from contextlib import suppress
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, TimeoutError, TimeoutType

from wherry.contracts.base import WORKER_LOST, ActivityDef, In, Out
from workflows.common.cancellation import wait_for_task
from workflows.common.failures import failure

# Heartbeats notice a dead worker, and each wait has its own deadline; Temporal wants one anyway.
_NO_LIMIT = timedelta(days=365)
_LOCAL_LIMIT = timedelta(seconds=5)
_RETRY = RetryPolicy(initial_interval=timedelta(seconds=1), maximum_interval=timedelta(seconds=30))


async def run_activity(
    definition: ActivityDef[In, Out], request: In, summary: str, *, worker: str | None = None
) -> Out:
    """Run one activity. With `worker` it runs on that task queue, or fails as WORKER_LOST.

    A failure is raised as ApplicationError, with the reason as its `type`. The heartbeat and
    schedule-to-start timeouts are the operator's settings, so `worker.interceptor` adds them.
    """
    options: dict[str, Any] = {"result_type": definition.result, "summary": summary[:200]}
    result: Out
    try:
        if definition.local_first:
            # Once only: retries of a local activity fill the history; ordinary ones add nothing.
            local = workflow.start_local_activity(
                definition.name,
                request,
                start_to_close_timeout=_LOCAL_LIMIT,
                retry_policy=RetryPolicy(maximum_attempts=1),
                **options,
            )
            with suppress(ActivityError, ApplicationError, TimeoutError):
                result = await wait_for_task(local, interrupt=False)
                return result
        handle = workflow.start_activity(
            definition.name,
            request,
            task_queue=worker,
            start_to_close_timeout=_NO_LIMIT,
            retry_policy=_RETRY,
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
            **options,
        )
        result = await wait_for_task(handle, interrupt=True)
        return result
    except ActivityError as error:
        cause = error.cause
        if isinstance(cause, TimeoutError) and cause.type == TimeoutType.SCHEDULE_TO_START:
            raise failure(WORKER_LOST, f"worker {worker} no longer answers") from None
        if isinstance(cause, ApplicationError):
            raise failure(cause.type or "StepFailed", cause.message, *cause.details) from None
        raise failure("StepFailed", f"{definition.name}: {cause}") from None

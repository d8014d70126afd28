"""Gives activities the operator's timeouts, which workflow code may not read for itself.

Timeouts are not compared on replay, so changing them does not disturb open runs.
"""

from datetime import timedelta
from typing import Any

from temporalio import worker, workflow
from temporalio.exceptions import ApplicationError

from wherry.settings import Settings


class ActivityTimeouts(worker.Interceptor):
    def __init__(self, settings: Settings) -> None:
        heartbeat = timedelta(seconds=settings.heartbeat_seconds)
        worker_lost = timedelta(seconds=settings.worker_lost_seconds)

        class Outbound(worker.WorkflowOutboundInterceptor):
            def start_activity(
                self, input: worker.StartActivityInput
            ) -> workflow.ActivityHandle[Any]:
                input.heartbeat_timeout = heartbeat
                if input.task_queue:
                    # No other timeout fires on a queue that nobody polls.
                    input.schedule_to_start_timeout = worker_lost
                return super().start_activity(input)

        class Inbound(worker.WorkflowInboundInterceptor):
            def init(self, outbound: worker.WorkflowOutboundInterceptor) -> None:
                super().init(Outbound(outbound))

            async def execute_workflow(self, input: worker.ExecuteWorkflowInput) -> Any:
                if len(input.args) != 1:
                    message = f"expected one JSON object as input, got {len(input.args)} values"
                    raise ApplicationError(message, type="BadInput", non_retryable=True)
                return await super().execute_workflow(input)

        self._inbound = Inbound

    def workflow_interceptor_class(
        self, input: worker.WorkflowInterceptorClassInput
    ) -> type[worker.WorkflowInboundInterceptor]:
        return self._inbound

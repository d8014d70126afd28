"""Prometheus metrics for every run and activity, and the object that log lines name."""

import asyncio
from typing import Any

from temporalio import activity, worker, workflow
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory, FailureError
from temporalio.runtime import PrometheusConfig, Runtime, TelemetryConfig

from wherry.contracts.base import StatusUpdate
from wherry.errors import Permanent
from wherry.runtime.process import logged_object
from wherry.settings import Settings

_RUN_SECONDS = "wherry_run_duration_seconds"
_DOWNTIME_SECONDS = "wherry_import_downtime_seconds"
_BUCKETS = (1, 5, 15, 60, 300, 900, 1800, 3600, 7200, 14400, 43200, 86400)


def runtime(settings: Settings) -> Runtime | None:
    if settings.metrics_port is None:
        return None
    metrics = PrometheusConfig(
        bind_address=f"{settings.bind}:{settings.metrics_port}",
        counters_total_suffix=True,
        unit_suffix=True,
        durations_as_seconds=True,
        histogram_bucket_overrides=dict.fromkeys((_RUN_SECONDS, _DOWNTIME_SECONDS), _BUCKETS),
    )
    try:
        return Runtime(telemetry=TelemetryConfig(metrics=metrics))
    except (ValueError, RuntimeError) as error:
        message = f"cannot serve metrics: {error}; set WHERRY_METRICS_PORT"
        raise Permanent("BadAddress", message) from None


class Telemetry(worker.Interceptor):
    def intercept_activity(
        self, next: worker.ActivityInboundInterceptor
    ) -> worker.ActivityInboundInterceptor:
        return _Activities(next)

    def workflow_interceptor_class(
        self, input: worker.WorkflowInterceptorClassInput
    ) -> type[worker.WorkflowInboundInterceptor]:
        return _Runs


class _Activities(worker.ActivityInboundInterceptor):
    async def execute_activity(self, input: worker.ExecuteActivityInput) -> Any:
        given = input.args[0]
        logged_object.set(str(given.owner or ""))
        meter = activity.metric_meter()
        try:
            result = await super().execute_activity(input)
        except ApplicationError as error:
            if error.category != ApplicationErrorCategory.BENIGN:
                failures = meter.create_counter("wherry_step_failures", "Failed attempts at steps")
                failures.add(1, {"reason": error.type or "Failed"})
            raise
        # A machine or a Vino can stall while its run goes on.
        if isinstance(given, StatusUpdate) and given.owner and given.state == "Stalled":
            stalls = meter.create_counter("wherry_stalls", "Reports that an object is stalled")
            stalls.add(1, {"kind": given.owner.kind, "reason": given.reason})
        return result


class _Runs(worker.WorkflowInboundInterceptor):
    async def execute_workflow(self, input: worker.ExecuteWorkflowInput) -> Any:
        try:
            result = await super().execute_workflow(input)
        except asyncio.CancelledError:
            # The SDK also cancels a run that it merely evicts from its cache.
            if workflow.cancellation_reason() is not None:
                _ended("Cancelled")
            raise
        except FailureError as error:
            _ended("Failed", getattr(error, "type", None))
            raise
        _ended(str(getattr(result, "outcome", "Completed")))
        if (downtime := getattr(result, "downtime_seconds", None)) is not None:
            about = "From the source's shutdown until the target is ready"
            workflow.metric_meter().create_histogram(_DOWNTIME_SECONDS, about).record(downtime)
        return result


def _ended(outcome: str, reason: object = None) -> None:
    """The workflow's meter is silent during a replay."""
    meter, labels = workflow.metric_meter(), {"outcome": outcome, "reason": str(reason or "")}
    meter.create_counter("wherry_runs", "Runs that have ended").add(1, labels)
    seconds = (workflow.now() - workflow.info().workflow_start_time).total_seconds()
    durations = meter.create_histogram_float(_RUN_SECONDS, "From a run's start to its end")
    durations.record(max(0, seconds), {"outcome": outcome})

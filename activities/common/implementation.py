"""Turns a function into a Temporal activity that heartbeats and follows wherry's retry rules."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Generic

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from activities.common.context import ActivityContext
from activities.common.environment import WorkerEnvironment
from wherry.contracts.base import ActivityDef, In, Out
from wherry.errors import Permanent, Transient, WherryError

log = logging.getLogger(__name__)

# However far apart they are, so few failures do not end an activity.
_FEWEST_FAILURES = 3


class RetryLater(Exception):
    """Ends an attempt that can only wait. Temporal holds the next one back, at no cost."""

    def __init__(self, what: str, seconds: float) -> None:
        super().__init__(f"waiting for {what}")
        self.delay = timedelta(seconds=seconds)


@dataclass(frozen=True)
class Implementation(Generic[In, Out]):
    definition: ActivityDef[In, Out]
    function: Callable[[ActivityContext, In], Awaitable[Out]]

    def bind(self, env: WorkerEnvironment) -> Callable[..., Any]:
        """The Temporal activity that runs this activity on one worker."""

        async def run(request: Any) -> Any:
            return await self._attempt(ActivityContext(env, request.owner), request)

        run.__annotations__["request"] = self.definition.input
        return activity.defn(name=self.definition.name)(run)

    async def _attempt(self, ctx: ActivityContext, request: In) -> Out:
        heartbeats = asyncio.create_task(ctx.keep_heartbeating())
        try:
            return await self.function(ctx, request)
        except asyncio.CancelledError:
            if was_asked_to_stop():
                raise
            raise ApplicationError("the worker is stopping", type="Interrupted") from None
        except RetryLater as pause:
            ctx.heartbeat(failing_since=None, failures=0)
            raise ApplicationError(
                str(pause),
                type="Waiting",
                next_retry_delay=pause.delay,
                category=ApplicationErrorCategory.BENIGN,
            ) from None
        except Exception as error:
            # From None: history would store the cause, which may quote a credential.
            raise await self._translated(ctx, error) from None
        finally:
            heartbeats.cancel()

    async def _translated(self, ctx: ActivityContext, error: Exception) -> ApplicationError:
        if not isinstance(error, WherryError):
            log.error("%s failed unexpectedly", self.definition.name, exc_info=error)
            name = type(error).__name__
            error = Transient(
                "InternalError", f"{name} in {self.definition.name}; see the worker's log"
            )
        now = datetime.now(UTC)
        since, failures = ctx.details.failing_since or now, ctx.details.failures + 1
        overdue = (now - since).total_seconds() > ctx.settings.retry_seconds
        exhausted = overdue and failures >= _FEWEST_FAILURES
        final = not self.definition.retry_forever and (isinstance(error, Permanent) or exhausted)
        if not final and not ctx.info.is_local:
            ctx.heartbeat(failing_since=since, failures=failures)
            await ctx.report_message(
                f"{error.message}; retrying", reason=error.reason, warning=True
            )
        return ApplicationError(
            error.message, *error.details, type=error.reason, non_retryable=final
        )


def implements(
    definition: ActivityDef[In, Out],
) -> Callable[[Callable[[ActivityContext, In], Awaitable[Out]]], Implementation[In, Out]]:
    return lambda function: Implementation(definition, function)


def was_asked_to_stop() -> bool:
    """Whether the workflow cancelled this activity, and not a timeout or the worker's shutdown."""
    details = activity.cancellation_details()
    return details is not None and details.cancel_requested

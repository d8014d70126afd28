"""Turns a function into a Temporal activity that heartbeats and follows wherry's retry rules."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Generic

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from activities.common.context import Attempt
from activities.common.environment import Env
from wherry.contracts.base import In, Out, Step
from wherry.errors import Permanent, Transient, WherryError

log = logging.getLogger(__name__)

# However far apart they are, so few failures do not end a step.
_FEWEST_FAILURES = 3


class ComeBack(Exception):
    """Ends an attempt that can only wait. Temporal keeps the step until the next, at no cost."""

    def __init__(self, what: str, seconds: float) -> None:
        super().__init__(f"waiting for {what}")
        self.delay = timedelta(seconds=seconds)


@dataclass(frozen=True)
class Implementation(Generic[In, Out]):
    step: Step[In, Out]
    function: Callable[[Attempt, In], Awaitable[Out]]

    def bind(self, env: Env) -> Callable[..., Any]:
        """The Temporal activity that runs this step on one worker."""

        async def run(given: Any) -> Any:
            return await self._attempt(Attempt(env, given.owner), given)

        run.__annotations__["given"] = self.step.input
        return activity.defn(name=self.step.name)(run)

    async def _attempt(self, at: Attempt, given: In) -> Out:
        beating = asyncio.create_task(at.keep_beating())
        try:
            return await self.function(at, given)
        except asyncio.CancelledError:
            if was_asked_to_stop():
                raise
            raise ApplicationError("the worker is stopping", type="Interrupted") from None
        except ComeBack as pause:
            at.beat(failing_since=None, failures=0)
            raise ApplicationError(
                str(pause),
                type="Waiting",
                next_retry_delay=pause.delay,
                category=ApplicationErrorCategory.BENIGN,
            ) from None
        except Exception as error:
            # From None: history would store the cause, which may quote a credential.
            raise await self._translated(at, error) from None
        finally:
            beating.cancel()

    async def _translated(self, at: Attempt, error: Exception) -> ApplicationError:
        if not isinstance(error, WherryError):
            log.error("%s failed unexpectedly", self.step.name, exc_info=error)
            name = type(error).__name__
            error = Transient("InternalError", f"{name} in {self.step.name}; see the worker's log")
        now = datetime.now(UTC)
        since, failures = at.heartbeat.failing_since or now, at.heartbeat.failures + 1
        overdue = (now - since).total_seconds() > at.settings.retry_seconds
        exhausted = overdue and failures >= _FEWEST_FAILURES
        final = not self.step.persistent and (isinstance(error, Permanent) or exhausted)
        if not final and not at.info.is_local:
            at.beat(failing_since=since, failures=failures)
            await at.say(f"{error.message}; retrying", reason=error.reason, warning=True)
        return ApplicationError(error.message, type=error.reason, non_retryable=final)


def implements(
    step: Step[In, Out],
) -> Callable[[Callable[[Attempt, In], Awaitable[Out]]], Implementation[In, Out]]:
    return lambda function: Implementation(step, function)


def was_asked_to_stop() -> bool:
    """Whether the workflow cancelled this step, as against a timeout or the worker's shutdown."""
    details = activity.cancellation_details()
    return details is not None and details.cancel_requested

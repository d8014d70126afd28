"""The skeleton of a workflow that is signalled on each change, and exits when all is in order."""

from collections.abc import Awaitable, Callable, Collection, Coroutine
from typing import Any, TypeVar

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from wherry.contracts.base import CHANGED_SIGNAL, Failure
from wherry.resources.objects import Object
from workflows.common.base import BaseWorkflow
from workflows.common.cancellation import wait_unless
from workflows.common.failures import failure_of

T = TypeVar("T")

_FIRST_PAUSE, _LONGEST_PAUSE = 5, 600


class ConvergingWorkflow(BaseWorkflow):
    """A workflow that is started by signal, and exits once its object is as specified."""

    def __init__(self) -> None:
        super().__init__()
        self._dirty = False

    @workflow.signal(name=CHANGED_SIGNAL, description="Look at the object again")
    def changed(self) -> None:
        self._dirty = True

    async def converge(self, request: object, once: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Run `once` until no signal came while it ran. Return its result at once: an `await`
        after this would lose a signal. `request` is the input to continue as new with."""
        while True:
            self._dirty = False
            try:
                result = await once()
                if not self._dirty:
                    return result
            except ApplicationError:
                if not self._dirty:
                    raise
            if workflow.info().is_continue_as_new_suggested():
                workflow.continue_as_new(request, memo=self.memo())

    async def keep_trying(
        self,
        attempt: Callable[[], Awaitable[None]],
        stall: Callable[[Failure], Awaitable[None]],
        *,
        final: Collection[str],
    ) -> None:
        """Report each failure and try again ever later, unless its reason is `final`."""
        pause = _FIRST_PAUSE
        while True:
            try:
                return await attempt()
            except ApplicationError as error:
                await stall(problem := failure_of(error))
                if problem.reason in final:
                    raise
            await workflow.sleep(pause, summary="Pause before trying again")
            pause = min(pause * 2, _LONGEST_PAUSE)
            if workflow.info().is_continue_as_new_suggested():
                return self.changed()

    def memo(self) -> Object | None:
        """What the next run must know, besides its input."""
        return None

    async def unless_changed(self, wait: Coroutine[Any, Any, T]) -> T | None:
        """Await something that is safe to abandon; None if a signal came first."""
        return await wait_unless(lambda: self._dirty, wait)

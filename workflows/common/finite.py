"""The skeleton of a workflow that does one thing, once: an import, a migration or an evacuation."""

import asyncio
from abc import ABC, abstractmethod
from typing import Generic, Protocol, TypeVar

from temporalio.exceptions import ApplicationError

from wherry.contracts.base import Owned
from wherry.resources.objects import FINALIZER
from workflows.common.base import BaseWorkflow
from workflows.common.cancellation import shield_deferring_cancel, shield_ignoring_cancel


class _EarlierRun(Protocol):
    @property
    def finished(self) -> bool: ...


Request = TypeVar("Request", bound=Owned)
Earlier = TypeVar("Earlier", bound=_EarlierRun)
Result = TypeVar("Result")


class FiniteWorkflow(BaseWorkflow, ABC, Generic[Request, Earlier, Result]):
    """Only `perform` can be interrupted by a cancel.

    The object keeps wherry's finalizer until `close`. If the run is terminated before that, the
    starter begins another, which `recover` brings up to date.
    """

    async def run_to_end(self, request: Request) -> Result:
        self.owner = request.owner
        earlier: Earlier | None = None

        async def begin() -> Earlier:
            nonlocal earlier
            earlier = await self.recover(request)
            if not earlier.finished and not await self.add_finalizer():
                raise asyncio.CancelledError  # The object is being deleted.
            return earlier

        try:
            result = await self.perform(request, await shield_deferring_cancel(begin()))
        except (ApplicationError, asyncio.CancelledError) as error:
            late_result = await shield_ignoring_cancel(self.give_up(error, earlier))
            await shield_ignoring_cancel(self.close())
            if late_result is None:
                raise
            return late_result
        await shield_ignoring_cancel(self.finish(result))
        await shield_ignoring_cancel(self.close())
        return result

    @abstractmethod
    async def recover(self, request: Request) -> Earlier:
        """Find out how far an earlier run for the same object got."""

    @abstractmethod
    async def perform(self, request: Request, earlier: Earlier) -> Result:
        """The runbook."""

    async def finish(self, result: Result) -> None:
        """Report the result of `perform`."""

    @abstractmethod
    async def give_up(self, error: BaseException, earlier: Earlier | None) -> Result | None:
        """Undo and report a failure or a cancel. Returns a result if it was too late for that."""

    async def add_finalizer(self) -> bool:
        return await self.change_finalizers(add=[FINALIZER])

    async def close(self) -> None:
        await self.change_finalizers(remove=[FINALIZER])

"""Small workflows that put the shared mechanisms in a corner."""

import asyncio

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from wherry.contracts.base import Owned, Step
from workflows.lifecycle import Converging
from workflows.steps import step, together

ACT = Step("Act", Owned, type(None))
UNDO = Step("Undo", Owned, type(None), persistent=True)


@workflow.defn
class Saga(Converging):
    @workflow.run
    async def run(self, given: Owned) -> None:
        try:
            self.undo.push(lambda: step(UNDO, given, "undo"))
            await together(step(ACT, given, name) for name in "ab")
            await step(ACT, given, "c")
        except (ApplicationError, asyncio.CancelledError):
            await self.undo.run()
            raise


@workflow.defn
class Converge(Converging):
    @workflow.run
    async def run(self, given: Owned) -> None:
        await self.converge(given, lambda: step(ACT, given, "act"))

"""Small workflows that put the shared mechanisms in a corner."""

import asyncio

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from wherry.contracts.base import Owned, Step
from wherry.resources.models import Spec
from workflows.common.activity import step
from workflows.common.cancellation import together
from workflows.common.converging import Converging

ACT = Step("Act", Owned, type(None))
UNDO = Step("Undo", Owned, type(None), persistent=True)


class Reading(Spec):
    value: int


READ = Step("Read", Owned, Reading)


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


@workflow.defn
class Reader:
    @workflow.run
    async def run(self, given: Owned) -> int:
        return (await step(READ, given, "read")).value


@workflow.defn(name="Reader")
class NewerReader:
    @workflow.run
    async def run(self, given: Owned) -> int:
        return (await step(Step(READ.name, Owned, dict), given, "read"))["yetToCome"]

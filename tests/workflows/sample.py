"""Small workflows that put the shared mechanisms in a corner."""

import asyncio

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from wherry.contracts.base import ActivityDef, Owned
from wherry.resources.models import Spec
from workflows.common.activity import run_activity
from workflows.common.cancellation import gather_or_cancel
from workflows.common.converging import ConvergingWorkflow

ACT = ActivityDef("Act", Owned, type(None))
UNDO = ActivityDef("Undo", Owned, type(None), retry_forever=True)


class Reading(Spec):
    value: int


READ = ActivityDef("Read", Owned, Reading)


@workflow.defn
class Saga(ConvergingWorkflow):
    @workflow.run
    async def run(self, given: Owned) -> None:
        try:
            self.undo.push(lambda: run_activity(UNDO, given, "undo"))
            await gather_or_cancel(run_activity(ACT, given, name) for name in "ab")
            await run_activity(ACT, given, "c")
        except (ApplicationError, asyncio.CancelledError):
            await self.undo.run()
            raise


@workflow.defn
class Converge(ConvergingWorkflow):
    @workflow.run
    async def run(self, given: Owned) -> None:
        await self.converge(given, lambda: run_activity(ACT, given, "act"))


@workflow.defn
class Reader:
    @workflow.run
    async def run(self, given: Owned) -> int:
        return (await run_activity(READ, given, "read")).value


@workflow.defn(name="Reader")
class NewerReader:
    @workflow.run
    async def run(self, given: Owned) -> int:
        return (await run_activity(ActivityDef(READ.name, Owned, dict), given, "read"))["yetToCome"]

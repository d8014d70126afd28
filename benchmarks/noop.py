"""The floor for a machine's workflow: as many steps, doing nothing, on the same Temporal."""

import asyncio
import time

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from wherry.contracts.base import Owned, Step
from workflows.steps import step


@activity.defn(name="Nothing")
async def nothing(_: Owned) -> None:
    """Costs only what Temporal does."""


@workflow.defn
class NoOp:
    @workflow.run
    async def run(self, quick: list[bool]) -> None:
        for is_quick in quick:
            await step(Step("Nothing", Owned, type(None), quick=is_quick), Owned(), "Nothing")


async def seconds_for(client: Client, count: int, quick: list[bool]) -> float:
    runner, queue = UnsandboxedWorkflowRunner(), f"noop-{count}"
    async with Worker(
        client, task_queue=queue, workflows=[NoOp], activities=[nothing], workflow_runner=runner
    ):
        started = time.perf_counter()
        await asyncio.gather(
            *(
                client.execute_workflow(NoOp.run, quick, id=f"{queue}-{n}", task_queue=queue)
                for n in range(count)
            )
        )
        return time.perf_counter() - started

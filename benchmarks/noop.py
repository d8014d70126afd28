"""The floor for a machine's workflow: as many steps, doing nothing, on the same Temporal."""

import asyncio
import time
import uuid

from temporalio import activity, workflow
from temporalio.client import Client, WorkflowHandle
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from starter.watcher.watcher import AT_ONCE
from wherry.contracts.base import ActivityDef, Owned
from wherry.settings import Settings
from worker.interceptor import ActivityTimeouts
from worker.main import CONCURRENT_WORKFLOW_TASKS
from workflows.common.activity import run_activity


@activity.defn(name="Nothing")
async def nothing(_: Owned) -> None:
    """Costs only what Temporal does."""


@workflow.defn
class NoOp:
    @workflow.run
    async def run(self, local_first: list[bool]) -> None:
        for is_quick in local_first:
            await run_activity(
                ActivityDef("Nothing", Owned, type(None), local_first=is_quick), Owned(), "Nothing"
            )


async def seconds_for(client: Client, count: int, local_first: list[bool]) -> float:
    """Paced as the product is: a thousand starts at once choke the server, and flatter wherry."""
    queue, turns = f"noop-{uuid.uuid4()}", asyncio.Semaphore(AT_ONCE)

    async def start(number: int) -> WorkflowHandle[NoOp, None]:
        async with turns:
            name = f"{queue}-{number}"
            return await client.start_workflow(NoOp.run, local_first, id=name, task_queue=queue)

    async with Worker(
        client,
        task_queue=queue,
        workflows=[NoOp],
        activities=[nothing],
        workflow_runner=UnsandboxedWorkflowRunner(),
        max_concurrent_workflow_tasks=CONCURRENT_WORKFLOW_TASKS,
        # Without a heartbeat timeout, a task that the server drops is never tried again.
        interceptors=[ActivityTimeouts(Settings())],
    ):
        started = time.perf_counter()
        for run in await asyncio.gather(*map(start, range(count))):
            await run.result()
        return time.perf_counter() - started

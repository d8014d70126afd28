"""Runs that can never go on, as after a restore of Temporal under running workers."""

import json

import pytest
from temporalio import workflow
from temporalio.common import TypedSearchAttributes
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from tests.support.waiting import soon
from wherry.contracts.imports import IMPORT_VM
from wherry.contracts.migrations import MIGRATE_VM

pytestmark = pytest.mark.slow


@workflow.defn(name=IMPORT_VM.name)
class Stranger:
    @workflow.run
    async def run(self, _: dict) -> None:
        while True:
            await workflow.sleep(5)


@workflow.defn(name=IMPORT_VM.name)
class Idler:
    @workflow.run
    async def run(self, _: dict) -> None:
        await workflow.wait_condition(lambda: False)


def worker_of(temporal, impostor):
    runner = UnsandboxedWorkflowRunner()
    return Worker(temporal, task_queue="wherry", workflows=[impostor], workflow_runner=runner)


@pytest.mark.parametrize("impostor", [Stranger, Idler])
async def test_a_damaged_run_is_replaced(site, temporal, runs, impostor):
    site.lab.process("worker").kill()
    one = site.start(site.vm())
    async with worker_of(temporal, impostor):
        await soon(lambda: runs.tasks(one.workflow_id))
    site.lab.start("worker")
    one.succeeds()
    assert "RunReplaced" in one.reasons()


@pytest.mark.long
@pytest.mark.parametrize("impostor", [Stranger, Idler])
async def test_a_damaged_run_of_a_finished_import_is_ended(site, temporal, runs, impostor):
    one = site.start(site.vm())
    result = one.succeeds()
    await soon(lambda: not runs.is_open(one.workflow_id))
    attributes = runs.describe(one.workflow_id).typed_search_attributes
    ours = [pair for pair in attributes if pair.key.name.startswith("Wherry")]
    site.lab.process("worker").kill()
    async with worker_of(temporal, impostor):
        await temporal.start_workflow(
            IMPORT_VM.name,
            await first_input(temporal, one.workflow_id),
            id=one.workflow_id,
            task_queue="wherry",
            search_attributes=TypedSearchAttributes(ours),
        )
        await soon(lambda: runs.tasks(one.workflow_id))
    site.lab.start("worker")
    await soon(lambda: runs.describe(one.workflow_id).status.name == "TERMINATED")
    assert one.succeeds() == result


async def first_input(temporal, workflow_id):
    history = await temporal.get_workflow_handle(workflow_id).fetch_history()
    return json.loads(
        history.events[0].workflow_execution_started_event_attributes.input.payloads[0].data
    )


@workflow.defn(name=MIGRATE_VM.name)
class StrangeMove(Stranger):
    @workflow.run
    async def run(self, request: dict) -> None:
        await super().run(request)


@pytest.mark.long
async def test_a_move_of_an_evacuation_that_cannot_be_replayed_is_replaced(pool, temporal, runs):
    request, move = pool.evacuate_and_hold_the_move("vm")
    pool.lab.process("worker").kill()
    async with worker_of(temporal, StrangeMove):
        runs.reset(move, min)
        await soon(lambda: runs.tasks(move))
    pool.lab.start("worker")
    pool.hold(None)
    request.ends("Succeeded")
    assert pool.has_moved("vm") and pool.guest("vm")["sends"] == 1

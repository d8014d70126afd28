"""What is written to Temporal, and what a worker does with a payload that it cannot read."""

import asyncio
import json

import pytest
from temporalio import activity
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from tests.workflows.sample import READ, NewerReader, Reader
from wherry.contracts.base import Owned
from wherry.contracts.imports import ImportRequest, ImportResult
from wherry.temporal.converter import DATA_CONVERTER


def written(value):
    (payload,) = DATA_CONVERTER.payload_converter.to_payloads([value])
    return json.loads(payload.data)


def test_an_input_holds_only_what_differs_from_the_defaults_and_a_result_holds_all():
    spec = {"sourceCluster": {"kind": "VmwareSource", "name": "a"}, "virtualMachineName": "b"}
    typed = spec | {"dryRun": False, "timeouts": {"bootSeconds": 900, "holdSeconds": 5}}
    assert written(ImportRequest(spec=typed)) == {"spec": spec | {"timeouts": {"holdSeconds": 5}}}
    assert written(ImportResult(outcome="Halted", namespace="a"))["warnings"] == []


@pytest.mark.slow
async def test_a_result_that_a_worker_cannot_read_is_left_for_a_newer_one(temporal, namespace):
    @activity.defn(name=READ.name)
    async def read(_: Owned) -> dict:
        return {"value": 1, "yetToCome": 2}

    def worker(flow):
        runner = UnsandboxedWorkflowRunner()
        return Worker(
            temporal,
            task_queue=namespace,
            workflows=[flow],
            activities=[read],
            workflow_runner=runner,
        )

    run = await temporal.start_workflow("Reader", Owned(), id=namespace, task_queue=namespace)
    async with worker(Reader), asyncio.timeout(120):
        ended = "workflow_execution_failed_event_attributes"
        async for event in run.fetch_history_events(wait_new_event=True):
            assert not event.HasField(ended)
            if event.HasField("workflow_task_failed_event_attributes"):
                break
    async with worker(NewerReader):
        assert await run.result() == 2

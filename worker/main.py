"""Assembles the worker process."""

import asyncio
import gc
import logging
from collections.abc import Sequence
from contextlib import AsyncExitStack
from datetime import timedelta
from typing import Any

from temporalio.runtime import Runtime
from temporalio.worker import Interceptor, UnsandboxedWorkflowRunner, Worker

import activities
import workflows
from activities.common.environment import WorkerEnvironment
from activities.common.implementation import Implementation
from wherry.imports.spool import Spool
from wherry.kube import client as kube_client
from wherry.kube.wakeups import Wakeups
from wherry.runtime.probes import serving_probes
from wherry.runtime.process import connect_with_retries
from wherry.settings import Settings
from wherry.temporal.start import register_search_attributes
from wherry.util.discovery import members
from worker import telemetry
from worker.disk_server import serving_disks
from worker.interceptor import ActivityTimeouts
from worker.sources_off import SourcesOff
from worker.sweeper import sweep_for_ever

log = logging.getLogger(__name__)

# Nearly all of them are waits, which cost a coroutine each.
_CONCURRENT_ACTIVITIES = 5000
# They share one processor and have ten seconds each. In a burst, more would all time out together.
CONCURRENT_WORKFLOW_TASKS = 12


def all_workflows() -> list[type]:
    return members(workflows, lambda value: hasattr(value, "__temporal_workflow_definition"))


def all_activities() -> list[Implementation[Any, Any]]:
    return members(activities, lambda value: isinstance(value, Implementation))


async def serve(settings: Settings, interceptors: Sequence[Interceptor] = ()) -> None:
    spool = Spool(settings.spool_dir, settings.spool_limit)
    async with AsyncExitStack() as stack:
        own_queue = f"{settings.task_queue}@{stack.enter_context(spool.owned())}"
        kube = await stack.enter_async_context(kube_client.connect())
        runtime = telemetry.runtime(settings) or Runtime.default()
        meter, client = runtime.metric_meter, await connect_with_retries(runtime)
        await register_search_attributes(client)
        disk_url = await stack.enter_async_context(serving_disks(spool, settings, meter))
        env = WorkerEnvironment(settings, kube, client, Wakeups(kube), spool, own_queue, disk_url)
        stack.push_async_callback(env.aclose)
        shared: dict[str, Any] = {
            "activities": [implementation.bind(env) for implementation in all_activities()],
            "interceptors": [ActivityTimeouts(settings), telemetry.Telemetry(), *interceptors],
            "max_concurrent_activities": _CONCURRENT_ACTIVITIES,
            # Also how late an activity may hear of a cancel.
            "max_heartbeat_throttle_interval": timedelta(seconds=settings.poll_seconds),
        }
        workers = (
            Worker(
                client,
                task_queue=settings.task_queue,
                workflows=all_workflows(),
                # The sandbox took a quarter of a busy worker's time. The replay tests run in it.
                workflow_runner=UnsandboxedWorkflowRunner(),
                max_concurrent_workflow_tasks=CONCURRENT_WORKFLOW_TASKS,
                # How long a run waits for a dead or busy worker before it is replayed elsewhere.
                sticky_queue_schedule_to_start_timeout=timedelta(
                    seconds=settings.heartbeat_seconds / 3
                ),
                **shared,
            ),
            Worker(client, task_queue=own_queue, **shared),
        )
        for worker in workers:
            await stack.enter_async_context(worker)
        await stack.enter_async_context(serving_probes(settings, kube, client))
        # Walking the loaded modules would stop the event loop for 0.1 s in each full collection.
        gc.freeze()
        log.info("worker ready on task queues %s and %s", settings.task_queue, own_queue)
        async with asyncio.TaskGroup() as group:
            group.create_task(sweep_for_ever(env, meter))
            group.create_task(SourcesOff(env, meter).watch_for_ever())

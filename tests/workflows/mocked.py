"""A real workflow on the real Temporal, with scripted answers in place of its activities."""

import asyncio
import secrets
from collections import defaultdict
from datetime import timedelta

from temporalio import activity
from temporalio.client import WorkflowFailureError
from temporalio.exceptions import ApplicationError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from wherry import contracts
from wherry.contracts.base import ActivityDef
from wherry.resources.kind import ObjectRef
from wherry.util.discovery import members
from worker.main import all_workflows

_PLUMBING = {"WriteStatus", "ChangeFinalizers"}


def owner(kind):
    return ObjectRef(
        api_version=kind.api_version, kind=kind.kind, namespace="default", name="it", uid="uid"
    )


def fails(reason):
    return ApplicationError(f"scripted {reason}", type=reason, non_retryable=True)


class Cancel:
    """An answer: the run is cancelled while this activity runs, which then returns `result`."""

    def __init__(self, result=None):
        self.result = result


class Hang:
    """An answer: the activity waits until it is cancelled."""


class Mocked:
    """`answers` has, by activity name, a result or an error, or a tuple of them in turn.

    The last of a tuple is repeated. An activity that is not named returns None.
    """

    def __init__(self, temporal, answers):
        self._temporal = temporal
        self._queue = f"mocked-{secrets.token_hex(4)}"
        self._answers = {"ChangeFinalizers": True} | answers
        self.inputs = defaultdict(list)
        self.calls = []
        """The activities in order, without those that write status and finalizers."""

    @property
    def last_status(self):
        return self.inputs["WriteStatus"][-1]

    def after(self, name):
        """What was called after the last call of `name`."""
        return self.calls[len(self.calls) - self.calls[::-1].index(name) :]

    async def run(self, definition, request):
        """Returns the run's result, or the error that it has ended with."""
        declared = members(contracts, lambda value: isinstance(value, ActivityDef))
        async with Worker(
            self._temporal,
            task_queue=self._queue,
            workflows=all_workflows(),
            activities=[self._activity(one) for one in declared],
            workflow_runner=UnsandboxedWorkflowRunner(),
            default_heartbeat_throttle_interval=timedelta(seconds=0.05),
        ):
            try:
                return await self._temporal.execute_workflow(
                    definition.name,
                    request,
                    id=self._queue,
                    task_queue=self._queue,
                    result_type=definition.result,
                    execution_timeout=timedelta(seconds=30),
                )
            except WorkflowFailureError as failure:
                return failure.cause

    def _activity(self, definition):
        name = definition.name

        async def answer(request):
            self.inputs[name].append(request)
            self.calls += [] if name in _PLUMBING else [name]
            scripted = self._answers.get(name)
            if isinstance(scripted, tuple):
                scripted = scripted[min(len(self.inputs[name]), len(scripted)) - 1]
            if isinstance(scripted, Cancel):
                await asyncio.shield(self._temporal.get_workflow_handle(self._queue).cancel())
                scripted = scripted.result
            while isinstance(scripted, Hang):
                activity.heartbeat()
                await asyncio.sleep(0.05)
            if isinstance(scripted, Exception):
                raise scripted
            # ReserveSpool names the task queue of the worker that has the spool.
            return self._queue if name == "ReserveSpool" else scripted

        answer.__annotations__["request"] = definition.input
        return activity.defn(name=name)(answer)

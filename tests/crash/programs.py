"""What a program does to run a workflow that has no custom resource, on a Temporal that may die."""

import asyncio
from contextlib import suppress

from temporalio.client import WorkflowFailureError
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import CancelledError, TerminatedError, WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from tests.support import waiting
from tests.support.runs import connect
from tests.support.waiting import eventually


def with_temporal(lab, action):
    """Repeats `action(client)` until Temporal answers."""

    async def act():
        async with asyncio.timeout(waiting.PATIENCE):
            return [await action(await connect(lab))]

    def attempt():
        try:
            return asyncio.run(act())
        except (RPCError, RuntimeError) as error:
            raise AssertionError(f"Temporal does not answer: {error}") from error

    return eventually(attempt)[0]


def terminate(lab, workflow_id):
    async def act(client):
        try:
            await client.get_workflow_handle(workflow_id).terminate()
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise

    with_temporal(lab, act)


class Run:
    def __init__(self, stage, flow, given, nth=1):
        self.lab, self.id = stage.lab, f"{flow.name}/{stage.tag}/{nth}"

        async def start(client):
            with suppress(WorkflowAlreadyStartedError):
                await client.start_workflow(
                    flow.name,
                    given,
                    id=self.id,
                    task_queue="wherry",
                    id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                )

        with_temporal(self.lab, start)

    def is_over(self):
        described = with_temporal(self.lab, lambda c: c.get_workflow_handle(self.id).describe())
        return described.close_time is not None

    def ending(self):
        """The result, or the cause of the failure."""
        try:
            return with_temporal(self.lab, lambda c: c.get_workflow_handle(self.id).result())
        except WorkflowFailureError as error:
            return error.cause


def see_through(stage, flow, given, *, despite_cancel=False):
    """Starts it again after a terminate, as a program would. Returns how the last run ended."""
    for nth in range(1, 20):
        ending = Run(stage, flow, given, nth).ending()
        if isinstance(ending, CancelledError):
            assert stage.may_be_cancelled
            if not despite_cancel:
                return ending
        elif not isinstance(ending, TerminatedError):
            return ending
    raise AssertionError(f"{flow.name} never ran to its end")

"""Cancellation, undo, waits and error translation, through the real Temporal."""

import asyncio
from contextlib import asynccontextmanager, suppress
from datetime import timedelta

import pytest
from temporalio import activity
from temporalio.client import WorkflowFailureError
from temporalio.exceptions import CancelledError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from activities.common.context import heartbeat_pause
from activities.common.environment import WorkerEnvironment
from activities.common.implementation import implements
from tests.workflows.sample import ACT, UNDO, Converge, Saga
from wherry.contracts.base import Owned
from wherry.errors import Permanent, Transient
from wherry.kube.wakeups import Wakeups
from wherry.settings import Settings
from wherry.util.waiting import Waiting
from worker.interceptor import ActivityTimeouts


@pytest.fixture
def play(temporal, kube, namespace):
    async def nothing(*_):
        return None

    @asynccontextmanager
    async def run(workflow, act, undo=nothing, args=None, **settings):
        env = WorkerEnvironment(
            Settings(poll_seconds=0.05, **settings), kube, temporal, Wakeups(kube), None, "", ""
        )
        async with Worker(
            temporal,
            task_queue=namespace,
            workflows=[workflow],
            activities=[implements(ACT)(act).bind(env), implements(UNDO)(undo).bind(env)],
            interceptors=[ActivityTimeouts(env.settings)],
            workflow_runner=UnsandboxedWorkflowRunner(),
            max_heartbeat_throttle_interval=timedelta(seconds=0.1),
        ):
            given = [Owned()] if args is None else args
            yield await temporal.start_workflow(
                workflow.__name__, args=given, id=namespace, task_queue=namespace
            )

    return run


async def failure_of(run):
    with pytest.raises(WorkflowFailureError) as failure:
        await run.result()
    return failure.value.cause


async def test_undo_follows_the_work_even_when_a_step_swallows_the_cancel(play):
    log, started = [], asyncio.Semaphore(0)

    async def act(*_):
        started.release()
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        log.append("stopped")

    async def undo(*_):
        await run.cancel()
        log.append("undone")

    async with play(Saga, act, undo) as run:
        await started.acquire()
        await started.acquire()
        await run.cancel()
        assert isinstance(await failure_of(run), CancelledError)
    assert log == ["stopped", "stopped", "undone"]


async def test_a_failure_stops_its_siblings_and_undo_is_retried_whatever_the_error(play):
    log, both = [], asyncio.Barrier(2)

    async def act(*_):
        if await both.wait():
            raise Permanent("Broken", "it broke")
        try:
            await asyncio.Event().wait()
        finally:
            log.append("stopped")

    async def undo(ctx, _):
        log.append("undo")
        if ctx.info.attempt == 1:
            raise Permanent("Refused", "not now")

    async with play(Saga, act, undo) as run:
        cause = await failure_of(run)
    assert (cause.type, cause.message) == ("Broken", "it broke")
    assert log == ["stopped", "undo", "undo"]


async def test_a_transient_error_becomes_final_when_it_lasts(play):
    async def act(ctx, _):
        raise Transient("Down", f"attempt {ctx.info.attempt}")

    async with play(Converge, act, retry_seconds=0.5) as run:
        cause = await failure_of(run)
    assert (cause.type, cause.message) == ("Down", "attempt 3")


async def test_an_unexpected_error_keeps_its_text_out_of_history(play):
    async def act(*_):
        raise ValueError("hunter2")

    async with play(Converge, act, retry_seconds=0.5) as run:
        assert (await failure_of(run)).type == "InternalError"
        assert "hunter2" not in str((await run.fetch_history()).events)


async def test_a_wait_that_runs_out_says_what_it_waited_for(play):
    async def never():
        return Waiting("the tide")

    async with play(Converge, lambda ctx, _: ctx.wait_until(never, seconds=1)) as run:
        assert (await failure_of(run)).message == "gave up after 1 s of waiting for the tide"


async def test_a_signal_during_the_last_step_is_not_lost(play, temporal, namespace):
    passes = []

    async def act(*_):
        passes.append(1)
        if len(passes) < 3:
            await temporal.get_workflow_handle(namespace).signal("changed")

    async with play(Converge, act) as run:
        await run.result()
    assert len(passes) == 3


@pytest.mark.parametrize("args", [[{"owner": {"name": "hunter2"}}], []])
async def test_bad_input_fails_the_run_at_once(play, args):
    async with play(Converge, None, args=args) as run:
        cause = await failure_of(run)
    assert cause.type == "BadInput"
    assert "hunter2" not in cause.message


@pytest.mark.parametrize("advances", [False, True])
async def test_only_getting_further_ends_a_streak_of_failures(play, advances):
    async def act(ctx, _):
        if ctx.info.attempt > 3:
            return
        # Longer than the whole budget for retries, as a lease that never gets ready.
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.Event().wait(), 0.3)
        ctx.note_progress(ctx.info.attempt if advances else 1)
        raise Transient("Stuck", "no lease")

    async with play(Converge, act, retry_seconds=0.1) as run:
        if advances:
            assert await run.result() is None
        else:
            assert (await failure_of(run)).type == "Stuck"


async def test_a_step_with_no_news_sends_fewer_heartbeats_than_it_looks(play, monkeypatch):
    sent, looks = [], iter(range(20))
    monkeypatch.setattr(activity, "heartbeat", sent.append)

    async def act(ctx, _):
        async def check():
            return Waiting("it") if next(looks, None) is not None else None

        await ctx.wait_until(check, seconds=None, quiet=True)

    async with play(Converge, act) as run:
        await run.result()
    assert 0 < len(sent) < 10


def test_a_thousand_long_waits_take_under_a_tenth_of_temporal_clouds_500_actions_a_second():
    settings = Settings()
    assert 1000 / heartbeat_pause(settings, 60) < 50
    assert heartbeat_pause(settings, 86400) < settings.heartbeat_seconds * 0.8
    assert heartbeat_pause(settings, 0) == settings.poll_seconds

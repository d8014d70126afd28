"""Awaiting things so that a cancel is neither early nor lost.

A cancel is raised as CancelledError, and only after the work has stopped, so no undo can overtake
the work that it undoes. Only `shield_ignoring_cancel` drops a cancel.
"""

import asyncio
from collections.abc import Callable, Coroutine, Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any, TypeVar

from temporalio import workflow

T = TypeVar("T")


async def shield_deferring_cancel(work: Coroutine[Any, Any, T]) -> T:
    """Finish `work`; a cancel that came meanwhile is raised afterwards."""
    return await wait_for_task(asyncio.create_task(work), interrupt=False)


async def shield_ignoring_cancel(work: Coroutine[Any, Any, T]) -> T:
    """Finish `work` and ignore any cancel: for rollbacks, and past the point of no return."""
    task = asyncio.create_task(work)
    await _wait_despite_cancel([task])
    return task.result()


async def gather_or_cancel(work: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Run all at once. The first failure stops the rest, and is raised when they have stopped."""
    tasks = [asyncio.create_task(item) for item in work]

    def failed() -> list[asyncio.Task[T]]:
        return [task for task in tasks if task.done() and (task.cancelled() or task.exception())]

    try:
        await workflow.wait_condition(lambda: all(t.done() for t in tasks) or bool(failed()))
        first = failed()[:1]
    finally:
        cancelled = await cancel_and_wait(tasks)
    if cancelled:
        raise asyncio.CancelledError
    return [task.result() for task in first or tasks]


async def wait_unless(happened: Callable[[], bool], wait: Coroutine[Any, Any, T]) -> T | None:
    """Await something that is safe to abandon; None if the other thing happened first."""
    task = asyncio.create_task(wait)
    try:
        await workflow.wait_condition(lambda: task.done() or happened())
        finished = task.done()
    finally:
        cancelled = await cancel_and_wait([task])
    if cancelled:
        raise asyncio.CancelledError
    return task.result() if finished else None


async def wait_until_deadline(deadline: datetime, task: asyncio.Task[T]) -> bool:
    """Whether `task` ended in time. If not, it has been cancelled and has stopped."""
    try:
        with suppress(asyncio.TimeoutError):
            left = max(deadline - workflow.now(), timedelta(milliseconds=1))
            await workflow.wait_condition(task.done, timeout=left, timeout_summary="Deadline")
        finished = task.done()
    finally:
        cancelled = await cancel_and_wait([task])
    if cancelled:
        raise asyncio.CancelledError
    return finished


async def cancel_and_wait(tasks: list[asyncio.Task[T]]) -> bool:
    """Cancel the tasks and wait until they have ended. Returns whether a cancel came meanwhile."""
    for task in tasks:
        task.cancel()
    return await _wait_despite_cancel(tasks)


async def wait_for_task(task: asyncio.Task[T], *, interrupt: bool) -> T:
    try:
        await workflow.wait_condition(task.done)
    except asyncio.CancelledError:
        await (cancel_and_wait if interrupt else _wait_despite_cancel)([task])
        raise
    return task.result()


async def _wait_despite_cancel(tasks: list[asyncio.Task[T]]) -> bool:
    cancelled = False
    while not all(task.done() for task in tasks):
        try:
            await workflow.wait_condition(lambda: all(task.done() for task in tasks))
        except asyncio.CancelledError:
            cancelled = True
    for task in tasks:
        if not task.cancelled():
            task.exception()  # Or asyncio logs it as never retrieved.
    return cancelled

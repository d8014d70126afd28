"""Awaiting blocking SDKs and other calls without leaving them running behind a cancel."""

import asyncio
import contextvars
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import Any, TypeVar

T = TypeVar("T")

# An export holds a thread for hours; asyncio's own pool would run out after six.
_POOL = ThreadPoolExecutor(max_workers=512, thread_name_prefix="blocking")


async def in_thread(call: Callable[[], T], interrupt: Callable[[], object] | None = None) -> T:
    """Run `call` in a thread. A cancel calls `interrupt`, and waits for the thread to end."""
    future = asyncio.get_running_loop().run_in_executor(_POOL, contextvars.copy_context().run, call)
    return await await_despite_cancel(future, interrupt)


async def await_despite_cancel(
    future: asyncio.Future[T], interrupt: Callable[[], object] | None = None
) -> T:
    """Raise a cancel only once `future` is done, or an undo could overtake what it undoes."""
    try:
        await asyncio.wait([future])
    except asyncio.CancelledError:
        if interrupt:
            interrupt()
        while not future.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([future])
        future.exception()
        raise
    return future.result()


@asynccontextmanager
async def on_own_loop(context: AbstractAsyncContextManager[T]) -> AsyncIterator[T]:
    """Enter and leave `context` on another thread's event loop, which nothing here can stall."""
    entered: Future[T] = Future()
    over: Future[None] = Future()

    async def stay() -> None:
        async with context as value:
            entered.set_result(value)
            await asyncio.wrap_future(over)

    running = asyncio.get_running_loop().run_in_executor(_POOL, lambda: asyncio.run(stay()))
    try:
        either: list[asyncio.Future[Any]] = [running, asyncio.wrap_future(entered)]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not entered.done():
            running.result()
        yield entered.result()
    finally:
        over.set_result(None)
        await await_despite_cancel(running)

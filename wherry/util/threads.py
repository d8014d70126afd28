"""Awaiting blocking SDKs and other calls without leaving them running behind a cancel."""

import asyncio
import contextvars
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from wherry.errors import Transient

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


class LoopCaller:
    """Lets other threads call coroutine functions, as the task that made it."""

    def __init__(self) -> None:
        self._loop, self._context = asyncio.get_running_loop(), contextvars.copy_context()
        self._calls: set[Future[Any]] = set()
        self._closed = False

    def __call__(self, function: Callable[..., Coroutine[Any, Any, T]], *args: object) -> T:
        if self._closed:
            raise _interrupted()
        start = partial(asyncio.run_coroutine_threadsafe, function(*args), self._loop)
        self._calls.add(call := self._context.copy().run(start))
        try:
            if self._closed:
                call.cancel()
            return call.result()
        except CancelledError:
            raise _interrupted() from None
        finally:
            self._calls.discard(call)

    def close(self) -> None:
        """Cancel the calls that are under way, and refuse more."""
        self._closed = True
        for call in self._calls.copy():
            call.cancel()


def _interrupted() -> Transient:
    return Transient("Interrupted", "the work was stopped")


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

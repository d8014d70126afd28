"""Awaiting blocking SDKs and other calls without leaving them running behind a cancel."""

import asyncio
import contextvars
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")

# An export holds a thread for hours; asyncio's own pool would run out after six.
_POOL = ThreadPoolExecutor(max_workers=512, thread_name_prefix="blocking")


async def in_thread(call: Callable[[], T], interrupt: Callable[[], object] | None = None) -> T:
    """Run `call` in a thread. A cancel calls `interrupt`, and waits for the thread to end."""
    future = asyncio.get_running_loop().run_in_executor(_POOL, contextvars.copy_context().run, call)
    return await outlast(future, interrupt)


async def outlast(future: asyncio.Future[T], interrupt: Callable[[], object] | None = None) -> T:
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

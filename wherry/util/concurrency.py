"""Doing the same thing to many items, a few at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

T = TypeVar("T")


async def for_each(
    items: Iterable[T], act: Callable[[T], Awaitable[object]], *, at_once: int = 8
) -> None:
    """One item's failure does not stop the others. The first is raised at the end."""
    turns = asyncio.Semaphore(at_once)

    async def in_turn(item: T) -> None:
        async with turns:
            await act(item)

    for outcome in await asyncio.gather(*map(in_turn, items), return_exceptions=True):
        if outcome is not None:
            raise outcome

"""Sharing one answer among the activities that ask for it at about the same time."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable
from typing import Any, Protocol, TypeVar

T = TypeVar("T")


class AnswerCache:
    def __init__(self) -> None:
        self._answers: dict[Hashable, tuple[float, Any]] = {}
        self._locks: defaultdict[Hashable, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def get(self, key: Hashable, seconds: float, ask: Callable[[], Awaitable[T]]) -> T:
        """An answer that is at most `seconds` old. Failures are not remembered."""
        async with self._locks[key]:
            if key not in self._answers or time.monotonic() - self._answers[key][0] > seconds:
                fresh = await ask()
                self._answers[key] = time.monotonic(), fresh
            answer: T = self._answers[key][1]
            return answer

    def forget(self, key: Hashable) -> None:
        self._answers.pop(key, None)


class Shared(Protocol):
    def __call__(self, factory: Callable[[], T]) -> T: ...

"""The one way to wait: look, and if the answer is `Waiting`, pause and look again."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from wherry.errors import Permanent

T = TypeVar("T")


@dataclass(frozen=True)
class Waiting:
    """A check's answer while it is not satisfied."""

    what: str
    """Completes the sentence "waiting for ..."."""


class WaitTimedOut(Permanent):
    def __init__(self, what: str, seconds: float) -> None:
        super().__init__("TimedOut", f"gave up after {seconds:.0f} s of waiting for {what}")
        self.what = what


class Pause(Protocol):
    """`Wait.pause`, for code that has its own loop and knows nothing of the deadline."""

    def __call__(self, what: str, *, no_timeout: bool = False) -> Awaitable[None]: ...


@dataclass(kw_only=True)
class Wait:
    interval: float
    """The longest pause between two looks, in seconds."""
    first_interval: float | None = None
    """If given, pauses begin this short and grow by `backoff`, anew for each thing awaited."""
    backoff: float = 1.5
    timeout: float | None = None
    elapsed: Callable[[], float] | None = None
    """The time that counts towards `timeout`. By default, each thing awaited has its own clock."""
    woken: asyncio.Event = field(default_factory=asyncio.Event)
    """Ends a pause early."""
    report: Callable[[str, float], Awaitable[None]] | None = None
    """Called before each pause, with what is awaited and for how long it has been."""
    _began: dict[str, float] = field(default_factory=dict, init=False)

    async def until(self, check: Callable[[], Awaitable[T | Waiting]]) -> T:
        while isinstance(result := await check(), Waiting):
            await self.pause(result.what)
        return result

    def until_blocking(
        self, check: Callable[[], T | Waiting], sleep: Callable[[float], object] = time.sleep
    ) -> T:
        """For a vendor's SDK, in a thread."""
        while isinstance(result := check(), Waiting):
            sleep(self._next_pause(result.what, self.timeout))
        return result

    async def pause(self, what: str, *, no_timeout: bool = False) -> None:
        seconds = self._next_pause(what, None if no_timeout else self.timeout)
        if self.report:
            await self.report(what, self._waited_for(what))
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.woken.wait()
        self.woken.clear()

    def _waited_for(self, what: str) -> float:
        now = time.monotonic()
        return now - self._began.setdefault(what, now)

    def _next_pause(self, what: str, timeout: float | None) -> float:
        waited, seconds = self._waited_for(what), self.interval
        if self.first_interval is not None:
            seconds = min(seconds, self.first_interval + waited * (self.backoff - 1))
        if timeout is None:
            return seconds
        if (left := timeout - (self.elapsed() if self.elapsed else waited)) <= 0:
            raise WaitTimedOut(what, timeout)
        return min(seconds, left)

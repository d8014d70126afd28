"""The exports that are under way on this worker."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from temporalio import activity

from activities.common.context import ActivityContext
from activities.common.implementation import was_asked_to_stop

Progress = TypeVar("Progress")
Result = TypeVar("Result")


@dataclass
class _Running:
    progress: Any
    task: asyncio.Task[Any]
    followers: int = 0


class RunningExports:
    """The copies under way on this worker, each known by a path in the spool.

    A copy outlives the attempt that began it. When Temporal restarts or a heartbeat is late, the
    next attempt joins the copy instead of racing it or throwing hours of it away.
    """

    def __init__(self) -> None:
        self._running: dict[Path, _Running] = {}

    async def follow(
        self,
        ctx: ActivityContext,
        path: Path,
        progress: Progress,
        copy: Callable[[], Coroutine[Any, Any, Result]],
        show: Callable[[Progress], Awaitable[None]],
    ) -> Result:
        """Begin `copy` unless one is under way. `show` gets the `progress` of whichever runs."""
        if path not in self._running:
            task = asyncio.create_task(copy())
            task.add_done_callback(lambda _: self._running.pop(path))
            self._running[path] = _Running(progress, task)
        running = self._running[path]
        running.followers += 1
        try:
            while not (await asyncio.wait([running.task], timeout=ctx.settings.poll_seconds))[0]:
                await show(running.progress)
            result: Result = running.task.result()
            return result
        except asyncio.CancelledError:
            if was_asked_to_stop() or activity.is_worker_shutdown():
                await self.stop(path)
            raise
        finally:
            running.followers -= 1
            if not running.task.done():
                asyncio.get_running_loop().call_later(
                    ctx.settings.worker_lost_seconds,
                    lambda: running.followers or running.task.cancel(),
                )

    async def stop(self, below: Path) -> None:
        tasks = [
            running.task for path, running in self._running.items() if path.is_relative_to(below)
        ]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

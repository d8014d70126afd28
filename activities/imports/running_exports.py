"""The exports that are under way on this worker."""

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wherry.disks.writer import DiskWriter
from wherry.imports.spool import CompletedCopy, SpooledDisk


@dataclass
class RunningExport:
    writer: DiskWriter
    task: asyncio.Task[CompletedCopy]
    followers: int = 0


class RunningExports:
    """The copies under way on this worker.

    A copy outlives the attempt that began it. When Temporal restarts or a heartbeat is late, the
    next attempt joins the copy instead of racing it or throwing hours of it away.
    """

    def __init__(self) -> None:
        self._running: dict[Path, RunningExport] = {}

    def join(
        self, slot: SpooledDisk, copy: Callable[[DiskWriter], Coroutine[Any, Any, CompletedCopy]]
    ) -> RunningExport:
        if slot.directory not in self._running:
            writer = DiskWriter(slot.directory)
            task = asyncio.create_task(copy(writer))
            task.add_done_callback(lambda _: self._running.pop(slot.directory))
            self._running[slot.directory] = RunningExport(writer, task)
        running = self._running[slot.directory]
        running.followers += 1
        return running

    def leave(self, running: RunningExport, patience: float) -> None:
        running.followers -= 1
        if not running.task.done():
            asyncio.get_running_loop().call_later(
                patience, lambda: running.followers or running.task.cancel()
            )

    async def stop(self, below: Path) -> None:
        tasks = [
            running.task for path, running in self._running.items() if path.is_relative_to(below)
        ]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

"""The compensations of a run that fails."""

from collections.abc import Awaitable, Callable

from workflows.common.cancellation import shield_ignoring_cancel


class Undo:
    """Register an undo before its activity: one that failed may still have had its effect."""

    def __init__(self) -> None:
        self._actions: list[Callable[[], Awaitable[object]]] = []

    def push(self, action: Callable[[], Awaitable[object]]) -> None:
        self._actions.append(action)

    async def run(self) -> None:
        """Last first, each finished before the next, whatever cancels arrive."""
        await shield_ignoring_cancel(self._run())

    async def _run(self) -> None:
        while self._actions:
            await self._actions.pop()()

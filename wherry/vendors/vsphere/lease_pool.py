"""How the exports of one VM's disks share its leases. All of them run on one worker.

Nobody has confirmed how many leases vSphere grants on one VM at once. So each export asks, and one
that is refused while another has a lease waits for its turn.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

_BY_VM: WeakValueDictionary[str, "LeasePool"] = WeakValueDictionary()


class LeasePool:
    def __init__(self, limit: int) -> None:
        self._limit, self._taken = limit, 0
        self._freed = asyncio.Condition()
        self._last_lease_ended = time.monotonic()
        self.cookies: set[str] = set()
        """Of the logins that exports here are using. Any other on record is a dead worker's."""
        self.noting = asyncio.Lock()
        self.cross_checking = asyncio.Lock()

    @classmethod
    def of(cls, vm: str, limit: int) -> "LeasePool":
        """Lives for as long as any export of this VM holds it."""
        return _BY_VM.setdefault(vm, cls(limit))

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        async with self._freed:
            await self._freed.wait_for(lambda: self._taken < self._limit)
            self._taken += 1
        try:
            yield
        finally:
            self._taken -= 1
            async with self._freed:
                self._freed.notify_all()

    def lease_ended(self) -> None:
        self._last_lease_ended = time.monotonic()

    def explains_refusal(self, grace: float) -> bool:
        """Whether a lease of ours may be the cause. vSphere may need `grace` seconds to let go of
        one. Call it during the turn; from then on, no more are asked for than were granted."""
        if self._taken > 1:
            self._limit = self._taken - 1
            return True
        return time.monotonic() - self._last_lease_ended < grace

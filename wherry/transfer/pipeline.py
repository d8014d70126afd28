"""Requests to a transfer pod that overlap: while the pod flushes one, the next is on the wire."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from wherry.util.units import MIB

BATCH = 2 * MIB
"""The data of one request."""
_REQUESTS_AT_ONCE = 3


class Pipeline:
    """For one thread at a time."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(_REQUESTS_AT_ONCE, "volume")
        self._under_way: deque[Future[None]] = deque()

    def submit(self, request: Callable[[], None]) -> None:
        self._under_way.append(self._pool.submit(request))
        self._wait(leaving=_REQUESTS_AT_ONCE)

    def drain(self) -> None:
        self._wait(leaving=0)

    def close(self) -> None:
        """Waits for the requests, but does not raise their failures."""
        self._pool.shutdown()

    def _wait(self, *, leaving: int) -> None:
        while len(self._under_way) > leaving:
            # A failure stays at the head, so that each later call raises it too.
            self._under_way[0].result()
            self._under_way.popleft()

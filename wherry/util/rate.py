"""A limit on bytes a second, which threads share."""

import threading
import time

# So much of a lull may be made up for afterwards.
_BURST_SECONDS = 0.25


class RateLimit:
    def __init__(self, rate: float | None = None) -> None:
        self.rate = rate
        """None for no limit. It may be changed at any time."""
        self._lock = threading.Lock()
        self._paid_until = time.monotonic()

    def portion(self, size: int) -> int:
        """How much of this to read at once, so that no pause is long enough to look like a hang."""
        return min(size, max(1, int(rate * _BURST_SECONDS))) if (rate := self.rate) else size

    def spend(self, size: int) -> float:
        """Returns the seconds for which to pause."""
        if not (rate := self.rate):
            return 0
        with self._lock:
            now = time.monotonic()
            self._paid_until = max(self._paid_until, now - _BURST_SECONDS) + size / rate
            return max(0, self._paid_until - now)

"""Keeps an attempt that has been replaced from changing a volume."""

import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from wherry.errors import Transient
from wherry.transfer.protocol import FENCED, RESTARTED


class Fence:
    def __init__(self) -> None:
        self.boot = secrets.token_hex(16)
        """A restart forgets the attempt's number, so it must void every attempt."""
        self._attempt = 0
        self._under_way = 0
        self._changed = threading.Condition()

    def begin(self, attempt: int) -> None:
        """Refuse all lower numbers from now on, and return once their requests have ended."""
        with self._changed:
            if attempt <= self._attempt:
                raise self._fenced(attempt)
            self._attempt = attempt
            self._changed.wait_for(lambda: not self._under_way)

    @contextmanager
    def admitted(self, boot: str, attempt: int) -> Iterator[None]:
        with self._changed:
            if boot != self.boot:
                raise Transient(RESTARTED, "the transfer pod has restarted")
            if attempt != self._attempt:
                raise self._fenced(attempt)
            self._under_way += 1
        try:
            yield
        finally:
            with self._changed:
                self._under_way -= 1
                self._changed.notify_all()

    def _fenced(self, attempt: int) -> Transient:
        return Transient(FENCED, f"attempt {self._attempt} has taken over from attempt {attempt}")

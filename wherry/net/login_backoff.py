"""Not trying a refused password again at once: a few bad logins lock an account."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from wherry.errors import Transient, WherryError

LOGIN_FAILED = "LoginFailed"


class LoginBackoff:
    """For one set of credentials. New ones get a new back-off, and so are tried at once."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._refusal, self._refused_until = "", 0.0

    def check(self) -> None:
        """Raises the last refusal while it is recent."""
        if time.monotonic() < self._refused_until:
            raise Transient(LOGIN_FAILED, self._refusal)

    def note(self, error: WherryError) -> None:
        if error.reason == LOGIN_FAILED:
            self._refusal, self._refused_until = error.message, time.monotonic() + self._seconds

    @contextmanager
    def attempt(self) -> Iterator[None]:
        self.check()
        try:
            yield
        except WherryError as error:
            self.note(error)
            raise

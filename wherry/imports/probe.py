"""Trying one source again and again, without locking its account."""

import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from wherry.errors import WherryError
from wherry.imports.source import Inventory, SourceContext
from wherry.net.login_backoff import LoginBackoff

# Directory services lock an account after a few bad logins, so wait for a new password.
_REFUSED_LOGIN_SECONDS = 600


class Prober:
    def __init__(
        self,
        open_source: Callable[[SourceContext], AbstractAsyncContextManager[Inventory]],
        first_pause: float,
        longest_pause: float,
    ) -> None:
        self._open_source, self._pause, self._longest = open_source, first_pause, longest_pause
        self._tried: SourceContext | None = None
        self._backoff = LoginBackoff(_REFUSED_LOGIN_SECONDS)
        self._problem: WherryError | None = None
        self._due = 0.0

    async def problem_with(self, context: SourceContext) -> WherryError | None:
        """A recent failure stands until the source's spec or its credentials change."""
        if context != self._tried:
            self._tried, self._backoff = context, LoginBackoff(_REFUSED_LOGIN_SECONDS)
        elif self._problem and time.monotonic() < self._due:
            return self._problem
        try:
            with self._backoff.attempt():
                async with self._open_source(context) as source:
                    await source.probe()
            self._problem = None
        except WherryError as error:
            self._problem, self._due = error, time.monotonic() + self._pause
            self._pause = min(self._pause * 2, self._longest)
        return self._problem

"""A download that goes on where it broke. Blocking."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from typing import Self

from wherry.errors import BadTransfer, Transient
from wherry.net.dialer import Dialer
from wherry.net.download import Response, fetch
from wherry.util.units import MIB

# Reading this much and dropping it is cheaper than a new connection.
_SHORT_SKIP = MIB
# Before each new try at a read. Progress starts the count again.
_PAUSES = (0.1, 0.5, 2, 8, 20)

_Read = Callable[[int], bytes]


class ResumingFile(ABC):
    """A file on a server, read at any offset. A read that breaks goes on in a new request."""

    def __init__(self, dialer: Dialer, url: str, length: int | None = None) -> None:
        self._dialer, self._url = dialer, url
        self._open = ExitStack()
        self._response: Response | None = None
        self._position = 0
        self._stopped = threading.Event()
        self.length = length
        self.seeks = False
        """Whether the server honoured the last Range."""
        self.paced: Callable[[_Read], _Read] = lambda read: read
        """Wraps each read from the server, to hold it to a bandwidth limit."""

    @abstractmethod
    def _headers(self, offset: int) -> Mapping[str, str]:
        """For a request from `offset`. Without a Range, what precedes it is read and dropped."""

    @abstractmethod
    def _accept(self, response: Response, offset: int) -> None:
        """Raise unless the answer holds this file."""

    def _may_resume(self) -> bool:
        return True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close()

    def interrupt(self) -> None:
        """Make a read in another thread raise, and every later one."""
        self._stopped.set()
        if response := self._response:
            response.connection.interrupt()

    def read_at(self, offset: int, size: int) -> bytes:
        """Up to that many bytes, and none only at the end."""
        if self.length is not None:
            size = min(size, self.length - offset)
        if size <= 0:
            return b""
        for pause in _PAUSES if self._may_resume() else ():
            with suppress(Transient):
                return self._read(offset, size)
            self._close()
            self._wait(pause)
        return self._read(offset, size)

    def _read(self, offset: int, size: int) -> bytes:
        ahead, response = offset - self._position, self._response
        if not response or ahead < 0 or (self.seeks and ahead > _SHORT_SKIP):
            response = self._connect(offset)
        while True:
            self._wait(0)
            ahead = offset - self._position
            data = self.paced(response.read)(min(ahead, MIB) or size)
            self._position += len(data)
            if not data:
                self._wait(0)
                if self._position < (self.length or 0):
                    raise BadTransfer("StreamCut", f"the download ended at byte {self._position}")
            if not ahead or not data:
                return data

    def _connect(self, offset: int) -> Response:
        self._close()
        with ExitStack() as opened:
            response = opened.enter_context(fetch(self._dialer, self._url, self._headers(offset)))
            self._accept(response, offset)
            if response.start is None or response.start > offset:
                raise BadTransfer("DownloadFailed", "the server answered with the wrong range")
            self._open = opened.pop_all()
        self._response, self._position = response, response.start
        self.seeks = response.status == 206
        return response

    def _wait(self, seconds: float) -> None:
        if self._stopped.wait(seconds):
            raise Transient("Interrupted", "the download was stopped")

    def _close(self) -> None:
        self._response = None
        self._open.close()

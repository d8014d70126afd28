"""A worker's calls to a transfer pod. Blocking."""

import http.client
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar
from urllib.parse import urlencode

import urllib3

from wherry.disks.extents import Extent
from wherry.errors import Permanent, Transient
from wherry.net.dialer import DialedConnection, Dialer
from wherry.transfer.protocol import PORT, RESTARTED, format_extents, new_digest

T = TypeVar("T")

_BROKEN = (OSError, http.client.HTTPException, urllib3.exceptions.HTTPError)
# A request that kills one pod after another, as by its memory limit, must not do so for ever.
_PODS_FOR_A_REQUEST = 5


class PodLost(Transient):
    """A request got no answer, so it may or may not have been carried out."""

    def __init__(self, message: str) -> None:
        super().__init__("TransferPodLost", message)


class PodClient:
    """One attempt's connections to one start of a pod. Threads may share it."""

    def __init__(self, dialer: Dialer, address: str) -> None:
        self._dialer, self._address = dialer, address
        self._lock = threading.Lock()
        self._idle: list[DialedConnection] = []
        self._busy: set[DialedConnection] = set()
        self._closed = False
        self._fence: dict[str, object] = {}
        self.sizes: list[int] = []
        """Of the volumes, which may be larger than was asked for."""

    def connect(self) -> None:
        with self._connection():
            pass

    def begin(self, attempt: int, used: Iterable[int] = ()) -> None:
        """`used` are the volumes that an earlier pod has opened."""
        answer = self._call("begin", attempt=attempt, used=",".join(map(str, used)))
        self._fence, self.sizes = {"attempt": attempt, "boot": answer["boot"]}, answer["sizes"]

    def write(
        self, volume: int, extents: Sequence[Extent], data: bytes, holes: Sequence[Extent] = ()
    ) -> None:
        """Returns once all is flushed, and the data has been read back unchanged."""
        ranges = {"extents": format_extents(extents), "holes": format_extents(holes)}
        answer = self._call("write", data, volume=volume, **ranges)
        if answer["digest"] != new_digest(data).hexdigest():
            where = f"the {len(data)} bytes from byte {extents[0].offset}"
            message = f"volume {volume}: {where} read back differently; check its storage"
            raise Permanent("ReadBackMismatch", message)

    def hash(self, volume: int, extents: Sequence[Extent]) -> list[str | None]:
        """None for an extent that reads as zeros."""
        return list(self._call("hash", volume=volume, extents=format_extents(extents))["digests"])

    def zero(self, volume: int, start: int, stop: int) -> int:
        """Returns how far the pod got in a few seconds."""
        return int(self._call("zero", volume=volume, start=start, stop=stop)["reached"])

    def close(self) -> None:
        """Also makes the calls of other threads raise."""
        with self._lock:
            self._closed = True
            for connection in self._busy:
                connection.interrupt()
            while self._idle:
                self._idle.pop().close()

    def _call(self, name: str, body: bytes = b"", **fields: object) -> Any:
        target = f"/v1/{name}?{urlencode(self._fence | fields, safe=':,')}"
        with self._connection() as connection:
            connection.request("POST", target, body)
            response = connection.getresponse()
        answer = response.json()
        if response.status == 200:
            return answer
        if answer["reason"] == RESTARTED:
            raise PodLost(answer["message"])
        about = f"volume {fields['volume']}: " if "volume" in fields else ""
        kind = Permanent if response.status == 422 else Transient
        raise kind(answer["reason"], about + answer["message"])

    @contextmanager
    def _connection(self) -> Iterator[DialedConnection]:
        with self._lock:
            connection = self._idle.pop() if self._idle else self._new_connection()
            self._busy.add(connection)
        try:
            if connection.is_closed and not self._closed:
                connection.connect()
            if self._closed:
                raise ConnectionAbortedError("the connection was closed")
            yield connection
        except (Transient, *_BROKEN) as error:
            connection.close()
            raise PodLost(f"{self._address}:{PORT} does not answer: {error}") from None
        finally:
            with self._lock:
                self._busy.remove(connection)
                self._idle.append(connection)
            if self._closed:
                self.close()

    def _new_connection(self) -> DialedConnection:
        return DialedConnection(self._address, PORT, dialer=self._dialer, tls=True)


class ReconnectingClient:
    """Repeats a request on the next pod. So a copy outlives its pod, whatever its source."""

    def __init__(self, first: PodClient, begin_again: Callable[[], PodClient]) -> None:
        self._client, self._begin_again = first, begin_again
        self._reconnecting = threading.Lock()
        self._closed = False
        self._failure: Permanent | None = None
        self.sizes = first.sizes

    def write(
        self, volume: int, extents: Sequence[Extent], data: bytes, holes: Sequence[Extent] = ()
    ) -> None:
        self._repeat(lambda client: client.write(volume, extents, data, holes))

    def hash(self, volume: int, extents: Sequence[Extent]) -> list[str | None]:
        return self._repeat(lambda client: client.hash(volume, extents))

    def zero(self, volume: int, start: int, stop: int) -> int:
        return self._repeat(lambda client: client.zero(volume, start, stop))

    def close(self) -> None:
        self._closed = True
        self._client.close()

    def _repeat(self, call: Callable[[PodClient], T]) -> T:
        pods_left = _PODS_FOR_A_REQUEST
        while True:
            client = self._client
            try:
                return call(client)
            except PodLost:
                # The lost request may yet arrive, so nothing more is sent under its number.
                client.close()
                if self._closed or not (pods_left := pods_left - 1):
                    raise
            with self._reconnecting:
                if self._failure:
                    raise self._failure
                try:
                    if self._client is client:
                        self._client = self._begin_again()
                except Permanent as error:
                    # Or each thread in turn would wait as long, with the source off.
                    self._failure = error
                    raise
            if self._closed:
                self._client.close()

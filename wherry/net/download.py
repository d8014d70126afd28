"""Blocking HTTP(S) to addresses that users supply: guarded, verified and interruptible."""

import http.client
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from urllib.parse import urljoin, urlsplit

from wherry.errors import BadTransfer, Permanent, Transient
from wherry.net.addresses import parse_url
from wherry.net.dialer import Connection, Dialer

_REDIRECTS = 5
_CREDENTIALS = ("authorization", "cookie", "x-auth-token")
_CONTENT_RANGE = re.compile(r"bytes (\d{1,20})-\d+/(\d{1,20}|\*)")


@dataclass(frozen=True)
class Response:
    status: int
    headers: http.client.HTTPMessage
    connection: Connection
    _body: http.client.HTTPResponse

    @property
    def start(self) -> int | None:
        """Where in the file the body begins. None if a partial answer does not say."""
        if self.status != 206:
            return 0
        return int(part[1]) if (part := self._part) else None

    @property
    def file_length(self) -> int | None:
        """Of the whole file, also in a partial answer."""
        stated = self.headers.get("Content-Length", "")
        if self.status == 206:
            stated = part[2] if (part := self._part) else ""
        return int(stated) if stated.isdecimal() else None

    @property
    def _part(self) -> re.Match[str] | None:
        return _CONTENT_RANGE.fullmatch(self.headers.get("Content-Range", ""))

    def read(self, size: int) -> bytes:
        return self._read(self._body.read, size)

    def read_promptly(self, size: int) -> bytes:
        """Gives what has come after a second, since a mere trickle may tell of progress."""
        pieces, deadline = [], time.monotonic() + 1
        while size and (piece := self._read(self._body.read1, size)):
            pieces.append(piece)
            size -= len(piece)
            if time.monotonic() > deadline:
                break
        return b"".join(pieces)

    def _read(self, read: Callable[[int], bytes], size: int) -> bytes:
        try:
            data = read(size)
        except (OSError, http.client.HTTPException) as error:
            raise self._cut(type(error).__name__) from None
        # http.client lets a body end before its Content-Length without a word.
        if not data and self._body.length:
            raise self._cut(f"{self._body.length} bytes short")
        return data

    def _cut(self, cause: str) -> BadTransfer:
        return BadTransfer("StreamCut", f"the download from {self.connection.host} broke: {cause}")


@contextmanager
def fetch(
    dialer: Dialer, url: str, headers: Mapping[str, str] | None = None, method: str = "GET"
) -> Iterator[Response]:
    """Follows redirects, each through the guard. Errors name the host, never the whole URL."""
    sent = dict(headers or {})
    for _ in range(_REDIRECTS + 1):
        parts = parse_url(url, "the address")
        host, target = parts.hostname or "", parts._replace(scheme="", netloc="", fragment="")
        with closing(Connection(dialer, host, parts.port, parts.scheme == "https")) as connection:
            try:
                connection.request(method, target.geturl() or "/", headers=sent)
                body = connection.getresponse()
            except (http.client.InvalidURL, UnicodeError):
                raise Permanent("BadAddress", "the URL has characters to percent-encode") from None
            except (OSError, http.client.HTTPException) as error:
                cause = type(error).__name__
                raise Transient("Unreachable", f"{host} did not answer: {cause}") from None
            with body:
                location = body.headers.get("Location")
                if body.status not in (301, 302, 303, 307, 308) or not location:
                    yield Response(body.status, body.headers, connection, body)
                    return
        url = urljoin(url, location)
        if urlsplit(url)[:2] != parts[:2]:
            sent = {k: v for k, v in sent.items() if k.lower() not in _CREDENTIALS}
    raise Permanent("BadAddress", f"the URL redirects more than {_REDIRECTS} times")

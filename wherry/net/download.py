"""Blocking HTTP(S) to addresses that users supply: guarded, verified and interruptible."""

import http.client
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from urllib.parse import SplitResult, urljoin, urlsplit

import urllib3

from wherry.errors import BadTransfer, Permanent, Transient
from wherry.net.addresses import parse_url
from wherry.net.dialer import DialedConnection, Dialer

_REDIRECTS = 5
_CREDENTIALS = ("authorization", "cookie", "x-auth-token")
_BROKEN = (OSError, http.client.HTTPException, urllib3.exceptions.HTTPError)
_CONTENT_RANGE = re.compile(r"bytes (\d{1,20})-\d+/(\d{1,20}|\*)")


@dataclass(frozen=True)
class Response:
    status: int
    headers: urllib3.HTTPHeaderDict
    connection: DialedConnection
    _body: urllib3.BaseHTTPResponse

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
            return read(size)
        except _BROKEN as error:
            message = f"the download from {self.connection.host} broke: {_cause(error)}"
            raise BadTransfer("StreamCut", message) from None


@contextmanager
def fetch(dialer: Dialer, url: str, headers: Mapping[str, str] | None = None) -> Iterator[Response]:
    """Follows redirects, each through the guard. Errors name the host, never the whole URL.

    urllib3's pools could follow them, but they re-encode a URL, which voids its signature, log it,
    and read a redirect's body to its end.
    """
    sent = dict(headers or {})
    for _ in range(_REDIRECTS + 1):
        parts = parse_url(url, "the address")
        with _get(dialer, parts, sent) as (connection, body):
            if not (location := body.get_redirect_location()):
                yield Response(body.status, body.headers, connection, body)
                return
        url = urljoin(url, location)
        if urlsplit(url)[:2] != parts[:2]:
            sent = {name: text for name, text in sent.items() if name.lower() not in _CREDENTIALS}
    raise Permanent("BadAddress", f"the URL redirects more than {_REDIRECTS} times")


@contextmanager
def _get(
    dialer: Dialer, url: SplitResult, headers: Mapping[str, str]
) -> Iterator[tuple[DialedConnection, urllib3.BaseHTTPResponse]]:
    host, target = url.hostname or "", url._replace(scheme="", netloc="", fragment="").geturl()
    with closing(
        DialedConnection(host, url.port, dialer=dialer, tls=url.scheme == "https")
    ) as connection:
        try:
            connection.request(
                "GET", target or "/", headers=headers, preload_content=False, decode_content=False
            )
            body = connection.getresponse()
        except (http.client.InvalidURL, UnicodeError):
            raise Permanent("BadAddress", "the URL has characters to percent-encode") from None
        except _BROKEN as error:
            raise Transient("Unreachable", f"{host} did not answer: {_cause(error)}") from None
        # Proxies repeat headers, and urllib3 would join their values with commas.
        first = {name: body.headers.getlist(name)[0] for name in body.headers}
        body.headers = urllib3.HTTPHeaderDict(first)
        with body:
            yield connection, body


def _cause(error: BaseException) -> str:
    # urllib3 wraps the socket's error, and its own texts may quote the URL.
    return type(error.__cause__ or error).__name__

"""Blocking HTTP(S) to addresses that users supply: guarded, verified and interruptible."""

import hashlib
import http.client
import re
import socket
import ssl
import sys
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import urljoin, urlsplit

from wherry.addresses import guarded_connection, parse_url
from wherry.disks.errors import BadTransfer
from wherry.errors import Permanent, Transient
from wherry.units import MIB

_REDIRECTS = 5
_CREDENTIALS = ("authorization", "cookie", "x-auth-token")
_THUMBPRINT_ALGORITHMS = {40: "sha1", 64: "sha256", 128: "sha512"}
_CONTENT_RANGE = re.compile(r"bytes (\d{1,20})-\d+/(\d{1,20}|\*)")
# Reading this much and dropping it is cheaper than a new connection.
_SHORT_SKIP = MIB
# Before each new try at a read. Progress starts the count again.
_PAUSES = (0.1, 0.5, 2, 8, 20)


def tls_context(ca_pem: str | None, *, insecure: bool = False) -> ssl.SSLContext:
    """Trust `ca_pem` alone if it is given, else the system's authorities."""
    try:
        context = ssl.create_default_context(cadata=None if insecure else ca_pem or None)
    except (ssl.SSLError, TypeError, ValueError):
        raise Transient("BadSecret", "the Secret's CA certificate is not valid PEM") from None
    # People paste the server's own certificate as often as its authority's.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if ca_pem:
        # Python 3.13 turns this on. A Proxmox CA from before 2026 has no keyUsage, and fails it.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if insecure:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context


@dataclass(frozen=True)
class Dialer:
    context: ssl.SSLContext
    allow_loopback: bool
    ca_key: str | None = "ca.crt"
    """The key of the Secret in which a CA certificate would go, if there is a Secret."""
    thumbprint: str | None = None
    """Trust exactly the certificate with this digest."""
    timeout: float = 120

    @classmethod
    def for_command_line(cls) -> Self:
        # Whoever types the URL runs the program, so loopback gives them nothing new.
        return cls(tls_context(None), allow_loopback=True, ca_key=None)

    def dial(self, host: str, port: int, *, tls: bool = True) -> socket.socket:
        plain = guarded_connection(
            host, port, timeout=min(self.timeout, 20), allow_loopback=self.allow_loopback
        )
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connected = self._handshake(plain, host) if tls else plain
        connected.settimeout(self.timeout)
        return connected

    def _handshake(self, plain: socket.socket, host: str) -> socket.socket:
        context = tls_context(None, insecure=True) if self.thumbprint else self.context
        try:
            secured = context.wrap_socket(plain, server_hostname=host)
        except ssl.SSLCertVerificationError as error:
            remedy = (
                f"put its CA in the Secret under {self.ca_key}, or set spec.insecureSkipTLSVerify"
                if self.ca_key
                else "set SSL_CERT_FILE to its CA's certificate"
            )
            raise Transient(
                "UntrustedCertificate",
                f"the certificate of {host} is not trusted ({error.verify_message}); {remedy}",
            ) from None
        except OSError as error:
            raise Transient("Unreachable", f"no TLS connection to {host}: {error}") from None
        if self.thumbprint:
            expected = self.thumbprint.replace(":", "").lower()
            algorithm = _THUMBPRINT_ALGORITHMS.get(len(expected), "sha1")
            if hashlib.new(algorithm, secured.getpeercert(True) or b"").hexdigest() != expected:
                secured.close()
                raise Permanent(
                    "UntrustedCertificate",
                    f"the certificate of {host} does not have the thumbprint {self.thumbprint}",
                )
        return secured


class Connection(http.client.HTTPConnection):
    def __init__(self, dialer: Dialer, host: str, port: int | None, tls: bool, **_: Any) -> None:
        self.default_port = 443 if tls else 80
        super().__init__(host, port or self.default_port)
        self._dialer, self._tls = dialer, tls
        self._dialed: socket.socket | None = None

    def connect(self) -> None:
        self.sock = self._dialed = self._dialer.dial(self.host, self.port, tls=self._tls)

    def allow_silence(self, seconds: float | None) -> None:
        """Replace the dialer's timeout for the rest of the answer."""
        if self._dialed:
            # Already closed, if the answer had no body.
            with suppress(OSError):
                self._dialed.settimeout(seconds)
                # Probes keep a firewall from forgetting the connection, and find a dead peer.
                self._dialed.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
                if sys.platform == "linux":
                    self._dialed.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 60)

    def interrupt(self) -> None:
        """Make a read in another thread return."""
        if self._dialed:
            with suppress(OSError):
                # The plain method: SSLSocket's own would drop TLS state under the reader.
                socket.socket.shutdown(self._dialed, socket.SHUT_RDWR)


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
            data = response.read(min(ahead, MIB) or size)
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

"""A small threaded HTTP(S) server on loopback, with the freedom to misbehave."""

import json
import logging
import socket
import ssl
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from wherry_lab.base import LOOPBACK
from wherry_lab.pki import Identity

log = logging.getLogger(__name__)


class HangUp(Exception):
    """Raised by a handler or a streamed body to drop the connection there and then."""


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: dict[str, str]
    headers: Message
    body: bytes
    target: str = ""
    """The path and query as they were sent."""


@dataclass(frozen=True)
class Reply:
    status: int = 200
    body: bytes | Iterable[bytes] = b""
    """An iterable is sent chunked, unless the headers give a Content-Length."""
    headers: Mapping[str, str] = field(default_factory=dict)
    reason: str | None = None

    @classmethod
    def json(cls, value: Any, status: int = 200, **headers: str) -> "Reply":
        return cls(
            status, json.dumps(value).encode(), {"Content-Type": "application/json", **headers}
        )


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "Server"

    def _answer(self) -> None:
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        query = dict(parse_qsl(url.query, keep_blank_values=True))
        request = Request(self.command, url.path, query, self.headers, body, self.path)
        try:
            self._send(self.server.handle(request))
        except HangUp:
            self.close_connection = True

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = _answer

    def _send(self, reply: Reply) -> None:
        headers = dict(reply.headers)
        if isinstance(reply.body, bytes):
            headers.setdefault("Content-Length", str(len(reply.body)))
        if chunked := "Content-Length" not in headers:
            headers["Transfer-Encoding"] = "chunked"
        self.send_response(reply.status, reply.reason)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        if self.command == "HEAD":
            return
        for piece in filter(None, [reply.body] if isinstance(reply.body, bytes) else reply.body):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece) if chunked else piece)
        if chunked:
            self.wfile.write(b"0\r\n\r\n")

    def log_message(self, format: str, *args: Any) -> None:
        log.debug(format, *args)


class Server(ThreadingHTTPServer):
    """Serves from the moment that it is made."""

    request_queue_size = 512

    def __init__(
        self, handle: Callable[[Request], Reply], identity: Identity | None = None, port: int = 0
    ) -> None:
        super().__init__((LOOPBACK, port), _Handler)
        self.handle = handle
        self._tls = identity.server_context() if identity else None
        self.url = f"{'https' if identity else 'http'}://{LOOPBACK}:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            # Here, in the connection's own thread, so that a slow handshake holds up no other.
            connection: socket.socket = (
                self._tls.wrap_socket(request, server_side=True) if self._tls else request
            )
            with connection:
                super().finish_request(connection, client_address)
        except (ConnectionError, ssl.SSLError):
            log.debug("a client went away")

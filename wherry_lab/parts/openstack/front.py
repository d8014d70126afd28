"""The public endpoints: TLS before each service, as in a real cloud, and a place for faults."""

import http.client
import threading
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field

from wherry_lab.base import LOOPBACK
from wherry_lab.web import HangUp, Reply, Request

_PIECE = 1 << 16
_HOP_BY_HOP = ("connection", "transfer-encoding", "keep-alive")


@dataclass
class Faults:
    downloads: list[str] = field(default_factory=list)
    """What happens to the next downloads, half way through: cut, damage or hold."""
    refuse_ranges: bool = False
    """As a Glance store without random access does."""
    lose_replies: list[str] = field(default_factory=list)
    """The next POST with each of these in its path or body takes effect, and gets no reply."""
    fail_snapshots: bool = False
    """The hypervisor cannot read a root disk."""
    outage: bool = False
    lifted: threading.Event = field(default_factory=threading.Event)


class Front:
    def __init__(self) -> None:
        self.faults = Faults()
        self.downloads: list[tuple[str, str | None]] = []
        """Each download's image and Range."""
        self.held = 0

    def lift_faults(self) -> None:
        old, self.faults = self.faults, Faults()
        old.lifted.set()

    def forward(self, port: int, request: Request) -> Reply:
        faults, download = self.faults, request.method == "GET" and request.path.endswith("/file")
        if faults.outage:
            return Reply(503, b"no server is available")
        if download:
            self.downloads.append((request.path.split("/")[-2], request.headers["Range"]))
            if faults.refuse_ranges and request.headers["Range"]:
                return Reply(400, b"the store does not support random access")
        connection = http.client.HTTPConnection(LOOPBACK, port)
        headers = dict(request.headers.items()) | {"X-Forwarded-Proto": "https"}
        connection.request(request.method, request.target, request.body or None, headers)
        answer = connection.getresponse()
        passed = {k: v for k, v in answer.getheaders() if k.lower() not in _HOP_BY_HOP}
        if download and answer.status in (200, 206):
            return Reply(answer.status, self._stream(connection, answer, faults), passed)
        with closing(connection):
            body = answer.read()
        for word in faults.lose_replies if request.method == "POST" else []:
            if word in request.path or word.encode() in request.body:
                faults.lose_replies.remove(word)
                raise HangUp
        return Reply(answer.status, body, passed)

    def _stream(
        self, connection: http.client.HTTPConnection, body: http.client.HTTPResponse, faults: Faults
    ) -> Iterator[bytes]:
        fault = faults.downloads.pop(0) if faults.downloads else None
        half = (body.length or 0) // 2
        with closing(connection):
            while piece := body.read(_PIECE):
                if fault and (body.length or 0) <= half:
                    piece, fault = self._spoil(piece, fault, faults), None
                yield piece

    def _spoil(self, piece: bytes, fault: str, faults: Faults) -> bytes:
        if fault == "cut":
            raise HangUp
        if fault == "damage":
            return bytes([piece[0] ^ 1]) + piece[1:]
        self.held += 1
        faults.lifted.wait()
        self.held -= 1
        return piece

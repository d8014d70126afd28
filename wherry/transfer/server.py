"""The transfer pod's server. It knows nothing of Kubernetes, Temporal or the source."""

import json
import logging
import socket
import socketserver
import ssl
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qsl

from wherry.errors import Permanent, WherryError
from wherry.transfer.fence import Fence
from wherry.transfer.protocol import LARGEST_WRITE, parse_extents
from wherry.transfer.volume import PageAlignedBuffer, Volume

log = logging.getLogger(__name__)

_HANDSHAKE_SECONDS = 10
_BODY = PageAlignedBuffer()


class TransferServer(socketserver.ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True
    request_queue_size = 128

    def __init__(
        self,
        address: tuple[str, int],
        tls: ssl.SSLContext,
        openers: Sequence[Callable[..., Volume]],
    ) -> None:
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        super().__init__(address, _Handler)
        self._tls, self._openers = tls, openers
        self._fence = Fence()
        self._volumes: list[Volume] = []
        self._opening = threading.Lock()

    def finish_request(self, request: Any, client_address: Any) -> None:
        # Here, in the connection's own thread, a silent client holds up nobody else.
        request.settimeout(_HANDSHAKE_SECONDS)
        request.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        with self._tls.wrap_socket(request, server_side=True) as secured:
            secured.settimeout(None)
            super().finish_request(secured, client_address)

    def handle_error(self, request: Any, client_address: Any) -> None:
        # The kubelet's probe connects and hangs up.
        if not isinstance(error := sys.exception(), ssl.SSLEOFError | ConnectionError):
            log.warning("dropped %s: %r", client_address[0], error)

    def answer(self, path: str, query: Mapping[str, str], body: memoryview) -> dict[str, object]:
        attempt = int(query["attempt"])
        if path == "/v1/begin":
            self._fence.begin(attempt)
            log.info("attempt %d has begun", attempt)
            volumes = self._open(used=query.get("used", "").split(","))
            return {"boot": self._fence.boot, "sizes": [volume.size for volume in volumes]}
        with self._fence.admitted(query["boot"], attempt):
            volume = self._volumes[int(query["volume"])]
            extents, holes = (parse_extents(query.get(name, "")) for name in ("extents", "holes"))
            if path == "/v1/write":
                return {"digest": volume.write(extents, body, holes)}
            if path == "/v1/hash":
                return {"digests": [volume.hash(extent) for extent in extents]}
            if path == "/v1/zero":
                return {"reached": volume.zero(int(query["start"]), int(query["stop"]))}
        raise Permanent("UpgradeNeeded", f"the transfer pod's release does not know {path}")

    def _open(self, used: list[str]) -> list[Volume]:
        """Not at the start: a failure is then an answer that names its cause, not a crash loop."""
        with self._opening:
            for index in range(len(self._volumes), len(self._openers)):
                try:
                    self._volumes.append(self._openers[index](is_new=str(index) not in used))
                except Permanent as error:
                    raise Permanent(error.reason, f"volume {index}: {error.message}") from None
        return self._volumes


class _Handler(BaseHTTPRequestHandler):
    server: TransferServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def do_POST(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        if not 0 <= length <= LARGEST_WRITE:
            return self.send_error(413)
        # The whole body comes before the fence, so a worker that stalls in it blocks no `begin`.
        if self.rfile.readinto(body := _BODY.of(length)) < length:
            raise ConnectionResetError
        path, _, query = self.path.partition("?")
        try:
            status, answer = 200, self.server.answer(path, dict(parse_qsl(query)), body)
        except WherryError as error:
            log.warning("%s: %s", path, error.message)
            status = 422 if isinstance(error, Permanent) else 409
            answer = {"reason": error.reason, "message": error.message}
        text = json.dumps(answer).encode()
        self.send_response_only(status)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)
        return None

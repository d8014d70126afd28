"""A blocking socket that carries a binary protocol."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from wherry.errors import Transient
from wherry.util.units import KIB


class Wire:
    def __init__(self, connected: socket.socket, peer: str) -> None:
        self._socket, self.peer = connected, peer
        self._incoming = connected.makefile("rb", buffering=64 * KIB)

    def send(self, *messages: bytes) -> None:
        """Each in a write of its own."""
        with self._translated():
            for message in messages:
                self._socket.sendall(message)

    def receive(self, size: int) -> bytearray:
        self.receive_into(data := bytearray(size))
        return data

    def receive_into(self, buffer: bytearray | memoryview) -> None:
        with self._translated():
            if self._incoming.readinto(buffer) != len(buffer):
                raise ConnectionResetError("it hung up")

    def interrupt(self) -> None:
        interrupt(self._socket)

    def close(self) -> None:
        self._incoming.close()
        self._socket.close()

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Transient("ConnectionLost", f"lost {self.peer}: {error}") from None


def interrupt(connected: socket.socket) -> None:
    """Make a read in another thread return."""
    with suppress(OSError):
        # The plain method: SSLSocket's own would drop TLS state under the reader.
        socket.socket.shutdown(connected, socket.SHUT_RDWR)

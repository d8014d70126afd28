"""One TCP connection, whose TLS is dropped and begun again."""

import select
import socket
import ssl
from contextlib import suppress
from typing import NoReturn

from wherry_lab.web import HangUp

_RECORD = 16384


class Wire:
    def __init__(self, tcp: socket.socket) -> None:
        tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._tcp = self._stream = tcp
        self._unread = b""

    @property
    def is_encrypted(self) -> bool:
        return self._stream is not self._tcp

    def start_tls(self, context: ssl.SSLContext) -> None:
        self._stream = context.wrap_socket(self._tcp.dup(), server_side=True)

    def drop_tls(self) -> None:
        """With no close alert."""
        if self.is_encrypted:
            self._stream.close()
        self._stream, self._unread = self._tcp, b""

    def send(self, data: bytes) -> None:
        self._stream.sendall(data)

    def send_line(self, line: str) -> None:
        self.send(f"{line}\r\n".encode())

    def line(self) -> str:
        while b"\r\n" not in self._unread:
            if len(self._unread) > _RECORD:
                raise HangUp
            self._receive()
        line, _, self._unread = self._unread.partition(b"\r\n")
        return line.decode(errors="replace")

    def take(self, count: int) -> bytes:
        while len(self._unread) < count:
            self._receive()
        data, self._unread = self._unread[:count], self._unread[count:]
        return data

    def take_last(self, count: int) -> bytes:
        """The end of a message. A real host never sees what shares its record, and waits."""
        data = self.take(count)
        if self._unread and self.is_encrypted:
            self.hang()
        return data

    def has_more(self) -> bool:
        return bool(self._unread) or self._poll(select.POLLIN, 0)

    def pause(self, seconds: float) -> None:
        """Ends the connection if the client hangs up meanwhile, even behind unread requests."""
        if self._poll(select.POLLRDHUP, seconds):
            raise HangUp

    def hang(self) -> NoReturn:
        while True:
            self.pause(60)

    def cut(self) -> None:
        with suppress(OSError):
            self._tcp.shutdown(socket.SHUT_RDWR)

    def _poll(self, event: int, seconds: float) -> bool:
        poll = select.poll()
        poll.register(self._tcp, event)
        return bool(poll.poll(seconds * 1000))

    def _receive(self) -> None:
        # OpenSSL returns one record at most, which is how a shared one shows.
        if not (record := self._stream.recv(_RECORD)):
            raise HangUp
        self._unread += record

"""A read-only NBD client: the fixed newstyle handshake, and simple replies. Blocking."""

import os
import struct
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count

from wherry.disks.extents import Extent
from wherry.errors import Permanent, Transient
from wherry.net.wire import Wire
from wherry.util.units import KIB

_GREETING = struct.Struct(">16sH")
_OPTION = struct.Struct(">8sII")
_OPTION_REPLY = struct.Struct(">8xIII")
_REQUEST = struct.Struct(">IHHQQI")
_REPLY = struct.Struct(">IIQ")

_FLAG_FIXED_NEWSTYLE = 1
_OPT_GO = 7
_REP_ACK, _REP_INFO, _REP_ERROR_BIT = 1, 3, 1 << 31
_INFO_EXPORT = b"\0\0"
_REQUEST_MAGIC, _SIMPLE_REPLY_MAGIC = 0x25609513, 0x67446698
_CMD_READ, _CMD_DISC = 0, 2

_LONGEST_OPTION_REPLY = 64 * KIB
_READS_IN_FLIGHT = 2


class NbdDisk:
    """The server's default export."""

    def __init__(self, wire: Wire) -> None:
        self._wire = wire
        self._cookies = count()
        self._unanswered: dict[int, Extent] = {}
        self._answered: dict[int, bytearray] = {}
        self.size = self._negotiate()

    def read(self, extents: Sequence[Extent]) -> Iterator[bytearray]:
        cookies: deque[int] = deque()
        for extent in extents:
            if len(cookies) == _READS_IN_FLIGHT:
                yield self._finish(cookies.popleft())
            cookies.append(cookie := next(self._cookies))
            self._unanswered[cookie] = extent
            self._wire.send(_REQUEST.pack(_REQUEST_MAGIC, 0, _CMD_READ, cookie, *extent))
        while cookies:
            yield self._finish(cookies.popleft())

    def allocated(self, within: Extent) -> Iterator[Extent]:
        """Everything: VDDK takes longer to answer NBD's question than to read the zeros."""
        yield within

    def interrupt(self) -> None:
        self._wire.interrupt()

    def close(self) -> None:
        with suppress(Transient):
            self._wire.send(_REQUEST.pack(_REQUEST_MAGIC, 0, _CMD_DISC, 0, 0, 0))
        self._wire.close()

    def _negotiate(self) -> int:
        magic, flags = _GREETING.unpack(self._wire.receive(_GREETING.size))
        if magic != b"NBDMAGICIHAVEOPT" or not flags & _FLAG_FIXED_NEWSTYLE:
            raise self._unknown("it does not offer the fixed newstyle handshake")
        no_name_and_no_questions = bytes(6)
        self._wire.send(
            struct.pack(">I", _FLAG_FIXED_NEWSTYLE),
            _OPTION.pack(b"IHAVEOPT", _OPT_GO, 6) + no_name_and_no_questions,
        )
        size = None
        while True:
            _, kind, length = _OPTION_REPLY.unpack(self._wire.receive(_OPTION_REPLY.size))
            if length > _LONGEST_OPTION_REPLY:
                raise self._unknown("a reply is too long")
            content = self._wire.receive(length)
            if kind & _REP_ERROR_BIT:
                why = content.decode(errors="replace") or f"error {kind ^ _REP_ERROR_BIT}"
                raise Transient("NbdRefused", f"{self._wire.peer} cannot open the disk: {why}")
            if kind == _REP_INFO and content.startswith(_INFO_EXPORT):
                size = int.from_bytes(content[2:10])
            elif kind == _REP_ACK:
                if size is None:
                    raise self._unknown("it does not tell the disk's size")
                return size

    def _finish(self, wanted: int) -> bytearray:
        while wanted not in self._answered:
            magic, error, cookie = _REPLY.unpack(self._wire.receive(_REPLY.size))
            if magic != _SIMPLE_REPLY_MAGIC or cookie not in self._unanswered:
                raise self._unknown("a reply was not asked for")
            extent = self._unanswered.pop(cookie)
            if error:
                message = f"cannot read from byte {extent.offset}: {os.strerror(error)}"
                raise Transient("NbdRefused", f"{self._wire.peer} {message}")
            self._answered[cookie] = self._wire.receive(extent.length)
        return self._answered.pop(wanted)

    def _unknown(self, why: str) -> Permanent:
        return Permanent("NbdProtocolError", f"{self._wire.peer} does not speak NBD: {why}")

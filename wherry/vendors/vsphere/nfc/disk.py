"""One open disk on one NFC connection. Blocking. All integers are little-endian."""

import logging
import re
import struct
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from enum import IntEnum
from itertools import count

from wherry.disks.extents import Extent, clipped, split
from wherry.errors import Transient
from wherry.net.wire import Wire
from wherry.util.units import KIB, ceil_div

log = logging.getLogger(__name__)

_OPENING = struct.Struct("<I260s")
_HEADER = struct.Struct("<4I")
# The handle, the direction, the encoding, the request's offset and length, and then one piece's
# place within the request, its length, and its length on the wire.
_READ = struct.Struct("<QIIQIIII4x")
_RUN = struct.Struct("<II")
_REFUSED = "NfcRefused"
_MAGIC = 0xA100DA7A
_LONGEST_PAYLOAD = 4 * KIB
_CLIENT_VERSION = 11
_READ_ONLY_FLAGS = 0x800E
_VERBATIM, _WITHOUT_ZEROS = 0, 3
_CHUNK, _CHUNKS_IN_A_MAP = 64 * KIB, 524_288
# The next read waits at the host while this one is sent. A host has buffers for about 48, and the
# default limits of a VmwareSource allow 8 streams for passes and 8 for cutovers.
_READS_IN_FLIGHT = 2


class _Opening(IntEnum):
    GOODBYE = 4
    PING = 33
    PONG = 36
    HANDSHAKE = 43
    VERSION = 51
    ASYNCHRONOUS_MODE = 52
    CLIENT_NAME = 54
    FEATURES = 55


class _Request(IntEnum):
    ERROR = 1
    BEGIN = 2
    END = 3
    OPEN = 4
    CLOSE = 5
    READ = 7
    SOCKET_OPTIONS = 9
    ALLOCATION = 13
    POOL = 22


class _Read:
    """Its pieces arrive in any order."""

    def __init__(self, extent: Extent) -> None:
        self.extent, self.missing = extent, extent.length
        self.data = bytearray(extent.length)
        self._pieces: list[Extent] = []

    def room_for(self, piece: Extent) -> memoryview | None:
        """None if it lies outside the request, or overlaps another."""
        start, stop = piece.offset, piece.end
        overlaps = any(start < at + length and at < stop for at, length in self._pieces)
        if overlaps or not start < stop <= self.extent.length:
            return None
        self._pieces.append(piece)
        self.missing -= piece.length
        return memoryview(self.data)[start:stop]


class NfcDisk:
    def __init__(self, connect: Callable[[], Wire], path: str) -> None:
        """`path` is that of a descriptor, such as `[ds1] web/web.vmdk`."""
        self._new_wire, self._path, self._has_map = connect, path, True
        self._unanswered: dict[int, _Read] = {}
        self._connect()

    def _connect(self) -> None:
        self._wire, self._numbers = self._new_wire(), count()
        try:
            self._version = self._greet()
            self._handle = self._open()
        except BaseException:
            self._wire.close()
            raise

    def read(self, extents: Sequence[Extent]) -> Iterator[bytearray]:
        # ESXi 6 serves one read at a time.
        in_flight = _READS_IN_FLIGHT if self._version > 2 else 1
        reads: deque[_Read] = deque()
        for extent in extents:
            if len(reads) == in_flight:
                yield self._finish(reads.popleft())
            offset, length = extent
            payload = _READ.pack(self._handle, 1, _WITHOUT_ZEROS, offset, length, 0, length, length)
            reads.append(_Read(extent))
            self._unanswered[self._send(_Request.READ, payload)] = reads[-1]
        while reads:
            yield self._finish(reads.popleft())

    def allocated(self, within: Extent) -> Iterator[Extent]:
        # It is unknown what a host says of a part of a chunk, so that counts as allocated.
        start, stop = ceil_div(within.offset, _CHUNK) * _CHUNK, within.end // _CHUNK * _CHUNK

        def parts() -> Iterator[Extent]:
            yield Extent.between(within.offset, start)
            for chunks in split(Extent.between(start, stop), _CHUNK * _CHUNKS_IN_A_MAP):
                yield from self._allocated_chunks(chunks) if self._has_map else [chunks]
            yield Extent.between(stop, within.end)

        return clipped(parts(), within)

    def interrupt(self) -> None:
        self._wire.interrupt()

    def close(self) -> None:
        """In order if possible: a disk that the host holds open spoils a snapshot's removal."""
        with suppress(Transient):
            self._call(_Request.CLOSE, struct.pack("<Q", self._handle))
            self._call(_Request.END, bytes(4))
            self._wire.send(_OPENING.pack(_Opening.GOODBYE, b""))
        self._wire.close()

    def _greet(self) -> int:
        """Returns the host's version of the protocol."""
        self._opening(_Opening.HANDSHAKE, b"PlainText")
        self._opening(_Opening.PING, reply=_Opening.PONG)
        ours = struct.pack("<I", _CLIENT_VERSION)
        theirs = self._opening(_Opening.VERSION, ours, reply=_Opening.VERSION)
        version = int.from_bytes(theirs[:4], "little")
        if version >= 3:
            names = b"wherry", b"nbdmode"
            self._opening(_Opening.CLIENT_NAME, struct.pack("<II", *map(len, names)))
            self._wire.send(*names)
        if version >= 9:
            self._opening(_Opening.FEATURES, struct.pack("<I", 3))
        self._opening(_Opening.ASYNCHRONOUS_MODE, reply=_Opening.ASYNCHRONOUS_MODE)
        return version

    def _opening(self, kind: _Opening, content: bytes = b"", reply: int | None = None) -> bytes:
        self._wire.send(_OPENING.pack(kind, content))
        if reply is None:
            return b""
        answered, answer = _OPENING.unpack(self._wire.receive(_OPENING.size))
        self._require(answered == reply, f"it answered message {kind.value} with {answered}")
        return bytes(answer)

    def _open(self) -> int:
        self._call(_Request.BEGIN, bytes(16))
        self._call(_Request.SOCKET_OPTIONS, bytes(12))
        if self._version >= 9:
            self._call(_Request.POOL, struct.pack("<I", 1))
        path = self._path.encode()
        payload = struct.pack("<I12xII36x", len(path), 2, _READ_ONLY_FLAGS)
        return int.from_bytes(self._call(_Request.OPEN, payload, path)[8:16], "little")

    def _allocated_chunks(self, chunks: Extent) -> Iterator[Extent]:
        wanted = chunks.length // _CHUNK
        payload = struct.pack("<6Q", self._handle, 0, _CHUNK, chunks.offset, wanted, 0)
        self._finish_all()
        try:
            counted, words = struct.unpack("<32xQ4xI", self._call(_Request.ALLOCATION, payload))
        except Transient as error:
            if error.reason != _REFUSED:
                raise
            # Not every host may know this request, and an error ends the connection.
            self._has_map = False
            self._wire.close()
            self._connect()
            yield chunks
            return
        self._require((counted, words) == (wanted, ceil_div(wanted, 32)), "a map has another size")
        bitmap = int.from_bytes(self._wire.receive(4 * words), "little")
        for run in re.finditer("1+", f"{bitmap:b}"[::-1][:wanted]):
            yield Extent(chunks.offset + run.start() * _CHUNK, len(run[0]) * _CHUNK)

    def _call(self, kind: _Request, payload: bytes, *following: bytes) -> bytearray:
        """Each reply is as long as its request."""
        self._finish_all()
        sent = self._send(kind, payload, *following)
        number, answer = self._receive(kind, len(payload))
        self._require(number == sent, f"it answered request {sent} as {number}")
        return answer

    def _send(self, kind: _Request, payload: bytes, *following: bytes) -> int:
        number = next(self._numbers) % 2**32
        # A host hangs if two messages, or a message and its path, share a TLS record.
        self._wire.send(_HEADER.pack(_MAGIC, kind, len(payload), number) + payload, *following)
        return number

    def _receive(self, kind: _Request, size: int) -> tuple[int, bytearray]:
        magic, answered, length, number = _HEADER.unpack(self._wire.receive(_HEADER.size))
        self._require(magic == _MAGIC and length <= _LONGEST_PAYLOAD, "a header is malformed")
        payload = self._wire.receive(length)
        if answered == _Request.ERROR:
            # Nobody has described its layout.
            log.warning("%s refused request %d: %s", self._wire.peer, kind, payload.hex())
            self.interrupt()
            message = f"{self._wire.peer} refused the request {kind.name} for {self._path}"
            raise Transient(_REFUSED, f"{message}; see the host's log and the worker's")
        self._require(answered == kind and length >= size, f"{kind.name} got another's reply")
        return number, payload[:size]

    def _finish(self, read: _Read) -> bytearray:
        while read.missing:
            self._receive_piece()
        return read.data

    def _finish_all(self) -> None:
        while self._unanswered:
            self._receive_piece()

    def _receive_piece(self) -> None:
        number, payload = self._receive(_Request.READ, _READ.size)
        _, _, encoding, offset, total, place, length, on_the_wire = _READ.unpack(payload)
        read = self._unanswered.get(number)
        room = read and read.extent == (offset, total) and read.room_for(Extent(place, length))
        self._require(bool(room), "a piece was not asked for")
        assert read and room
        if encoding == _VERBATIM:
            self._wire.receive_into(room)
        else:
            is_known = encoding == _WITHOUT_ZEROS
            is_plausible = _RUN.size <= on_the_wire <= 2 * length + _RUN.size
            self._require(is_known and is_plausible, "a piece has an unknown encoding")
            self._expand(memoryview(self._wire.receive(on_the_wire)), room)
        if not read.missing:
            del self._unanswered[number]

    def _expand(self, encoded: memoryview, zeros: memoryview) -> None:
        self._require(_RUN.unpack_from(encoded)[0] == len(zeros), "a piece has two lengths")
        runs, reached = encoded[_RUN.size :], 0
        while runs:
            self._require(len(runs) >= _RUN.size, "a piece is cut short")
            (offset, length), runs = _RUN.unpack_from(runs), runs[_RUN.size :]
            fits = reached <= offset and length <= min(len(runs), len(zeros) - offset)
            self._require(fits, "a run lies outside its piece")
            reached = offset + length
            zeros[offset:reached], runs = runs[:length], runs[length:]

    def _require(self, holds: bool, otherwise: str) -> None:
        if not holds:
            self.interrupt()
            message = f"{self._wire.peer} does not speak NFC as wherry knows it: {otherwise}"
            raise Transient("NfcProtocolError", message)

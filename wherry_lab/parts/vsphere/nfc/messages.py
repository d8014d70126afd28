"""NFC's layouts. Integers are little-endian."""

import random
import struct
from collections.abc import Iterator
from enum import IntEnum

MAGIC = 0xA100DA7A
HEADER = struct.Struct("<IIII")
"""Magic, type, payload size and request number."""
OPENING_BYTES = 264
READ = struct.Struct("<QIIQIIII4x")
"""Handle, 1, encoding, offset, length; and a piece's place, length and length on the wire."""
VERBATIM, WITHOUT_ZEROS = 0, 3

_SECTOR, _PAGE = bytes(512), bytes(4096)


class Opening(IntEnum):
    GOODBYE = 4
    PING = 33
    PONG = 36
    SECRET = 43
    VERSION = 51
    ASYNCHRONOUS = 52
    CLIENT = 54
    FEATURES = 55


class Request(IntEnum):
    ERROR = 1
    BEGIN = 2
    END = 3
    OPEN = 4
    CLOSE = 5
    READ = 7
    SOCKET_OPTIONS = 9
    ALLOCATION = 13
    POOL = 22


PAYLOAD_BYTES: dict[int, int] = {
    Request.BEGIN: 16,
    Request.END: 4,
    Request.OPEN: 60,
    Request.CLOSE: 8,
    Request.READ: READ.size,
    Request.SOCKET_OPTIONS: 12,
    Request.ALLOCATION: 48,
    Request.POOL: 4,
}


def opening(kind: Opening, value: int = 0) -> bytes:
    return struct.pack("<II", kind, value).ljust(OPENING_BYTES, b"\0")


def reply(kind: int, number: int, payload: bytes) -> bytes:
    return HEADER.pack(MAGIC, kind, len(payload), number) + payload


def error(number: int, text: str) -> bytes:
    """Nobody knows the layout, so a client must cope with any."""
    words, code = text.encode(), random.randrange(1, 30)
    counted, following = random.choice(
        [
            (struct.pack("<I", code) + words + b"\0", b""),
            (struct.pack("<IIQ", code, len(words), 0), words),
            (struct.pack("<QI", code, len(words)) + words.ljust(244, b"\0"), b""),
        ]
    )
    return reply(Request.ERROR, number, counted) + following


def pieces(
    number: int, request: bytes, data: bytearray, buffer: int
) -> Iterator[tuple[bytes, bytes | memoryview]]:
    """The answer to a read: each piece's header and payload, and then its data."""
    handle, _, asked, offset, length, *_ = READ.unpack(request)
    for start in range(0, length, buffer):
        end = min(start + buffer, length)
        body: bytes | memoryview = memoryview(data)[start:end]
        encoding = VERBATIM
        # Now and then a piece comes verbatim although it has zeros to leave out.
        if asked == WITHOUT_ZEROS and data.find(_SECTOR, start, end) >= 0 and random.random() < 0.9:
            body, encoding = _without_zeros(data, start, end), WITHOUT_ZEROS
        payload = READ.pack(handle, 1, encoding, offset, length, start, end - start, len(body))
        yield reply(Request.READ, number, payload), body


def _without_zeros(data: bytearray, start: int, end: int) -> bytes:
    parts: list[bytes | bytearray] = [struct.pack("<II", end - start, 0)]
    position = start
    while position < end:
        zeros = data.find(_SECTOR, position, end)
        stop = end if zeros < 0 else zeros
        if stop > position:
            parts += [struct.pack("<II", position - start, stop - position), data[position:stop]]
        position = stop
        for blank in (_PAGE, _SECTOR):
            while data.startswith(blank, position, end):
                position += len(blank)
    return b"".join(parts)

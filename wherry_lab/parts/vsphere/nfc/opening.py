"""The messages of 264 bytes with which an NFC connection begins."""

import struct
from typing import NoReturn

from wherry_lab.parts.vsphere.nfc.messages import OPENING_BYTES, Opening, opening
from wherry_lab.parts.vsphere.nfc.wire import Wire
from wherry_lab.web import HangUp

_LONGEST_NAME = 4096


def negotiate(wire: Wire, version: int) -> None:
    if not _expect(wire, Opening.SECRET).startswith(b"PlainText\0"):
        say_goodbye(wire)
    _expect(wire, Opening.PING)
    wire.send(opening(Opening.PONG))
    _expect(wire, Opening.VERSION)
    wire.send(opening(Opening.VERSION, version))
    if version >= 3:
        for length in struct.unpack_from("<II", _expect(wire, Opening.CLIENT)):
            if length > _LONGEST_NAME:
                say_goodbye(wire)
            wire.take_last(length)
    if version >= 9:
        _expect(wire, Opening.FEATURES)
    _expect(wire, Opening.ASYNCHRONOUS)
    wire.send(opening(Opening.ASYNCHRONOUS))


def say_goodbye(wire: Wire) -> NoReturn:
    wire.send(opening(Opening.GOODBYE))
    raise HangUp


def _expect(wire: Wire, kind: Opening) -> bytes:
    message = wire.take_last(OPENING_BYTES)
    if int.from_bytes(message[:4], "little") != kind:
        say_goodbye(wire)
    return message[4:]

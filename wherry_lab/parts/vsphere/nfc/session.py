"""The requests of one NFC connection."""

import itertools
import random
import struct
from dataclasses import dataclass

from wherry_lab.guest import MIB
from wherry_lab.parts.vsphere.content import Content
from wherry_lab.parts.vsphere.extents import rounded
from wherry_lab.parts.vsphere.layers import Layer
from wherry_lab.parts.vsphere.machine import Machine
from wherry_lab.parts.vsphere.nfc import messages
from wherry_lab.parts.vsphere.nfc.messages import HEADER, PAYLOAD_BYTES, READ, Request
from wherry_lab.parts.vsphere.nfc.opening import negotiate, say_goodbye
from wherry_lab.parts.vsphere.nfc.wire import Wire

_SECTOR = 512
_DISK, _READ_ONLY = 2, (0x800E, 0x1E)
_LONGEST_PATH = 4096
_MOST_CHUNKS = 524_288
_MOST_SHUFFLED = 2 * MIB
_INVERTED = bytes(range(255, -1, -1))


@dataclass
class Budget:
    """A host's memory for the buffers of all its clients."""

    limit: int = 48 * MIB
    used: int = 0


class Refused(Exception):
    """Answered with an error in place of the reply."""


class Session:
    def __init__(self, wire: Wire, vm: Machine, budget: Budget) -> None:
        self._wire, self._vm, self._budget, self._lock = wire, vm, budget, vm.world.lock
        self._version = vm.behaviour.nfc_version
        self._buffer = self._reserved = 0
        self._handles: dict[int, Layer] = {}
        self._unsent: list[tuple[bytes, bytes | memoryview]] = []
        self._overlaps = False
        """The request at hand arrived before the read ahead of it was answered."""

    def run(self) -> None:
        try:
            negotiate(self._wire, self._version)
            for expected in itertools.count():
                if self._answer(expected) == Request.END:
                    break
        finally:
            self._release()
        self._wire.take_last(messages.OPENING_BYTES)

    def _answer(self, expected: int) -> int:
        wire = self._wire
        magic, kind, size, number = HEADER.unpack(wire.take(HEADER.size))
        known = PAYLOAD_BYTES.get(kind) == size and (kind != Request.POOL or self._version >= 9)
        if magic != messages.MAGIC or not known:
            self._flush()
            say_goodbye(wire)
        payload = wire.take_last(size)
        path = self._path(payload) if kind == Request.OPEN else ""
        try:
            if number != expected:
                raise Refused(f"request {number} came in place of {expected}")
            if kind == Request.READ:
                self._read(number, payload)
            else:
                self._flush()
                with self._lock:
                    answer, following = self._other(kind, payload, path)
                wire.send(messages.reply(kind, number, answer) + following)
        except Refused as refusal:
            self._flush()
            wire.send(messages.error(number, str(refusal)))
        return int(kind)

    def _path(self, payload: bytes) -> str:
        (length,) = struct.unpack_from("<I", payload)
        if length > _LONGEST_PATH:
            say_goodbye(self._wire)
        return self._wire.take_last(length).decode(errors="replace")

    def _other(self, kind: int, payload: bytes, path: str) -> tuple[bytes, bytes]:
        """The reply's payload, and what follows it."""
        self._overlaps = False
        match kind:
            case Request.BEGIN:
                self._begin(*struct.unpack("<4xII4x", payload))
            case Request.OPEN:
                return self._open(path, *struct.unpack_from("<II", payload, 16)), b""
            case Request.ALLOCATION:
                return self._allocation(*struct.unpack("<Q8xQQQ8x", payload))
            case Request.CLOSE:
                (handle,) = struct.unpack("<Q", payload)
                self._layer(handle).handles -= 1
                del self._handles[handle]
            case Request.END:
                self._release()
        return payload, b""

    def _begin(self, buffer: int, count: int) -> None:
        buffer = buffer or 65536
        wanted, budget = buffer * (count or 1), self._budget
        if self._buffer:
            raise Refused("the session has begun already")
        if buffer > 2 * MIB or wanted >= 32 * MIB or budget.used + wanted > budget.limit:
            raise Refused(f"no memory for {wanted} bytes of buffers")
        self._buffer, self._reserved = buffer, wanted
        budget.used += wanted

    def _open(self, path: str, kind: int, flags: int) -> bytes:
        vm = self._vm
        if not self._buffer:
            raise Refused("the session has not begun")
        if kind != _DISK or flags not in _READ_ONLY:
            raise Refused("the ticket allows only reading a disk")
        if not (layer := vm.layer_at(path)):
            raise Refused(f"the ticket does not cover {path}")
        live = vm.power != "poweredOff" and any(layer is disk.top for disk in vm.hardware.disks)
        if live or (vm.behaviour.exports_exclude_nfc and vm.is_exported(layer)):
            raise Refused(f"failed to lock {path}")
        handle = random.getrandbits(63)
        self._handles[handle] = layer
        layer.handles += 1
        return struct.pack("<8xQI16xI20x", handle, _DISK, _SECTOR)

    def _allocation(self, handle: int, chunk: int, start: int, count: int) -> tuple[bytes, bytes]:
        layer, behaviour, end = self._layer(handle), self._vm.behaviour, start + chunk * count
        if behaviour.nfc_allocation == "refused":
            raise Refused("the storage has no map of its allocation")
        if not chunk or chunk % _SECTOR or start % _SECTOR or not 0 < count <= _MOST_CHUNKS:
            raise Refused("the chunks are not valid")
        overrun = chunk - 1 if behaviour.nfc_allocation == "answered" else 0
        if end > layer.capacity + overrun:
            raise Refused("the chunks go past the end of the disk")
        ranges = [(start, end)]
        if behaviour.storage == "VMFS":
            ranges = list(layer.content(start, min(end, layer.capacity)).allocated())
        words = -(-count // 32)
        bits = bytearray(4 * words)
        for low, high in rounded(((low - start, high - start) for low, high in ranges), chunk):
            for index in range(low // chunk, high // chunk):
                bits[index // 8] |= 1 << index % 8
        return struct.pack("<Q8xQQQ4xI", handle, chunk, start, count, words), bytes(bits)

    def _read(self, number: int, request: bytes) -> None:
        handle, direction, encoding, offset, length, _, *copies = READ.unpack(request)
        layer, behaviour = self._layer(handle), self._vm.behaviour
        if direction != 1 or encoding not in (messages.VERBATIM, messages.WITHOUT_ZEROS):
            raise Refused("only reads, verbatim or without zeros, are allowed")
        if offset % _SECTOR or length % _SECTOR or copies != [length, length]:
            raise Refused("the read is not in whole sectors")
        if not 0 < length <= behaviour.nfc_longest_read or offset + length > layer.capacity:
            raise Refused("the read is too long")
        if self._overlaps and self._version == 2:
            raise Refused("another read is in flight")
        data = self._fetch(layer, offset, length)
        self._unsent += messages.pieces(number, request, data, self._buffer)
        self._overlaps = self._wire.has_more()
        full = sum(len(body) for _, body in self._unsent) >= _MOST_SHUFFLED
        if full or not (self._overlaps and behaviour.nfc_interleaves):
            self._flush()

    def _fetch(self, layer: Layer, offset: int, length: int) -> bytearray:
        behaviour = self._vm.behaviour
        while not (content := self._admit(layer, offset, length)):
            self._flush()
            if behaviour.nfc_fault == "silent":
                self._wire.hang()
            self._wire.pause(0.02)
        if rate := behaviour.rate:
            self._flush()
            with self._lock:
                seconds = self._vm.nfc.take_turn(layer.image, length / rate)
            self._wire.pause(seconds)
        data = content.read(offset, offset + length)
        if behaviour.nfc_fault == "corrupt":
            data[::_SECTOR] = data[::_SECTOR].translate(_INVERTED)
        return data

    def _admit(self, layer: Layer, offset: int, length: int) -> Content | None:
        """Nothing, if the read has to wait."""
        vm, behaviour, usage = self._vm, self._vm.behaviour, self._vm.nfc
        with self._lock:
            enough = (
                behaviour.hold_nfc_after is not None and usage.served >= behaviour.hold_nfc_after
            )
            if enough or (behaviour.hold_nfc_when_off and vm.power == "poweredOff"):
                usage.held.add(self._wire)
                return None
            usage.held.discard(self._wire)
            if behaviour.nfc_fault == "error":
                raise Refused("the storage failed to read")
            if behaviour.nfc_fault == "silent":
                return None
            vm.workload.catch_up()
            usage.served += length
            return layer.content(offset, offset + length)

    def _flush(self) -> None:
        if self._unsent:
            unsent, self._unsent = self._unsent, []
            random.shuffle(unsent)
            self._wire.send(b"".join(itertools.chain.from_iterable(unsent)))

    def _layer(self, handle: int) -> Layer:
        if handle not in self._handles:
            raise Refused("no file is open with that handle")
        return self._handles[handle]

    def _release(self) -> None:
        with self._lock:
            self._vm.nfc.held.discard(self._wire)
            self._budget.used -= self._reserved
            self._reserved = 0
            while self._handles:
                self._handles.popitem()[1].handles -= 1

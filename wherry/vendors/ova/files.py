"""The file that holds a package: on this machine, on a server, or inside a compressed stream."""

import io
from collections.abc import Callable
from typing import Any, Protocol

from wherry.disks.writer import Read, read_up_to, reading
from wherry.util.units import MIB, human_size
from wherry.vendors.ova.text import BadOva, decode


class File(Protocol):
    length: int | None
    seeks: bool
    """Whether skipping ahead or going back is cheap."""

    def read_at(self, offset: int, size: int) -> bytes:
        """Up to that many bytes, and none only at the end."""


class LocalFile:
    seeks = True

    def __init__(self, file: io.BufferedIOBase) -> None:
        self._file = file
        self.length: int | None = file.seek(0, io.SEEK_END)

    def read_at(self, offset: int, size: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(size)


class Peeked:
    """Keeps its first bytes: to go back for them, some servers would have to be asked again."""

    def __init__(self, file: File, size: int) -> None:
        self._file, self.head = file, read_up_to(reading(file), size)
        self.length, self.seeks = file.length, file.seeks

    def read_at(self, offset: int, size: int) -> bytes:
        return self.head[offset : offset + size] or self._file.read_at(offset, size)


class DecompressedFile:
    """Going back means decompressing it again from its start."""

    length: int | None = None
    seeks = False

    def __init__(self, begin: Callable[[], Read], limit: int) -> None:
        self._begin, self._read, self._position = begin, begin(), 0
        self.limit = limit
        """A read beyond this offset is refused, before anything is decompressed for it."""

    def read_at(self, offset: int, size: int) -> bytes:
        if offset > self.limit:
            message = f"the archive decompresses to more than its limit of {human_size(self.limit)}"
            raise BadOva(message, "LimitExceeded")
        if offset < self._position:
            self._read, self._position = self._begin(), 0
        while True:
            ahead = offset - self._position
            data = self._read(min(ahead, MIB) or size)
            self._position += len(data)
            if not ahead or not data:
                return data


class _Seekable(io.RawIOBase):
    def __init__(self, file: File) -> None:
        self._file, self._position = file, 0

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._file.length or 0)[whence]
        if position < 0:
            raise OSError("seek before the start")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        data = self._file.read_at(self._position, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def as_stream(file: File) -> io.BufferedReader:
    return io.BufferedReader(_Seekable(file))


def is_markup(head: bytes) -> bool:
    return decode(head[:256]).lstrip().startswith("<")

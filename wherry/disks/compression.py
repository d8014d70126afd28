"""Streams that are compressed as a whole, as `disk.qcow2.xz` is."""

import bz2
import gzip
import lzma
import re
import sys
import zlib
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from wherry.disks.errors import BadDisk
from wherry.disks.writer import Read, read_up_to
from wherry.util.units import MIB

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

SUFFIXES = (".gz", ".xz", ".bz2", ".zst")
ZIP_MAGIC = b"PK\3\4"
ERRORS = (EOFError, OSError, zlib.error, lzma.LZMAError, zstd.ZstdError)
"""What the decompressors raise on damaged input."""

_MAGIC = {
    "gzip": b"\x1f\x8b\x08",
    "xz": b"\xfd7zXZ\0",
    "bzip2": b"BZh",
    "zstd": b"\x28\xb5\x2f\xfd",
}
# pzstd begins with a frame of this kind.
_ZSTD_SKIPPABLE = re.compile(rb"[\x50-\x5f]\x2a\x4d\x18")
COMPRESSIONS = tuple(_MAGIC)
# `xz -9` needs 65 MiB. A header may ask for 4 GiB. zstd has a limit of 128 MiB of its own.
_XZ_MEMORY = 256 * MIB
_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "xz": lambda: lzma.LZMADecompressor(lzma.FORMAT_XZ, _XZ_MEMORY),
    "bzip2": bz2.BZ2Decompressor,
    "zstd": zstd.ZstdDecompressor,
}


def compression_of(head: bytes) -> str | None:
    if _ZSTD_SKIPPABLE.match(head):
        return "zstd"
    return next((name for name, magic in _MAGIC.items() if head.startswith(magic)), None)


def without_suffix(name: str) -> str:
    stem, dot, suffix = name.rpartition(".")
    return stem if dot + suffix.lower() in SUFFIXES else name


def decompressed(read: Read, compression: str) -> Read:
    """The stream's checksum is at its end, so only a read to the end shows it to be whole."""
    if compression == "gzip":
        source = SimpleNamespace(read=lambda size: read_up_to(read, size))
        unpack: Read = gzip.GzipFile(fileobj=source, mode="rb").read
    else:
        unpack = _Streams(read, _DECOMPRESSORS[compression]).read

    def checked(size: int) -> bytes:
        try:
            return unpack(size)
        except ERRORS as error:
            raise BadDisk(f"its {compression} stream is truncated or corrupt: {error}") from None

    return checked


class _Streams:
    """Several streams in a row, as parallel compressors write them.

    LZMAFile and BZ2File take a later stream that is damaged for the end of the file.
    """

    def __init__(self, read: Read, decompressor: Callable[[], Any]) -> None:
        self._read, self._new, self._current = read, decompressor, decompressor()

    def read(self, size: int) -> bytes:
        while True:
            packed = b""
            if self._current.eof:
                if not (packed := self._after_padding()):
                    return b""
                self._current = self._new()
            elif self._current.needs_input and not (packed := self._read(MIB)):
                raise EOFError("it ends too soon")
            if data := self._current.decompress(packed, size):
                return bytes(data)

    def _after_padding(self) -> bytes:
        rest: bytes = self._current.unused_data.lstrip(b"\0")
        while not rest and (block := self._read(MIB)):
            rest = block.lstrip(b"\0")
        return rest

"""The files in a zip archive. Each is checked against its CRC when it is read to its end."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from wherry.disks import compression
from wherry.disks.errors import BadDisk
from wherry.disks.writer import Read

# zipfile bounds what it takes from one read for these alone.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


class Zip:
    def __init__(self, file: IO[bytes]) -> None:
        with _translated():
            self._zip = zipfile.ZipFile(file)
        self.sizes: dict[str, int] = {}
        """Of each file, unpacked. macOS adds a ._ file beside each real one."""
        for info in self._zip.infolist():
            if info.filename in self.sizes:
                raise BadDisk(f"the zip archive holds {info.filename[:120]!r} twice")
            if not (info.filename.endswith("/") or f"/{info.filename}".count("/._")):
                self.sizes[info.filename] = info.file_size

    def open(self, name: str) -> Read:
        if self._zip.getinfo(name).compress_type not in _METHODS:
            message = "the zip archive uses a method other than deflate; unpack it"
            raise BadDisk(message, "UnsupportedFormat")
        with _translated():
            member = self._zip.open(name)

        def read(size: int) -> bytes:
            with _translated():
                return member.read(size)

        return read


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    # RuntimeError is its word for a password, and ValueError for an offset before the start.
    except (zipfile.BadZipFile, RuntimeError, ValueError, *compression.ERRORS) as error:
        raise BadDisk(f"the zip archive cannot be read: {str(error)[:200]}") from None

"""Ways in which a disk cannot be read or kept."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wherry.errors import Permanent


class BadDisk(Permanent):
    """The bytes are not a whole, self-contained disk of the format they claim."""

    def __init__(self, message: str, reason: str = "CorruptDisk") -> None:
        super().__init__(reason, message)


class NoSpace(Permanent):
    def __init__(self, directory: Path) -> None:
        super().__init__("SpoolFull", f"no space is left for {directory}; free some, or add more")


@contextmanager
def writing_to(directory: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise NoSpace(directory) from None
        if error.errno == errno.EFBIG:
            raise Permanent(
                "DiskTooLarge", f"the filesystem of {directory} cannot hold a file this large"
            ) from None
        raise

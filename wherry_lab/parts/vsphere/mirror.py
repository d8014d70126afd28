"""A raw file with a disk's content, for tests and people to compare with."""

import os
import threading
from collections.abc import Callable
from pathlib import Path

from wherry_lab.guest import MIB
from wherry_lab.parts.vsphere.content import Content
from wherry_lab.parts.vsphere.extents import Extents, rounded, split


class Mirror:
    """Written only when someone asks, and after the first time only where the disk has changed."""

    def __init__(self) -> None:
        self._stale: Extents | None = None
        self._writing = threading.Lock()

    def note(self, start: int, end: int) -> None:
        if self._stale is not None:
            self._stale.put(start, end, 0)

    def forget(self) -> None:
        self._stale = None

    def refresh(self, path: Path, look: Callable[[], Content], lock: threading.RLock) -> None:
        """`lock` guards the disk. It is not held for the copy, which can take minutes."""
        with self._writing:
            with lock:
                stale = self._stale if path.exists() else None
                if stale is not None and not stale.covered:
                    return
                content, self._stale = look(), Extents()
            try:
                _write(path, content, stale)
            except OSError:
                self.forget()
                raise


def _write(path: Path, content: Content, stale: Extents | None) -> None:
    ranges = content.allocated() if stale is None else ((start, end) for start, end, _ in stale)
    with path.open("wb" if stale is None else "r+b", buffering=0) as file:
        file.truncate(content.capacity)
        for start, end in split(rounded(ranges, 1), MIB):
            os.pwrite(file.fileno(), content.read(start, end), start)

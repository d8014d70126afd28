"""One disk on its way into a directory: its progress, and the means to stop it."""

import hashlib
import io
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from wherry.disks.errors import BadDisk
from wherry.disks.image import Image, RawImage, chunks
from wherry.disks.qcow2 import Qcow2Image
from wherry.disks.sparse import LARGEST_DISK, SparseDisk
from wherry.errors import Transient
from wherry.util.units import MIB, human_size

Read = Callable[[int], bytes]
"""Returns up to that many bytes, and none only at the end."""

IMAGE_FORMATS: dict[str, Callable[[SparseDisk], Image]] = {"qcow2": Qcow2Image, "raw": RawImage}


class DiskWriter:
    """Written by the thread that moves the bytes, and read by whoever reports on it."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.position = 0
        self.size = 0
        self.largest = LARGEST_DISK
        """A source that knows the disk's size lowers this, so that a liar is stopped early."""
        self._stopped = threading.Event()
        self._on_stop: list[Callable[[], object]] = []

    @property
    def percent(self) -> int:
        return min(99, 100 * self.position // self.size) if self.size else 0

    def admit(self, size: int) -> None:
        if size > self.largest:
            limit = f"{self.largest} bytes ({human_size(self.largest)})"
            raise BadDisk(f"the disk has {size} bytes, and may have {limit}", "DiskTooLarge")

    def create(self, size: int) -> SparseDisk:
        self.admit(size)
        self.position, self.size = 0, size
        return SparseDisk.create(self.directory, size)

    def advance(self, position: int) -> None:
        """Note how far into the guest's disk the copy is. Raises once the transfer is stopped."""
        self.position = position
        self.pause(0)

    def pause(self, seconds: float) -> None:
        if self._stopped.wait(seconds):
            raise Transient("Interrupted", "the transfer was stopped")

    def on_stop(self, unblock: Callable[[], object]) -> None:
        """Have `stop` call `unblock`, to break a read that is waiting on a socket."""
        self._on_stop.append(unblock)
        self.pause(0)

    def stop(self) -> None:
        self._stopped.set()
        for unblock in self._on_stop:
            unblock()

    def seal(self, image_format: str, algorithm: str) -> str:
        """Make the disk durable, and return `algorithm:hex` of its image."""
        state = hashlib.new(algorithm)
        with SparseDisk(self.directory) as disk, ThreadPoolExecutor(1) as pool:
            synced = pool.submit(disk.sync)
            for chunk in chunks(IMAGE_FORMATS[image_format](disk)):
                state.update(chunk)
                self.pause(0)
            synced.result()
        return f"{algorithm}:{state.hexdigest()}"


def read_up_to(read: Read, size: int) -> bytes:
    """That many bytes, and fewer only at the end."""
    blocks = []
    while size and (block := read(size)):
        blocks.append(block)
        size -= len(block)
    return b"".join(blocks)


def drain(read: Read) -> None:
    while read(MIB):
        pass


def peek(read: Read, size: int) -> tuple[bytes, Read]:
    """The stream's first bytes, and a `Read` that still begins with them."""
    head = read_up_to(read, size)
    again = io.BytesIO(head)
    return head, lambda count: again.read(count) or read(count)


class Digesting:
    """A `Read` that keeps the digest and the count of what passed through it."""

    def __init__(self, read: Read, algorithm: str) -> None:
        self._read = read
        self._state = hashlib.new(algorithm)
        self.count = 0

    def __call__(self, size: int) -> bytes:
        data = self._read(size)
        self._state.update(data)
        self.count += len(data)
        return data

    def hexdigest(self) -> str:
        return self._state.hexdigest()

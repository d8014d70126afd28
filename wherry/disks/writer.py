"""One disk on its way to where it is kept: its progress, its pace, and the means to stop it."""

import hashlib
import io
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol, Self

from wherry.disks.errors import BadDisk
from wherry.disks.image import Image, RawImage, chunks
from wherry.disks.qcow2 import Qcow2Image
from wherry.disks.resuming import Checkpoint, SeekableFile
from wherry.disks.sparse import LARGEST_DISK, SparseDisk, require_disk_size
from wherry.errors import Transient
from wherry.util.rate import RateLimit
from wherry.util.units import MIB, human_size

Read = Callable[[int], bytes]
"""Returns up to that many bytes, and none only at the end."""

IMAGE_FORMATS: dict[str, Callable[[SparseDisk], Image]] = {"qcow2": Qcow2Image, "raw": RawImage}


class Disk(Protocol):
    """What a decoder writes to. All that it does not write reads as zeros."""

    size: int

    def __enter__(self) -> Self: ...

    def __exit__(self, error: object, /, *_: object) -> None: ...

    def grow(self, size: int) -> None: ...

    def write(self, offset: int, data: bytes | bytearray) -> None:
        """Threads may write at once, each range at most once."""

    def begin_sync(self, start: int, stop: int) -> None:
        """A hint that this range is finished."""


class DiskWriter:
    """Written by the thread that moves the bytes, and read by whoever reports on it.

    This one keeps the disk as a `SparseDisk` in `directory`. One that keeps it elsewhere overrides
    `_new_disk`, and has the directory as scratch.
    """

    resumes = False
    """Whether it has a use for `seekable`."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.position = 0
        self.size = 0
        self.largest = LARGEST_DISK
        """A source that knows the disk's size lowers this, so that a liar is stopped early."""
        self.seekable: SeekableFile | None = None
        """Set by a source if the decoder's stream is this file, byte for byte."""
        self.has_random_access = False
        """Set instead by a source that reads the guest's disk itself, at any offset."""
        self.bandwidth = RateLimit()
        self._stopped = threading.Event()
        self._on_stop: list[Callable[[], object]] = []

    @property
    def percent(self) -> int:
        return min(99, 100 * self.position // self.size) if self.size else 0

    def admit(self, size: int) -> None:
        if size > self.largest:
            limit = f"{self.largest} bytes ({human_size(self.largest)})"
            raise BadDisk(f"the disk has {size} bytes, and may have {limit}", "DiskTooLarge")

    def create(self, size: int) -> Disk:
        self.admit(size)
        require_disk_size(size)
        self.position, self.size = 0, size
        return self._new_disk(size)

    def _new_disk(self, size: int) -> Disk:
        return SparseDisk.create(self.directory, size)

    @contextmanager
    def create_as_file(self, size: int) -> Iterator[SparseDisk]:
        """Like `create`, for another program to write to."""
        with self.create(size) as disk:
            if isinstance(disk, SparseDisk):
                yield disk
                return
            with SparseDisk.create(self.directory, size) as scratch:
                yield scratch
                for offset, data in scratch.clusters_with_data():
                    disk.write(offset, data)
                    self.advance(offset)

    def enlarge(self, size: int) -> None:
        """Add zeros to a disk that has been written."""
        with SparseDisk(self.directory) as disk:
            disk.grow(size)

    def resume(self) -> Checkpoint | None:
        """Before `create`. If it gives a checkpoint, the decoder goes on by reading `seekable`."""
        return None

    def wants_checkpoint(self) -> bool:
        return False

    def checkpoint(self, position: int, decoder_state: Sequence[int] = ()) -> None:
        """The decoder has written all that comes before `position` in its stream."""

    def paced(self, read: Read) -> Read:
        """`read`, held to the bandwidth limit."""

        def limited(size: int) -> bytes:
            data = read(self.bandwidth.portion(size))
            self.pause(self.bandwidth.spend(len(data)))
            return data

        return limited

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


class _ReadsAt(Protocol):
    def read_at(self, offset: int, size: int) -> bytes: ...


def reading(file: _ReadsAt, offset: int = 0) -> Read:
    def read(size: int) -> bytes:
        nonlocal offset
        data = file.read_at(offset, size)
        offset += len(data)
        return data

    return read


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

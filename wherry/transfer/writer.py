"""One disk on its way into a volume, as it is decoded."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Self

from wherry.disks.resuming import Checkpoint
from wherry.disks.sparse import SECTOR, nonzero_pieces
from wherry.disks.writer import Disk, DiskWriter
from wherry.transfer.client import ReconnectingClient
from wherry.transfer.protocol import MOST_EXTENTS, Extent
from wherry.util.units import GIB, MIB, round_up

_BATCH = 2 * MIB
# While the pod flushes one request, the next is on the wire.
_REQUESTS_AT_ONCE = 3
# A device may take its time to punch a hole, and cannot be interrupted.
_ZERO_STEP = 16 * GIB
# Each announcement is a write to the journal.
_LEAST_ANNOUNCED, _MOST_ANNOUNCEMENTS = GIB, 100

_Piece = tuple[int, bytes | bytearray]


class VolumeEraser:
    def __init__(self, client: ReconnectingClient, volume: int) -> None:
        self._client, self._volume = client, volume
        self.size, self.position = client.sizes[volume], 0

    def probe(self) -> None:
        """Raise unless the volume keeps what is written to it. Spoils its first block."""
        data = b"wherry\r\n" * SECTOR
        self._client.write(self._volume, [Extent(0, len(data))], data)

    def erase(self, start: int = 0, stop: int | None = None) -> None:
        """By default up to the volume's end, which may lie beyond the disk's."""
        self.position, stop = start, self.size if stop is None else stop
        while self.position < stop:
            step_end = min(self.position + _ZERO_STEP, stop)
            self.position = self._client.zero(self._volume, self.position, step_end)


class VolumeWriter(DiskWriter):
    """The volume must read as zeros beyond the checkpoint's watermark: holes are not sent."""

    resumes = True

    def __init__(
        self,
        scratch: Path,
        client: ReconnectingClient,
        volume: int,
        checkpoint: Checkpoint | None,
        save: Callable[[Checkpoint | None], object],
        checkpoint_seconds: float,
    ) -> None:
        super().__init__(scratch)
        self._client, self._volume, self._save = client, volume, save
        self._checkpoint_seconds = checkpoint_seconds
        self._checkpoint_at = time.monotonic()
        self._disk: _VolumeDisk | None = None
        self._volume_size = self.largest = client.sizes[volume]
        self._saved = checkpoint
        self.has_resumed = False
        self.will_write_below: Callable[[int], object] = lambda _: None
        """Told before any write goes beyond what it was last told."""
        self._announced = 0
        self._announcing = threading.Lock()

    def resume(self) -> Checkpoint | None:
        if self._saved and self.seekable:
            self.has_resumed = self.seekable.seek(self._saved.position, self._saved.digest_state)
        return self._saved if self.has_resumed else None

    def _new_disk(self, size: int) -> Disk:
        if (unusable := self._saved) and not self.has_resumed:
            self._record(None)
            VolumeEraser(self._client, self._volume).erase(0, unusable.watermark)
        self._disk = _VolumeDisk(self, size, self._saved.watermark if self._saved else 0)
        return self._disk

    def admit(self, size: int) -> None:
        self.largest = min(self.largest, self._volume_size)
        super().admit(size)

    def enlarge(self, size: int) -> None:
        self.admit(size)

    def wants_checkpoint(self) -> bool:
        is_due = time.monotonic() - self._checkpoint_at >= self._checkpoint_seconds
        return is_due and self.seekable is not None

    def checkpoint(self, position: int, decoder_state: Sequence[int] = ()) -> None:
        assert self._disk and self.seekable
        if (digest_state := self.seekable.digest_state_at(position)) is not None:
            self._disk.flush()
            self._record(Checkpoint(position, self._disk.end, digest_state, tuple(decoder_state)))
        self._checkpoint_at = time.monotonic()

    def send(self, pieces: list[_Piece]) -> None:
        pieces.sort(key=lambda piece: piece[0])
        if self._saved and pieces[0][0] < self._saved.watermark:
            # A resumed copy would keep this write, though it may come of a damaged download.
            self._record(None)
        extents: list[Extent] = []
        for offset, data in pieces:
            if extents and sum(extents[-1]) == offset:
                extents[-1] = Extent(extents[-1].offset, extents[-1].length + len(data))
            else:
                extents.append(Extent(offset, len(data)))
        self._announce(sum(extents[-1]))
        self.pause(0)
        self._client.write(self._volume, extents, b"".join(data for _, data in pieces))

    def _announce(self, end: int) -> None:
        with self._announcing:
            if end > self._announced:
                step = max(_LEAST_ANNOUNCED, self._volume_size // _MOST_ANNOUNCEMENTS)
                ahead = max(end, self._saved.watermark if self._saved else 0) + step
                self.will_write_below(bound := min(ahead, self._volume_size))
                self._announced = bound

    def _record(self, checkpoint: Checkpoint | None) -> None:
        self._save(checkpoint)
        self._saved = checkpoint


class _VolumeDisk:
    """Gathers what is not zero into requests. Leaving it waits until all are answered."""

    def __init__(self, writer: VolumeWriter, size: int, end: int) -> None:
        self._writer = writer
        self._pool = ThreadPoolExecutor(_REQUESTS_AT_ONCE, "volume")
        self._lock = threading.Lock()
        self._sending: deque[Future[None]] = deque()
        self._batch: list[_Piece] = []
        self._batch_size = 0
        self.size = round_up(size, SECTOR)
        self.end = end
        """Nothing was written beyond this."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        with self._pool:
            if error is None:
                self.flush()

    def grow(self, size: int) -> None:
        self.size = round_up(size, SECTOR)

    def write(self, offset: int, data: bytes | bytearray) -> None:
        for start, piece in nonzero_pieces(offset, data, self.size):
            with self._lock:
                self._batch.append((start, piece))
                self._batch_size += len(piece)
                self.end = max(self.end, start + len(piece))
                if self._batch_size >= _BATCH or len(self._batch) == MOST_EXTENTS:
                    self._send(leaving=_REQUESTS_AT_ONCE)

    def begin_sync(self, start: int, stop: int) -> None:
        """The pod flushes each request."""

    def flush(self) -> None:
        with self._lock:
            self._send(leaving=0)

    def _send(self, *, leaving: int) -> None:
        if self._batch:
            self._sending.append(self._pool.submit(self._writer.send, self._batch))
            self._batch, self._batch_size = [], 0
        while len(self._sending) > leaving:
            # A failure stays at the head, so that each later call raises it too.
            self._sending[0].result()
            self._sending.popleft()

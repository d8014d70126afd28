"""One disk on its way into a volume, as it is decoded."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Self

from wherry.disks.extents import Extent, append_merging
from wherry.disks.resuming import Checkpoint
from wherry.disks.sparse import SECTOR, nonzero_pieces
from wherry.disks.writer import Disk, DiskWriter
from wherry.transfer.client import ReconnectingClient
from wherry.transfer.pipeline import BATCH, Pipeline
from wherry.transfer.protocol import MOST_EXTENTS
from wherry.util.units import GIB, round_up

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
        if self._saved and self.has_random_access:
            self.has_resumed = not self._saved.digest_state
        elif self._saved and self.seekable:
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
        return is_due and (self.has_random_access or self.seekable is not None)

    def checkpoint(self, position: int, decoder_state: Sequence[int] = ()) -> None:
        assert self._disk
        digest_state = self.seekable.digest_state_at(position) if self.seekable else ""
        if digest_state is not None:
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
            append_merging(extents, Extent(offset, len(data)))
        self._announce(extents[-1].end)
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
        self._pipeline = Pipeline()
        self._lock = threading.Lock()
        self._batch: list[_Piece] = []
        self._batch_size = 0
        self.size = round_up(size, SECTOR)
        self.end = end
        """Nothing was written beyond this."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        with closing(self._pipeline):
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
                if self._batch_size >= BATCH or len(self._batch) == MOST_EXTENTS:
                    self._send()

    def begin_sync(self, start: int, stop: int) -> None:
        """The pod flushes each request."""

    def flush(self) -> None:
        with self._lock:
            self._send()
            self._pipeline.drain()

    def _send(self) -> None:
        batch, self._batch, self._batch_size = self._batch, [], 0
        if batch:
            self._pipeline.submit(partial(self._writer.send, batch))

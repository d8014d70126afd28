"""One disk's part of a pass. Blocking.

It keeps the invariant of `SyncRecord` through a kill at any line. A change id or a watermark is
saved only after the pod has flushed all that it stands for, and the snapshot was seen to exist
still. A step that is half done harms only blocks that the source lists as changed since the saved
change id, and that list only grows.
"""

import random
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from wherry.disks.extents import Extent, clipped, with_holes
from wherry.disks.random_access import Block, RandomAccessDisk, read_blocks
from wherry.disks.sparse import CLUSTER, SECTOR
from wherry.errors import Transient
from wherry.imports.direct.warm_records import SyncRecord
from wherry.imports.warm.snapshots import Snapshot, SnapshotDisk, TrackingReset
from wherry.transfer.patcher import OnDifferences, Pod, VolumePatcher
from wherry.util.rate import RateLimit
from wherry.util.units import MIB, ceil_div, round_up

# One fstrim lists nearly a whole disk as changed. For an area this long, the map is worth a call.
_WORTH_A_MAP = 16 * MIB
_SAMPLED_CLUSTERS, _LEAST_CLUSTERS_FOR_A_SAMPLE = 128, 64

_Parts = Iterable[tuple[Extent, bool]]


@dataclass(kw_only=True)
class DiskSync:
    snapshot: Snapshot
    disk: SnapshotDisk
    pod: Pod
    volume: int
    volume_size: int
    saved: SyncRecord | None
    save: Callable[[SyncRecord], object]
    """Must raise if another attempt has taken over."""
    checkpoint_seconds: float
    bandwidth: RateLimit = field(default_factory=RateLimit)

    read_bytes: int = 0
    repaired: int = 0
    position: int = 0
    """How far the current step has got."""
    started_over: str | None = None
    """Why `catch_up` has had to set the watermark back to 0."""
    _open: ExitStack = field(default_factory=ExitStack)
    _opened: RandomAccessDisk | None = None
    _stopped: threading.Event = field(default_factory=threading.Event)

    @property
    def record(self) -> SyncRecord:
        assert self.saved
        return self.saved

    def stop(self) -> None:
        """From another thread."""
        self._stopped.set()
        if reader := self._opened:
            reader.interrupt()

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Around each step. Leaving it closes the reader, if the step has needed one."""
        try:
            with self._open:
                yield
        finally:
            self._opened = None

    def catch_up(self) -> None:
        """Bring all below the watermark up to the snapshot, or else set the watermark to 0."""
        old, disk = self.saved, self.disk
        if not (old and old.watermark):
            return self._start_over(None)
        if (old.disk_uuid, old.capacity) != (disk.uuid, disk.capacity):
            return self._start_over("the disk was replaced or resized")
        try:
            areas = map(_whole_sectors, self.snapshot.changed_areas(disk, old.change_id))
            self._copy(self._mapped(clipped(areas, Extent(0, old.watermark))))
        except TrackingReset as reset:
            return self._start_over(str(reset))
        return self._save(change_id=disk.change_id)

    def sweep(self, deadline: float | None) -> None:
        """After `catch_up`, move the watermark on until the disk ends or the time is over."""
        if self.record.is_swept:
            return
        rest = Extent.between(self.record.watermark, self.disk.capacity)

        def reached(position: int) -> None:
            if position == rest.end:
                # The new VM sees the whole volume, which may be larger than the disk.
                self._copy([(Extent.between(position, self.volume_size), False)])
            self._save(watermark=position)

        if self.record.holds_earlier_copy:
            in_use = self._reader.allocated(rest)
            self._copy(with_holes(in_use, rest), lambda _: None, reached, deadline)
        else:
            in_use = map(_whole_sectors, self.snapshot.areas_in_use(self.disk, rest.offset))
            self._copy(with_holes(in_use, rest), None, reached, deadline)

    def verify(self, deadline: float | None) -> None:
        """After `catch_up` on a disk that is swept, compare on without asking what has changed."""
        rest = Extent.between(self.record.verified, self.disk.capacity)

        def reached(position: int) -> None:
            if position == rest.end and self.record.has_differed:
                self._fail_verification()
            else:
                self._save(verified=position)

        if rest.length:
            parts = with_holes(self._reader.allocated(rest), rest)
            self._copy(parts, self._note_differences, reached, deadline)

    def compare_sample(self, chance: random.Random) -> None:
        """Of clusters picked at random. A difference counts like a failed verifying sweep."""
        clusters = ceil_div(self.disk.capacity, CLUSTER)
        count = min(_SAMPLED_CLUSTERS, ceil_div(clusters, _LEAST_CLUSTERS_FOR_A_SAMPLE))
        numbers = sorted(chance.sample(range(clusters), count))
        picked = clipped(
            (Extent(n * CLUSTER, CLUSTER) for n in numbers), Extent(0, self.disk.capacity)
        )
        self._copy(((extent, True) for extent in picked), self._note_differences)
        if self.record.has_differed:
            self._fail_verification()

    def _note_differences(self, count: int) -> None:
        """Before the repair, which destroys the evidence."""
        self.repaired += count
        if not self.record.has_differed:
            self._save(has_differed=True)

    def _fail_verification(self) -> None:
        self._save(verified=0, has_differed=False, failed_sweeps=self.record.failed_sweeps + 1)

    def _start_over(self, why: str | None) -> None:
        old, disk, self.started_over = self.saved, self.disk, why
        self.saved = SyncRecord(
            disk_uuid=disk.uuid,
            capacity=disk.capacity,
            change_id=disk.change_id,
            holds_earlier_copy=bool(old and (old.watermark or old.holds_earlier_copy)),
            # A reset is the vendor's cure for tracking that lies, so it gets a new chance.
            failed_sweeps=old.failed_sweeps if old and not why else 0,
        )
        self._save()

    def _mapped(self, areas: Iterable[Extent]) -> _Parts:
        for area in areas:
            if area.length < _WORTH_A_MAP:
                yield area, True
            else:
                yield from with_holes(self._reader.allocated(area), area)

    def _copy(
        self,
        parts: _Parts,
        on_differences: OnDifferences | None = None,
        reached: Callable[[int], None] | None = None,
        deadline: float | None = None,
    ) -> None:
        """`reached` is told, now and then and at the end, up to where all is flushed."""
        position, checked = None, time.monotonic()
        with VolumePatcher(self.pod, self.volume, on_differences) as patcher:
            for block in self._read(parts):
                if (now := time.monotonic()) - checked >= self.checkpoint_seconds:
                    patcher.flush()
                    if reached and position is not None:
                        reached(position)
                    else:
                        self.snapshot.require_intact()
                    checked = time.monotonic()
                patcher.put(block)
                position = self.position = block.extent.end
                if deadline is not None and now >= deadline:
                    break
        if reached and position is not None:
            reached(position)

    def _read(self, parts: _Parts) -> Iterator[Block]:
        def read(extents: Sequence[Extent]) -> Iterator[bytearray]:
            return self._reader.read(extents)  # A disk without changes is never opened.

        for block in read_blocks(read, parts):
            size = len(block.data or b"")
            self.read_bytes += size
            self._pause(self.bandwidth.spend(size))
            yield block

    @property
    def _reader(self) -> RandomAccessDisk:
        if self._opened is None:
            self._opened = self._open.enter_context(self.snapshot.open(self.disk))
            self._pause(0)
        return self._opened

    def _pause(self, seconds: float) -> None:
        if self._stopped.wait(seconds):
            raise Transient("Interrupted", "the pass was stopped")

    def _save(self, **fields: object) -> None:
        self.snapshot.require_intact()
        self.save(record := self.record.model_copy(update=fields))
        self.saved = record


def _whole_sectors(area: Extent) -> Extent:
    return Extent.between(area.offset - area.offset % SECTOR, round_up(area.end, SECTOR))

"""Below the watermark, each block that is not listed as changed equals the source's.

The real `DiskSync` runs against a model of a disk and of a volume, and is killed at any call.
"""

import random
import threading
from contextlib import nullcontext, suppress

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from wherry.disks.extents import Extent, clipped
from wherry.disks.sparse import CLUSTER
from wherry.imports.warm.disk_sync import DiskSync
from wherry.imports.warm.snapshots import SnapshotDisk, TrackingReset
from wherry.transfer.protocol import new_digest

BLOCKS = 12
CAPACITY, VOLUME_SIZE = BLOCKS * CLUSTER, (BLOCKS + 1) * CLUSTER


class Killed(Exception):
    pass


def extent_of(block):
    return Extent(block * CLUSTER, CLUSTER)


def part(data, extent):
    return data[extent.offset : extent.end]


class Source:
    def __init__(self):
        self.chance, self.data, self.allocated = random.Random(0), bytearray(CAPACITY), set()
        self.epoch, self.writes = 0, []
        for block in range(0, BLOCKS, 2):
            self.write(block, "data")

    def write(self, block, kind):
        new = self.chance.randbytes(CLUSTER) if kind == "data" else bytes(CLUSTER)
        self.data[block * CLUSTER : (block + 1) * CLUSTER] = new
        (self.allocated.discard if kind == "discard" else self.allocated.add)(block)
        self.writes.append(block)

    @property
    def change_id(self):
        return f"{self.epoch}/{len(self.writes)}"

    def changed(self, since, until=None):
        epoch, count = map(int, since.split("/"))
        if epoch != self.epoch:
            raise TrackingReset("reset")
        return sorted(set(self.writes[count:until]))


class Snapshot:
    """It is its own reader."""

    def __init__(self, source):
        self._source, self._writes = source, len(source.writes)
        self._data, self._allocated = bytes(source.data), sorted(source.allocated)
        self.disk = SnapshotDisk("0", "uuid", CAPACITY, source.change_id)

    def changed_areas(self, disk, since):
        return map(extent_of, self._source.changed(since, self._writes))

    def areas_in_use(self, disk, start):
        return self.allocated(Extent.between(start, CAPACITY))

    def allocated(self, within):
        return clipped(map(extent_of, self._allocated), within)

    def read(self, extents):
        return (bytearray(part(self._data, extent)) for extent in extents)

    def open(self, disk):
        return nullcontext(self)

    def require_intact(self):
        pass


class Copy:
    """A volume that is born full of noise, its pod, and its record in the journal."""

    def __init__(self):
        self.data, self.record = bytearray(random.Random(1).randbytes(VOLUME_SIZE)), None
        self.calls_left, self._lock = None, threading.Lock()

    def _dies(self):
        with self._lock:
            if self.calls_left is not None:
                self.calls_left -= 1
                return self.calls_left < 0
        return False

    def write(self, volume, extents, data, holes=()):
        dies, data = self._dies(), memoryview(data)
        for extent in extents:
            new, data = data[: extent.length], data[extent.length :]
            # A write that was not answered may have left anything in its range.
            self.data[extent.offset : extent.end] = b"?" * extent.length if dies else new
        for hole in holes:
            self.data[hole.offset : hole.end] = (b"?" if dies else b"\0") * hole.length
        if dies:
            raise Killed

    def hash(self, volume, extents):
        parts = [part(self.data, extent) for extent in extents]
        return [new_digest(one).hexdigest() if one.strip(b"\0") else None for one in parts]

    def save(self, record):
        if self._dies():
            raise Killed
        self.record = record

    def run_pass(self, source, calls=None, is_short=False, sync_class=DiskSync):
        self.calls_left, snapshot = calls, Snapshot(source)
        sync = sync_class(
            snapshot=snapshot,
            disk=snapshot.disk,
            pod=self,
            volume=0,
            volume_size=VOLUME_SIZE,
            saved=self.record,
            save=self.save,
            checkpoint_seconds=0,
        )
        with suppress(Killed), sync.reading():
            sync.catch_up()
            (sync.verify if sync.record.is_swept else sync.sweep)(0 if is_short else None)
        return sync

    def assert_invariant(self, source):
        with suppress(TrackingReset):
            trusted = range(self.record.watermark // CLUSTER) if self.record else ()
            for block in set(trusted) - set(
                source.changed(self.record.change_id) if trusted else ()
            ):
                # Apart from the assertion, or pytest takes a minute to show how the bytes differ.
                is_same = part(self.data, extent_of(block)) == part(source.data, extent_of(block))
                assert is_same, f"block {block} differs"


writes = st.tuples(st.integers(0, BLOCKS - 1), st.sampled_from(["data", "zero", "discard"]))
steps = st.one_of(
    st.tuples(st.just("writes"), st.lists(writes, min_size=1, max_size=5)),
    st.tuples(st.just("pass"), st.tuples(st.none() | st.integers(0, 2 * BLOCKS), st.booleans())),
    st.tuples(st.just("pass"), st.tuples(st.integers(0, 6), st.just(False))),
    st.tuples(st.just("reset"), writes),
)
# The sweep fills a block and dies before it says so. Then the guest discards that block.
DISCARD_ABOVE_THE_WATERMARK = [("pass", (6, False)), ("writes", [(2, "discard")])]


def play(sequence, sync_class=DiskSync):
    source, copy = Source(), Copy()
    for step, detail in sequence:
        if step == "writes":
            for write in detail:
                source.write(*write)
        elif step == "reset":
            source.write(*detail)
            source.epoch += 1
        else:
            # Unless the source has lied, a verifying sweep finds nothing.
            assert not copy.run_pass(source, *detail, sync_class).repaired
        copy.assert_invariant(source)
    copy.run_pass(source, sync_class=sync_class)
    assert copy.data == source.data + bytes(VOLUME_SIZE - CAPACITY)


@settings(max_examples=150)
@example(DISCARD_ABOVE_THE_WATERMARK)
@given(st.lists(steps, max_size=14))
def test_it_holds_through_any_kills_writes_and_resets(sequence):
    play(sequence)


def test_the_judge_notices_a_change_id_that_is_saved_before_its_changes():
    class Hasty(DiskSync):
        def catch_up(self):
            if old := self.saved:
                self.save(old.model_copy(update={"change_id": self.disk.change_id}))
            super().catch_up()

    sequence = [("pass", (None, False)), ("writes", [(1, "data")]), ("pass", (1, False))]
    play(sequence)
    with pytest.raises(AssertionError):
        play(sequence, Hasty)


def test_a_write_that_is_not_listed_is_repaired_and_a_second_is_a_pattern():
    source, copy = Source(), Copy()
    copy.run_pass(source)
    for is_unsound in (False, True):
        source.write(3, "data")
        source.writes.pop()
        assert copy.run_pass(source).repaired == 1
        assert copy.data[:CAPACITY] == source.data
        assert (copy.record.is_verified, copy.record.is_unsound) == (False, is_unsound)

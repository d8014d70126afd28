"""A copy goes on from its checkpoint, and its digest still covers the whole file."""

import hashlib
import io
import random
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.disks import as_xen_orchestra, compress, converted, raw_disk
from tests.support.ova_bench import Bench
from wherry.disks.resuming import SeekableFile
from wherry.errors import BadTransfer, Transient
from wherry.transfer.writer import VolumeEraser, VolumeWriter
from wherry.util.units import MIB
from wherry_lab.images import same_disk, write_vmdk
from wherry_lab.web import Server

SIZE = 96 * MIB
# A grain table covers 32 MiB, so some tables come before a checkpoint and some after it.
DATA = [(MIB * place, 3 * MIB + 512) for place in (0, 30, 40, 62, 70, 92)]
SEEKABLE = {
    "vmware.vmdk": lambda raw: write_vmdk(raw, raw.with_suffix(".vmdk")),
    "qemu.vmdk": lambda raw: converted(raw, "vmdk", "-o", "subformat=streamOptimized"),
    "xen.vmdk": lambda raw: as_xen_orchestra(raw, raw.with_suffix(".vmdk")),
    "disk.raw": lambda raw: raw,
}


class Copy:
    """What outlives an attempt: the volume, and the journal's last checkpoint."""

    def __init__(self, bench, pod, volume):
        self.bench, self.pod, self.volume, self.checkpoint = bench, pod, volume, None
        self.raw = raw_disk(volume.with_name("source.raw"), SIZE, DATA)

    def serve(self, name, data=None, **behaviour):
        data = data or SEEKABLE[name](self.raw).read_bytes()
        members = self.bench.members({name: data}, name, capacity=SIZE, format="")
        self.size = len(data)
        self.download = self.bench.serve(members, **behaviour)

    def attempt(self, dies_at_checkpoint=None):
        client, saved = self.pod.reconnecting(), []

        def save(checkpoint):
            if len(saved) == dies_at_checkpoint:
                raise Transient("Died", "more was written than the last checkpoint says")
            saved.append(checkpoint)
            self.checkpoint = checkpoint

        VolumeEraser(client, 0).erase(self.checkpoint.watermark if self.checkpoint else 0)
        writer = VolumeWriter(self.bench.spool, client, 0, self.checkpoint, save, 0)
        self.download.starts.clear()
        return self.bench.export(writer=writer)

    def dies(self, checkpoints):
        with pytest.raises(Transient, match="more was written"):
            self.attempt(checkpoints)

    def finishes(self):
        digest = self.attempt()
        assert same_disk(self.volume, self.raw)
        return digest


@pytest.fixture
def copy(tmp_path, pod, volume):
    with Server(None) as server:
        yield Copy(Bench(tmp_path, server), pod, volume)


@pytest.mark.parametrize("name", SEEKABLE)
def test_each_attempt_goes_on_where_the_last_was_flushed(copy, name):
    copy.serve(name)
    for _ in range(2):
        before = copy.checkpoint.position if copy.checkpoint else 0
        copy.dies(3)
        assert copy.checkpoint.position > before
    place = copy.checkpoint.position
    assert copy.finishes().startswith("sha")
    assert any(place <= start < copy.size for start in copy.download.starts)
    assert not copy.bench.spool.exists()


def test_damage_from_before_the_checkpoint_is_still_found(copy):
    copy.serve("disk.raw", flips=[2 * MIB] * 3)
    copy.dies(5)
    with pytest.raises(BadTransfer, match="digest"):
        copy.attempt()


def test_a_checkpoint_that_cannot_be_used_is_dropped_with_all_that_it_covers(copy):
    copy.serve("vmware.vmdk")
    copy.dies(4)
    copy.checkpoint = replace(copy.checkpoint, digest_state="md5:")
    copy.raw = raw_disk(copy.raw, SIZE, DATA[2:])
    copy.serve("vmware.vmdk")
    copy.finishes()


@pytest.mark.parametrize("why", ["compressed", "no ranges", "qcow2"])
def test_a_file_that_cannot_be_entered_midway_has_no_checkpoint(copy, why):
    if why == "compressed":
        copy.serve("disk.raw.gz", compress(copy.raw.read_bytes(), "gz"))
    elif why == "qcow2":
        copy.serve("disk.qcow2", converted(copy.raw, "qcow2").read_bytes())
    else:
        copy.serve("vmware.vmdk", ranges=False)
    copy.attempt(dies_at_checkpoint=0)
    assert same_disk(copy.volume, copy.raw)


@pytest.mark.parametrize("driver", ["vdi", "vhdx"])
def test_a_format_that_only_qemu_img_reads_goes_through_scratch(copy, driver):
    copy.serve(f"disk.{driver}", converted(copy.raw, driver).read_bytes())
    copy.finishes()


def test_a_write_below_the_watermark_voids_the_checkpoint(copy):
    copy.serve("disk.raw")
    copy.dies(2)
    saved = []
    writer = VolumeWriter(
        copy.bench.spool, copy.pod.reconnecting(), 0, copy.checkpoint, saved.append, 0
    )
    writer.send([(copy.checkpoint.watermark - 1, b"x")])
    assert saved == [None]


@given(
    st.sampled_from(["md5", "sha1", "sha256", "sha512"]), st.integers(0, 999), st.integers(1, 300)
)
def test_a_digest_goes_on_in_another_reader(algorithm, position, step):
    data = random.Random(0).randbytes(1000)
    first, second = (SeekableFile(lambda at: io.BytesIO(data[at:]).read, algorithm) for _ in "12")
    while first.count <= position:
        first(step)
    assert second.seek(position, first.digest_state_at(position))
    assert second(1000) == data[position:]
    assert second.hexdigest() == hashlib.new(algorithm, data).hexdigest()

"""The disk path, with qemu-img as the oracle."""

import errno
import hashlib
import io
import os
import random
import struct
import tracemalloc
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.disks import as_xen_orchestra, qemu_img, raw_disk
from tests.support.files import SAMPLES
from tests.support.needs import need_upstream
from tests.support.runs import assert_one_line_error, wherry
from wherry.disks.convert import convert
from wherry.disks.errors import BadDisk
from wherry.disks.extents import Extent
from wherry.disks.image import chunks, window
from wherry.disks.qcow2 import Qcow2Image
from wherry.disks.sparse import SparseDisk
from wherry.disks.vmdk import decode_vmdk
from wherry.disks.writer import DiskWriter
from wherry.errors import Permanent
from wherry.util.units import GIB, MIB, TIB
from wherry_lab.guest import make_disk
from wherry_lab.images import same_disk, write_vmdk
from wherry_lab.web import HangUp, Reply, Server


def by_qemu(raw, target):
    qemu_img("convert", "-f", "raw", "-O", "vmdk", "-o", "subformat=streamOptimized", raw, target)
    return target


FLAVOURS = pytest.mark.parametrize(
    "flavour",
    [write_vmdk, by_qemu, as_xen_orchestra, partial(as_xen_orchestra, padding=300 * 1024)],
    ids=["vmware", "qemu", "xo", "xo-padded"],
)


@FLAVOURS
@given(
    sectors=st.one_of(st.integers(1, 600), st.integers(1, 3 * GIB // 512)),
    writes=st.lists(st.tuples(st.integers(-70000, 3 * GIB), st.integers(1, 200_000)), max_size=6),
)
def test_any_disk_converts_to_the_same_bytes(tmp_path, flavour, sectors, writes):
    raw = raw_disk(tmp_path / "in.raw", sectors * 512, writes)
    vmdk = flavour(raw, tmp_path / "in.vmdk")
    for target in (tmp_path / "out.qcow2", tmp_path / "out.raw"):
        assert convert(str(vmdk), target) == sectors * 512
    qemu_img("check", tmp_path / "out.qcow2")
    qemu_img("compare", "-f", "raw", "-F", "qcow2", raw, tmp_path / "out.qcow2")
    assert same_disk(raw, tmp_path / "out.raw")


def test_a_mostly_empty_disk_of_4_tib_takes_little_room_or_memory(tmp_path):
    raw = raw_disk(tmp_path / "in.raw", 4 * TIB, [(0, 999), (TIB + 5, MIB), (-700, 700)])
    vmdk, target = write_vmdk(raw, tmp_path / "in.vmdk"), tmp_path / "out.qcow2"
    tracemalloc.start()
    convert(str(vmdk), target)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    qemu_img("check", target)
    qemu_img("compare", "-f", "raw", "-F", "qcow2", raw, target)
    assert target.stat().st_size < 2 * MIB
    assert peak < 32 * MIB


def test_an_image_with_several_refcount_blocks_is_sound(tmp_path):
    with SparseDisk.create(tmp_path / "spool", 3 * GIB) as disk:
        for offset in range(0, disk.size, 65536):
            disk.write(offset, b"x")
        with (tmp_path / "out.qcow2").open("wb") as file:
            for segment in Qcow2Image(disk).segments():
                file.seek(segment.length, 1) if isinstance(segment, Extent) else file.write(segment)
            file.truncate()
    qemu_img("check", tmp_path / "out.qcow2")


@given(start=st.integers(0, 700_000), length=st.integers(1, 700_000))
def test_a_window_is_a_slice_of_the_image(tmp_path, start, length):
    with SparseDisk.create(tmp_path, 1_000_448) as disk:
        disk.write(100_000, random.Random(1).randbytes(150_000))
        disk.write(1_000_000, b"end")
        image = Qcow2Image(disk)
        whole = b"".join(map(bytes, chunks(image)))
        pieces = [
            os.pread(disk.file.fileno(), part.length, part.offset)
            if isinstance(part, Extent)
            else part
            for part in window(image, start, start + length)
        ]
    assert len(whole) == image.size
    assert b"".join(pieces) == whole[start : start + length]


@FLAVOURS
def test_damage_gives_an_error_or_the_right_disk_never_a_wrong_one(tmp_path, flavour):
    raw = raw_disk(
        tmp_path / "in.raw", 40 * MIB, [(0, 900), (65536, 2000), (33 * MIB, 900), (-1, 1)]
    )
    good, noise = flavour(raw, tmp_path / "in.vmdk").read_bytes(), random.Random(7)
    used = [at for at in range(512, len(good), 512) if any(good[at : at + 512])]
    damaged = [good[:cut] for at in used for cut in (at, at + 13)]
    damaged += [good[:at] + bytes(512) + good[at + 512 :] for at in used]
    for at in [start + noise.randrange(span) for start in used for span in (4, 12, 16, 512)]:
        damaged.append(good[:at] + bytes([good[at] ^ 1 << noise.randrange(8)]) + good[at + 1 :])
    refused = 0
    for stream in damaged:
        try:
            decode_vmdk(io.BytesIO(stream).read, DiskWriter(tmp_path / "spool"))
        except BadDisk:
            refused += 1
        else:
            assert same_disk(raw, tmp_path / "spool/data")
    assert refused > len(damaged) / 2


def test_a_sector_too_many_before_the_tables_does_not_make_an_empty_disk(tmp_path):
    good = by_qemu(raw_disk(tmp_path / "in.raw", MIB, [(0, 9)]), tmp_path / "in.vmdk").read_bytes()
    with pytest.raises(BadDisk, match="do not match its tables"):
        decode_vmdk(
            io.BytesIO(good[:1024] + bytes(512) + good[1024:]).read, DiskWriter(tmp_path / "s")
        )


@pytest.mark.parametrize("name", ["cot-input.vmdk", "cot-blank.vmdk"])
def test_vmdks_from_other_tools_decode(tmp_path, name):
    source = need_upstream("import/ova") / name
    convert(str(source), tmp_path / "out.qcow2")
    qemu_img("compare", source, tmp_path / "out.qcow2")


SMALL = "d52bf032e46e4be3cfe8657bb91d68853408319d437dee16c88df4ede32ba9d2"


@pytest.mark.parametrize(
    ("name", "sha256"),
    [
        (
            "vmdk-progress-marker.vmdk",
            "51a26a38a2da60d7a348dab2cc9f05adf43ef88de868ae981fd8f588dfa6f2f6",
        ),
        ("xo-vmdk.vmdk", SMALL),
        ("xo-vmdk-padded.vmdk", SMALL),
        ("compressed-disk.qcow2.xz", SMALL),
    ],
)
def test_the_samples_give_their_bytes(tmp_path, name, sha256):
    convert(str(SAMPLES / name), tmp_path / "out.raw")
    assert hashlib.sha256((tmp_path / "out.raw").read_bytes()).hexdigest() == sha256


def test_progress_goes_on_over_zeros(tmp_path):
    raw = raw_disk(tmp_path / "in.raw", 100 * MIB, [(0, 9), (90 * MIB, 9)])
    writer = DiskWriter(tmp_path / "spool")
    decode_vmdk(io.BytesIO(write_vmdk(raw, tmp_path / "in.vmdk").read_bytes()).read, writer)
    assert writer.percent == 90


def test_a_disk_that_refers_to_another_file_is_refused(tmp_path):
    raw = raw_disk(tmp_path / "in.raw", MIB, [(0, 10)])
    vmdk = write_vmdk(raw, tmp_path / "in.vmdk", 'parentFileNameHint="base.vmdk"')
    with pytest.raises(BadDisk, match="parent disk"):
        convert(str(vmdk), tmp_path / "out.raw")


def test_an_absurd_capacity_is_refused(tmp_path):
    stream = bytearray(make_disk(tmp_path / "in.raw", MIB, 100).read_bytes())
    struct.pack_into("<Q", stream, 12, 2**60)
    with pytest.raises(BadDisk, match=r"64\.0 TiB"):
        decode_vmdk(io.BytesIO(stream).read, DiskWriter(tmp_path / "spool"))


def test_a_full_filesystem_is_a_clear_error(tmp_path, monkeypatch):
    vmdk = make_disk(tmp_path / "in.raw", 8 * MIB, MIB)

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "pwrite", full)
    with pytest.raises(Permanent, match="no space is left") as failure:
        convert(str(vmdk), tmp_path / "out.raw")
    assert failure.value.reason == "SpoolFull"


def test_the_command_converts_a_url_and_a_cut_download_loses_nothing(tmp_path):
    stream = make_disk(tmp_path / "in.raw", 8 * MIB, MIB).read_bytes()

    def cut():
        yield stream[: len(stream) // 2]
        raise HangUp

    replies = {
        "/moved": Reply(302, headers={"Location": "/disk"}),
        "/disk": Reply(body=stream),
        "/cut": Reply(body=cut()),
    }
    target = tmp_path / "out" / "disk.raw"
    target.parent.mkdir()
    with Server(lambda request: replies.get(request.path, Reply(404))) as server:
        assert wherry("disk", "convert", f"{server.url}/moved", target).returncode == 0
        assert_one_line_error(wherry("disk", "convert", f"{server.url}/cut", target), "broke")
        assert_one_line_error(wherry("disk", "convert", f"{server.url}/absent", target), "404")
    assert same_disk(tmp_path / "in.raw", target)
    assert list(target.parent.iterdir()) == [target]

"""Mangled images: a clear error or the right disk, in bounded memory."""

import io
import random
import subprocess
import tracemalloc

import pytest

from tests.support.disks import converted, qemu_img, raw_disk
from wherry.disks.errors import BadDisk
from wherry.disks.formats import decode_disk
from wherry.disks.writer import DiskWriter
from wherry.util.units import GIB, MIB
from wherry_lab.images import blocks, write_vmdk

_EDGES = [b"\0", b"\1", b"\x80", b"\xff", b"\xff" * 4, b"\xff" * 8, bytes(8), b"\x7f\xff\xff\xff"]


@pytest.fixture
def raw(tmp_path):
    path = raw_disk(tmp_path / "in.raw", MIB, [(0, 40), (-9, 9)])
    with path.open("r+b") as file:
        file.seek(300_000)
        file.write(b"compressible" * 500)
    return path


def survivors(good, places, declared, spool, rounds):
    """Each mutation that decodes, while its disk is in the spool."""
    noise, refused = random.Random(11), 0
    for _ in range(rounds):
        image, at = bytearray(good), noise.choice(places)
        patch = noise.choice([*_EDGES, *[bytes([good[at] ^ 1 << bit]) for bit in range(8)]])
        image[at : at + len(patch)] = patch
        writer = DiskWriter(spool)
        writer.largest = 64 * GIB
        tracemalloc.start()
        try:
            decode_disk(io.BytesIO(image).read, writer, declared)
            decoded = True
        except BadDisk:
            decoded = False
        finally:
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        assert peak < 64 * MIB
        refused += not decoded
        if decoded:
            yield image
    assert 0 < refused < rounds


@pytest.mark.parametrize("options", [(), ("-c",)], ids=["plain", "compressed"])
def test_qcow2_is_refused_or_read_as_qemu_reads_it(tmp_path, raw, options):
    # qcow2 has no checksums, so a changed table can be another sound disk. qemu-img says which.
    good = converted(raw, "qcow2", "-o", "cluster_size=4096", *options).read_bytes()
    entries = [at for at in range(12288, 20480, 8) if any(good[at : at + 8])]
    places = [*range(4, 48), *range(72, 80), *[at + byte for at in entries for byte in range(8)]]
    compared = 0
    for image in survivors(good, places, "qcow2", tmp_path / "spool", 200):
        if int.from_bytes(image[24:32]) % 512:
            continue  # It drops a last, partial sector, which we keep.
        (mangled := tmp_path / "mangled").write_bytes(image)
        try:
            qemu_img("convert", "-f", "qcow2", "-O", "raw", mangled, tmp_path / "qemu.raw")
        except subprocess.CalledProcessError:
            continue  # It also checks what a reader has no use for.
        size = (tmp_path / "qemu.raw").stat().st_size
        assert (tmp_path / "spool/data").stat().st_size == size
        assert list(blocks(tmp_path / "spool/data")) == list(blocks(tmp_path / "qemu.raw"))
        compared += 1
    assert compared > 10


def test_a_vmdk_with_a_mangled_header_or_marker_is_refused_or_unchanged(tmp_path, raw):
    good = write_vmdk(raw, tmp_path / "in.vmdk").read_bytes()
    markers = [at for at in range(65536, len(good), 512) if any(good[at : at + 16])]
    # Not the flags, which would send it to qemu-img.
    places = [*range(12, 80), *[at + byte for at in markers for byte in range(16)]]
    for _ in survivors(good, places, "vmdk", tmp_path / "spool", 600):
        assert list(blocks(tmp_path / "spool/data")) == list(blocks(raw))
        assert (tmp_path / "spool/data").stat().st_size == MIB

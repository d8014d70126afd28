"""Disks that are compressed as a whole."""

import io
import lzma
import struct
import zlib

import pytest

from tests.support.disks import SUFFIXES, compress, converted, raw_disk, zipped
from wherry.disks.convert import convert
from wherry.disks.errors import BadDisk
from wherry.disks.formats import decode_disk, unpacked
from wherry.disks.writer import DiskWriter
from wherry.util.units import MIB, TIB
from wherry_lab.images import same_disk, write_vmdk
from wherry_lab.packages import pack

EACH = pytest.mark.parametrize("suffix", SUFFIXES)


@pytest.fixture
def raw(tmp_path):
    return raw_disk(tmp_path / "in.raw", 3 * MIB, [(0, 900), (2 * MIB, 70_000), (-9, 9)])


def converts(tmp_path, name, data, declared=None):
    (tmp_path / name).write_bytes(data)
    convert(str(tmp_path / name), tmp_path / "out.raw", declared)
    return tmp_path / "out.raw"


@EACH
@pytest.mark.parametrize("driver", ["raw", "qcow2", "vdi"])
def test_a_compressed_disk_gives_the_same_bytes(tmp_path, raw, suffix, driver):
    image = raw if driver == "raw" else converted(raw, driver)
    packed = compress(image.read_bytes(), suffix)
    assert same_disk(raw, converts(tmp_path, f"d.{driver}.{suffix}", packed))
    assert driver == "raw" or same_disk(raw, converts(tmp_path, "download", packed))


@EACH
def test_damage_is_refused_in_any_of_several_streams(tmp_path, raw, suffix):
    """A raw disk has no structure that would show a missing end."""
    first, second = (compress(raw.read_bytes()[at:][: 2 * MIB], suffix) for at in (0, 2 * MIB))
    name = f"d.raw.{suffix}"
    assert same_disk(raw, converts(tmp_path, name, first + second + bytes(8)))
    flipped = second[:900] + bytes([second[900] ^ 1]) + second[901:]
    for damaged in (second[:-3], second[:9000], b"x" + second[1:], flipped):
        with pytest.raises(BadDisk, match="stream is truncated or corrupt"):
            converts(tmp_path, name, first + damaged)


def test_a_raw_disk_that_begins_like_gzip_stays_as_it_is(tmp_path):
    disk = tmp_path / "guest"
    disk.write_bytes(compress(b"the guest wrote this", "gz").ljust(MIB, b"\0"))
    assert same_disk(disk, converts(tmp_path, "d.raw", disk.read_bytes()))
    assert same_disk(disk, converts(tmp_path, "d", disk.read_bytes(), "raw"))


def test_a_name_makes_no_raw_disk_of_what_is_not_one(tmp_path, raw):
    damaged = bytes(512) + compress(raw.read_bytes(), "gz")[512:65536]
    with pytest.raises(BadDisk, match=r"no \.gz file"):
        converts(tmp_path, "d.raw.gz", damaged)
    with pytest.raises(BadDisk, match="tar archive"):
        converts(tmp_path, "d.img.gz", compress(pack([("disk.raw", raw.read_bytes())]), "gz"))


def test_zstd_may_begin_with_a_frame_to_skip(tmp_path, raw):
    packed = b"\x50\x2a\x4d\x18\4\0\0\0size" + compress(raw.read_bytes(), "zst")
    assert same_disk(raw, converts(tmp_path, "d.raw.zst", packed))


def test_a_vmdk_cannot_unfold_into_tables_without_end(tmp_path, raw):
    write_vmdk(raw, vmdk := tmp_path / "d.vmdk")
    head = vmdk.read_bytes()
    start = 512 * int.from_bytes(head[64:72], "little")
    tables = struct.pack("<QII", 1 << 40, 0, 1).ljust(512, b"\0") + bytes(MIB)
    with pytest.raises(BadDisk, match="more tables than"):
        converts(tmp_path, "d.vmdk", head[:start] + tables)


def test_a_zip_archive_with_one_disk_is_read(tmp_path, raw):
    files = {"vm/d.raw": raw.read_bytes(), "__MACOSX/vm/._d.raw": b"x"}
    packed = zipped(files)
    assert same_disk(raw, converts(tmp_path, "d.zip", packed))
    with pytest.raises(BadDisk, match="zip archive cannot be read"):
        converts(tmp_path, "d.zip", packed[:9000] + b"rot" + packed[9003:])
    with pytest.raises(BadDisk, match="holds 2 files"):
        converts(tmp_path, "d.zip", zipped(files | {"other": b""}))


@pytest.mark.parametrize("driver", ["vmdk", "qcow2"])
def test_a_stream_that_unfolds_far_beyond_its_disk_is_left_early(tmp_path, raw, driver):
    image = write_vmdk(raw, tmp_path / "in.vmdk") if driver == "vmdk" else converted(raw, driver)
    stream = io.BytesIO(compress(image.read_bytes(), "gz") + compress(bytes(16 * MIB), "gz") * 200)
    with pytest.raises(BadDisk, match=r"decompresses to more than 70\.0 MiB"):
        decode_disk(
            unpacked(stream.read, TIB, may_be_compressed=True)[1], DiskWriter(tmp_path / "s")
        )
    assert stream.tell() < len(stream.getvalue()) / 10


def test_an_xz_header_cannot_ask_for_gigabytes_of_memory(tmp_path, raw):
    packed = bytearray(lzma.compress(raw.read_bytes(), preset=0))
    packed[16] = 40  # A dictionary of 4 GiB.
    packed[20:24] = zlib.crc32(packed[12:20]).to_bytes(4, "little")
    with pytest.raises(BadDisk, match="Memory usage limit"):
        converts(tmp_path, "d.raw.xz", packed)

"""Every accepted disk format, with qemu-img as the writer."""

import io
import random
import struct

import pytest

from tests.support.disks import compress, converted, qemu_img, raw_disk
from wherry.disks.convert import convert
from wherry.disks.errors import BadDisk
from wherry.disks.formats import decode_disk
from wherry.disks.writer import DiskWriter
from wherry.util.units import MIB
from wherry_lab.images import image_to_raw, same_disk

OURS = {
    "qcow2": ("qcow2",),
    "qcow2-v2": ("qcow2", "-o", "compat=0.10"),
    "qcow2-compressed": ("qcow2", "-c"),
    "qcow2-small-clusters": ("qcow2", "-c", "-o", "cluster_size=512"),
    "qcow2-large-clusters": ("qcow2", "-o", "cluster_size=2M"),
    "qcow2-preallocated": ("qcow2", "-o", "preallocation=metadata"),
    "vmdk-stream": ("vmdk", "-o", "subformat=streamOptimized"),
}
BY_QEMU = {
    "qcow2-zstd": ("qcow2", "-c", "-o", "compression_type=zstd"),
    "qcow2-subclusters": ("qcow2", "-o", "extended_l2=on"),
    "vmdk-sparse": ("vmdk",),
    "vdi": ("vdi",),
    "vhd": ("vpc", "-o", "force_size=on"),
    "vhdx": ("vhdx",),
    "qed": ("qed",),
}


@pytest.fixture
def raw(tmp_path):
    path = raw_disk(tmp_path / "in.raw", 9 * MIB + 512, [(0, 900), (3 * MIB - 5, 99_000), (-9, 9)])
    with path.open("r+b") as file:
        file.seek(MIB)
        file.write(b"compressible " * 20_000)
    return path


def decode(data, directory, declared=None):
    stream = io.BytesIO(data)
    decode_disk(lambda size: stream.read(min(size, 50_001)), DiskWriter(directory), declared)
    assert not stream.read()
    assert sorted(path.name for path in directory.iterdir()) == ["data", "map"]
    return directory / "data"


@pytest.mark.parametrize("name", OURS | BY_QEMU)
def test_each_format_gives_the_same_disk(tmp_path, raw, name):
    convert(str(converted(raw, *(OURS | BY_QEMU)[name])), tmp_path / "out.qcow2")
    image_to_raw(tmp_path / "out.qcow2", tmp_path / "out.raw")
    assert same_disk(raw, tmp_path / "out.raw")


@pytest.mark.parametrize("name", OURS | BY_QEMU)
def test_without_qemu_img_ours_decode_and_the_rest_say_so(tmp_path, raw, name, monkeypatch):
    image = converted(raw, *(OURS | BY_QEMU)[name]).read_bytes()
    monkeypatch.setenv("PATH", "")
    if name in OURS:
        assert same_disk(raw, decode(image, tmp_path / "spool"))
    else:
        with pytest.raises(BadDisk, match="needs qemu-img, which is not installed"):
            decode(image, tmp_path / "spool")


@pytest.mark.parametrize("name", OURS | BY_QEMU)
def test_a_truncated_image_is_refused(tmp_path, raw, name):
    image = converted(raw, *(OURS | BY_QEMU)[name]).read_bytes()
    with pytest.raises(BadDisk):
        decode(image[: len(image.rstrip(b"\0")) * 3 // 4], tmp_path / "spool")
    assert not (tmp_path / "spool/staged").exists()


def test_what_a_killed_workers_qemu_img_still_writes_does_no_harm(tmp_path, raw):
    image, spool = converted(raw, "vdi").read_bytes(), tmp_path / "spool"
    with decode(image, spool).open("r+b") as orphan:
        decode(image, spool)
        orphan.write(b"late")
    assert same_disk(raw, spool / "data")


def test_a_raw_disk_stays_raw_whatever_its_guest_wrote_first(tmp_path, raw):
    image = converted(raw, "qcow2")
    assert same_disk(image, decode(image.read_bytes(), tmp_path / "spool", "raw"))


@pytest.mark.parametrize("declared", ["qcow2", "vmdk", "vdi", "vhd", "vhdx", "qed", "ploop"])
def test_a_disk_that_is_not_what_it_is_declared_to_be_is_refused(tmp_path, raw, declared):
    with pytest.raises(BadDisk, match=f"(?i){declared}"):
        decode(raw.read_bytes(), tmp_path / "spool", declared)


@pytest.mark.parametrize(
    "options",
    [
        ("qcow2", "-F", "raw", "-b", "in.raw"),
        ("qcow2", "-o", "data_file={}/other.raw"),
        ("qed", "-F", "raw", "-b", "in.raw"),
        ("vmdk", "-F", "vmdk", "-b", "in.vmdk"),
        ("vmdk", "-o", "subformat=monolithicFlat"),
        ("vmdk", "-o", "subformat=twoGbMaxExtentSparse"),
    ],
    ids=" ".join,
)
def test_a_disk_that_refers_to_another_file_is_refused(tmp_path, raw, options):
    converted(raw, "vmdk")
    qemu_img("create", "-f", *[word.format(tmp_path) for word in options], tmp_path / "top", "9M")
    with pytest.raises(BadDisk) as refusal:
        decode((tmp_path / "top").read_bytes(), tmp_path / "spool")
    assert refusal.value.reason == "ExternalReference"


def test_a_small_qcow2_cannot_unfold_by_using_one_cluster_many_times(tmp_path):
    image = bytearray(
        converted(raw_disk(tmp_path / "in.raw", 512 * MIB, [(0, 9)]), "qcow2").read_bytes()
    )
    (l1,) = struct.unpack_from(">Q", image, 40)
    l2 = struct.unpack_from(">Q", image, l1)[0] & (1 << 56) - 1
    image[l2 : l2 + 65536] = image[l2 : l2 + 8] * 8192
    with pytest.raises(BadDisk, match="overlap"):
        decode(image, tmp_path / "spool")


@pytest.mark.parametrize("name", ["noise.vmdk", "noise", "page.img", "page.raw", "empty.raw"])
def test_a_file_that_is_no_disk_is_refused(tmp_path, name):
    contents = {"noise": random.Random(1).randbytes(MIB), "page": b"<html>", "empty": b""}
    (tmp_path / name).write_bytes(contents[name.partition(".")[0]])
    with pytest.raises(BadDisk, match=r"not a disk|empty"):
        convert(str(tmp_path / name), tmp_path / "out.qcow2")
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_raw_disk_is_known_by_its_name_its_boot_sector_or_the_flag(tmp_path, raw):
    convert(str(raw), tmp_path / "by-name.raw")
    assert same_disk(raw, tmp_path / "by-name.raw")
    plain = raw.rename(tmp_path / "disk")
    convert(str(plain), tmp_path / "by-flag.raw", "raw")
    assert same_disk(plain, tmp_path / "by-flag.raw")
    with plain.open("r+b") as file:
        file.write(bytes(510) + b"\x55\xaa")
    convert(str(plain), tmp_path / "by-sector.raw")
    assert same_disk(plain, tmp_path / "by-sector.raw")


@pytest.mark.parametrize("name", ["in.vhd", "in.vhdfixed", "in.img", "in.bin", "in.img.gz"])
def test_a_vhd_of_fixed_size_loses_its_footer(tmp_path, raw, name):
    image = converted(raw, "vpc", "-o", "subformat=fixed,force_size=on").read_bytes()
    (tmp_path / name).write_bytes(compress(image, "gz") if name.endswith("gz") else image)
    convert(str(tmp_path / name), tmp_path / "out.raw")
    assert same_disk(raw, tmp_path / "out.raw")


def test_a_disk_that_is_declared_raw_keeps_a_last_sector_that_looks_like_a_footer(tmp_path, raw):
    image = converted(raw, "vpc", "-o", "subformat=fixed,force_size=on")
    assert same_disk(image, decode(image.read_bytes(), tmp_path / "spool", "raw"))


@pytest.mark.parametrize("subformat", ["dynamic", "fixed"])
@pytest.mark.parametrize("creator", [b"vbox", b"wa\0\0", b"vpc ", b"tap\0", b"win "])
def test_a_vhd_has_the_size_that_it_states_whatever_its_geometry(tmp_path, raw, subformat, creator):
    image = bytearray(
        converted(raw, "vpc", "-o", f"subformat={subformat},force_size=on").read_bytes()
    )
    footer = image[-512:]
    footer[28:32], footer[56:68] = creator, struct.pack(">HBB4sI", 271, 4, 17, footer[60:64], 0)
    assert raw.stat().st_size > 271 * 4 * 17 * 512
    footer[64:68] = struct.pack(">I", ~sum(footer) & 0xFFFFFFFF)
    image[-512:] = footer
    if subformat == "dynamic":
        image[:512] = footer
    assert same_disk(raw, decode(image, tmp_path / "spool", "vhd"))

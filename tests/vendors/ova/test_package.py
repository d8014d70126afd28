"""Archives of every shape, from a file and from servers with and without Range."""

import gzip
import hashlib
import io
import random
import tarfile
import unicodedata

import pytest

from tests.support.disks import SUFFIXES, compress, converted, zipped
from tests.support.files import SAMPLES
from tests.support.ova_bench import SIZE, SPEC
from wherry.disks.writer import DiskWriter
from wherry.errors import BadTransfer, Permanent
from wherry.vendors.ova.archive import MOST_MEMBERS
from wherry.vendors.ova.files import LocalFile
from wherry.vendors.ova.package import Package
from wherry_lab.guest import MIB, make_disk
from wherry_lab.images import blocks, same_disk
from wherry_lab.packages import descriptor, manifest, pack

RANGES = pytest.mark.parametrize("ranges", [True, False], ids=["ranges", "no-ranges"])


def chunked(name, data, size):
    return {f"{name}.{at // size:09}": data[at : at + size] for at in range(0, len(data), size)}


@RANGES
@pytest.mark.parametrize("order", ["012", "021", "102", "120", "201", "210"])
def test_members_may_come_in_any_order(bench, ranges, order):
    listed = list(bench.members().items())
    digest = bench.gives_the_disk(pack(listed[int(index)] for index in order), ranges=ranges)
    assert digest == f"sha256:{hashlib.sha256(bench.vmdk).hexdigest()}"
    if not ranges and order.index("0") < order.index("2"):
        assert bench.server.handle.starts == [0]


@RANGES
@pytest.mark.parametrize("sized", [True, False])
def test_a_disk_may_be_compressed_and_in_chunks(bench, ranges, sized):
    stored = gzip.compress(bench.vmdk, 1)
    disk = {"compression": "gzip", "chunkSize": 700_000} | ({"size": len(stored)} if sized else {})
    archive = bench.members(chunked("d.vmdk", stored, 700_000), **disk)
    bench.gives_the_disk(archive, ranges=ranges)
    assert ranges or bench.server.handle.starts == [0]
    bench.gives_the_disk(dict(reversed(archive.items())), ranges=ranges)
    archive["vm.mf"] = manifest({"d.vmdk.000000001": b"other"})
    with pytest.raises(BadTransfer, match="000000001"):
        bench.gives_the_disk(archive, ranges=ranges)
    archive["vm.mf"] = manifest({"d.vmdk": stored}, "sha1")
    assert bench.gives_the_disk(archive, ranges=ranges).startswith("sha1:")


@pytest.mark.parametrize("flavour", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
@pytest.mark.parametrize(
    ("href", "name"),
    [
        ("my%20disk%20(1).vmdk", "my disk (1).vmdk"),
        ("100%25.vmdk", "100%25.vmdk"),
        ("ディスク-é.vmdk", unicodedata.normalize("NFD", "ディスク-é.vmdk")),
        ("x" * 200 + ".vmdk", "x" * 200 + ".vmdk"),
    ],
    ids=["encoded", "literal", "decomposed", "long"],
)
def test_names_are_found_however_they_are_spelt(bench, flavour, href, name):
    archive = {"._vm.ovf": b"\0\5\x16\7"} | bench.members({name: bench.vmdk}, href)
    nested = ((f"./folder/{name}", data) for name, data in archive.items())
    assert bench.gives_the_disk(pack(nested, flavour))


def test_a_package_without_a_manifest_is_imported_with_a_warning(bench):
    archive = bench.members()
    del archive["vm.mf"]
    assert bench.gives_the_disk(archive) is None
    vm = Package(LocalFile(io.BytesIO(pack(archive.items())))).describe()
    assert [finding.reason for finding in vm.findings] == ["Unverified"]


@pytest.mark.parametrize("driver", ["raw", "qcow2", "vdi", "vmdk"])
def test_other_disk_formats_are_converted(bench, driver):
    image = bench.raw if driver == "raw" else converted(bench.raw, driver)
    bench.gives_the_disk(bench.members({image.name: image.read_bytes()}, image.name, format=""))


def test_a_capacity_beyond_the_image_enlarges_the_disk(bench):
    bench.serve(bench.members(capacity=2 * SIZE))
    bench.export()
    assert (bench.spool / "data").stat().st_size == 2 * SIZE
    assert list(blocks(bench.spool / "data")) == list(blocks(bench.raw))


@RANGES
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_the_archive_or_a_disk_may_be_compressed(bench, ranges, suffix):
    for listed in (list(bench.members().items()), list(reversed(bench.members().items()))):
        assert bench.gives_the_disk(compress(pack(listed), suffix), ranges=ranges)
    for href in ("d.vmdk", f"d.vmdk.{suffix}"):
        archive = bench.members({href: compress(bench.vmdk, suffix)}, href)
        assert bench.gives_the_disk(archive, ranges=ranges)


@pytest.mark.parametrize("suffix", [*SUFFIXES, "zip"])
def test_with_no_manifest_a_compressed_archives_own_checksum_finds_damage(bench, suffix):
    archive = bench.members({"d.raw": bench.raw.read_bytes()}, "d.raw", format="")
    del archive["vm.mf"]
    good = zipped(archive) if suffix == "zip" else compress(pack(archive.items()), suffix)
    bench.gives_the_disk(good)
    with pytest.raises(Permanent, match=r"corrupt|CRC"):
        bench.gives_the_disk(good[:MIB] + bytes([good[MIB] ^ 1]) + good[MIB + 1 :])


def test_a_zip_may_hold_the_files_or_the_ova(bench):
    assert bench.gives_the_disk(zipped(bench.members()))
    assert bench.gives_the_disk(zipped({"README": b"", "vm.ova": pack(bench.members().items())}))
    with pytest.raises(Permanent, match="allows Range"):
        bench.gives_the_disk(zipped(bench.members()), ranges=False)


def test_a_compressed_archive_is_refused_before_it_unfolds_past_its_limit(bench):
    filler = tarfile.TarInfo("filler")
    filler.size = 17 << 30
    packed = io.BytesIO(compress(filler.tobuf(), "gz") + compress(bytes(16 * MIB), "gz") * 100)
    with pytest.raises(Permanent, match=r"more than its limit of 16\.0 GiB"):
        Package(LocalFile(packed))
    assert packed.tell() < MIB


@RANGES
@pytest.mark.parametrize(
    ("disk", "reason"),
    [
        ({"size": 5}, "SizeMismatch"),
        ({"size": SIZE}, "SizeMismatch"),
        ({"capacity": MIB}, "CapacityMismatch"),
    ],
)
def test_a_misstated_size_is_a_warning_when_the_disk_is_whole(bench, ranges, disk, reason):
    bench.gives_the_disk(bench.members(**disk), ranges=ranges)
    vm = bench.describe()
    assert ([finding.reason for finding in vm.findings], vm.disks[0].capacity) == ([reason], SIZE)


@pytest.mark.parametrize("driver", ["raw", "qcow2", "vdi", "vpc", "qed", "vmdk"])
def test_the_disk_itself_tells_a_capacity_that_is_understated(bench, driver):
    exact = ("-o", "force_size=on") * (driver == "vpc")
    image = bench.raw if driver == "raw" else converted(bench.raw, driver, *exact)
    files = {image.name: image.read_bytes()}
    bench.gives_the_disk(
        bench.members(files, image.name, format="raw" * (driver == "raw"), capacity=MIB)
    )
    assert bench.describe().disks[0].capacity == SIZE


@RANGES
@pytest.mark.parametrize("listed", [True, False], ids=["manifest", "no-manifest"])
@pytest.mark.parametrize("driver", ["stream", "raw", "qcow2", "vdi", "vpc", "qed", "vmdk"])
def test_no_leniency_lets_a_cut_disk_through(bench, ranges, listed, driver):
    made = {"stream": bench.raw.with_suffix(".vmdk"), "raw": bench.raw}
    image = made.get(driver) or converted(bench.raw, driver)
    whole = image.read_bytes()
    archive = bench.members({image.name: whole}, image.name, format="", size=len(whole))
    if not listed:
        del archive["vm.mf"]
    for length in (len(whole.rstrip(b"\0")) - 70_000, len(whole) // 2, 70_000):
        bench.serve(archive | {image.name: whole[: length // 512 * 512]}, ranges=ranges)
        with pytest.raises((Permanent, BadTransfer)):
            bench.describe()
            bench.export()


def test_a_cut_raw_disk_is_refused_when_its_capacity_is_understated_too(bench):
    half = {"d.raw": bench.raw.read_bytes()[: SIZE // 2]}
    archive = bench.members(half, "d.raw", format="raw", size=SIZE, capacity=MIB)
    del archive["vm.mf"]
    bench.serve(archive)
    with pytest.raises(Permanent, match="truncated"):
        bench.describe()


@RANGES
def test_a_last_part_that_only_the_manifest_has_is_missed(bench, ranges):
    parts = chunked("d.vmdk", bench.vmdk, len(bench.vmdk) // 2 + 1)
    archive = bench.members(parts, size=len(bench.vmdk))
    del archive["d.vmdk.000000001"]
    bench.serve(archive, ranges=ranges)
    for read in (bench.describe, bench.export):
        with pytest.raises(Permanent, match="which its manifest lists"):
            read()


def test_a_name_may_come_twice_if_the_descriptor_has_no_use_for_it(bench):
    listed = list(bench.members().items())
    assert bench.gives_the_disk(pack([("pad", b""), *listed, ("pad", b"x")]))
    with pytest.raises(Permanent, match=r"'d\.vmdk' twice"):
        bench.gives_the_disk(pack([*listed, ("d.vmdk", b"other")]))


def _with_header(kind, size):
    info = tarfile.TarInfo("x")
    info.type, info.size = kind, size
    return info.tobuf(tarfile.GNU_FORMAT) + bytes(size)


DAMAGE = {
    "no .ovf descriptor": lambda b: {"d.vmdk": b.vmdk},
    "lacks the disk": lambda b: b.members({}),
    "'vm.ovf' does not match": lambda b: b.members() | {"vm.mf": manifest({"vm.ovf": b""})},
    "VMDK is truncated": lambda b: b.members({"d.vmdk": b.vmdk[:MIB]}),
    "is truncated: 1048576 of": lambda b: b.members({"d.vmdk": bytes(MIB)}, format="raw"),
    "truncated within 'd.vmdk'": lambda b: pack(b.members().items())[:MIB],
    "damaged at byte": lambda b: pack(b.members().items()).replace(b"vm.mf\0", b"vm.mg\0"),
    "gzip stream": lambda b: b.members(compression="gzip"),
    "far more than the disk": lambda b: b.members({"d.vmdk": b.vmdk + bytes(90 * MIB)}),
    "numbered parts": lambda b: b.members({f"d.vmdk.00000000{n}": b.vmdk for n in range(2)}),
    "may have 8388608 bytes": lambda b: b.members(
        {"d.vmdk": gzip.compress(bytes(3 * SIZE))}, format="raw", compression="gzip"
    ),
    "not a VMDK": lambda b: b.members({"d.vmdk": b.raw.read_bytes()}),
    "refers to other files": lambda b: b.members({"d.vmdk": b'createType="vmfs"\nRW 1 FLAT "x" 0'}),
    "outside the package": lambda b: b.members(href="../d.vmdk"),
    "twice": lambda b: pack([("vm.ovf", b.members()["vm.ovf"]), *b.members().items()]),
    "limit of 4 MiB": lambda b: {"vm.ovf": bytes(4 * MIB + 1)},
    "limit of 10000 members": lambda b: _with_header(tarfile.DIRTYPE, 0) * (MOST_MEMBERS + 1),
    "extended header": lambda b: _with_header(tarfile.XHDTYPE, MIB),
    "web page": lambda b: b"<html>Please log in</html>",
    "gzip stream is truncated": lambda b: gzip.compress(pack(b.members().items()), 1)[:MIB],
}


@RANGES
@pytest.mark.parametrize("cause", DAMAGE)
def test_a_damaged_package_is_refused_with_its_cause(bench, ranges, cause):
    bench.serve(DAMAGE[cause](bench), ranges=ranges)
    with pytest.raises(Permanent) as refusal:
        bench.export()
    assert cause in refusal.value.message


def test_a_link_in_the_archive_is_never_followed(bench):
    link = tarfile.TarInfo("d.vmdk")
    link.type, link.linkname = tarfile.SYMTYPE, str(bench.raw.with_suffix(".vmdk"))
    bench.serve(link.tobuf() + pack(bench.members({}).items()))
    with pytest.raises(Permanent, match="lacks the disk"):
        bench.export()


async def test_a_disk_is_exported_by_its_id_whichever_release_put_them_in_order(bench):
    files = {f"img{index}": bytes([index + 1]) * 512 for index in range(2)}
    text = (SAMPLES / "ovirt-devices.ovf").read_text().replace("byte * 2^30", "byte * 2^9")
    text = text.replace("http://www.gnome.org/~markmc/qcow-image-format.html", "raw")
    bench.serve({"vm.ovf": text.replace('"COW"', '"RAW"').encode()} | files)
    vm = await bench.source().describe(SPEC)
    assert [disk.id for disk in vm.disks] == ["disk1", "disk0"]
    as_first_released = {"id": vm.id.removesuffix("-reordered"), "disks": vm.disks[::-1]}
    assert as_first_released["id"] != vm.id
    for planned, first in ((vm, "img1"), (vm.model_copy(update=as_first_released), "img0")):
        await bench.source().export(planned, 0, SPEC, DiskWriter(bench.spool), None)
        assert (bench.spool / "data").read_bytes().startswith(files[first])


def test_a_mangled_archive_gives_an_error_or_the_right_disk(tmp_path):
    vmdk = make_disk(tmp_path / "in.raw", MIB, 600).read_bytes()
    text = descriptor("vm", [{"href": "é.vmdk", "capacity": MIB}]).encode()
    files = {"vm.ovf": text, "é.vmdk": vmdk}
    good, noise, refused = pack([*files.items(), ("vm.mf", manifest(files))]), random.Random(3), 0
    used = [at for at, byte in enumerate(good) if byte]
    for _ in range(400):
        at = noise.choice(used)
        rest = noise.choice([b"", noise.randbytes(1) + good[at + 1 :], good[at + 512 :]])
        try:
            Package(LocalFile(io.BytesIO(good[:at] + rest))).export(
                0, DiskWriter(tmp_path / "spool")
            )
        except (Permanent, BadTransfer):
            refused += 1
        else:
            assert same_disk(tmp_path / "in.raw", tmp_path / "spool/data")
    assert refused > 300

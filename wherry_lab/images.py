"""The lab's own writers and readers of disk images, apart from the product's."""

import errno
import os
import struct
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import deflate

from wherry_lab.base import LabError

GRAIN = 65536

_SECTOR = 512
_TABLE = 512
_PROGRESS = 4
_NOISE = 4 * GRAIN
_VMDK = struct.Struct("<4sIIQQQQIQQQ?4sH")
_MARKER = struct.Struct("<QII")
_OFFSET = 0x00FFFFFFFFFFFE00


def blocks(path: Path, size: int = GRAIN) -> Iterator[tuple[int, bytes]]:
    """The aligned blocks of a sparse file that are not all zeros, with their offsets."""
    with path.open("rb", buffering=0) as file:
        offset = 0
        while (start := _next_data(file.fileno(), offset)) is not None:
            offset = start // size * size
            data = os.pread(file.fileno(), size, offset)
            if data != bytes(len(data)):
                yield offset, data
            offset += size


def data_ranges(path: Path) -> Iterator[tuple[int, int]]:
    """The start and end of each part of a sparse file that is not a hole."""
    with path.open("rb", buffering=0) as file:
        end = 0
        while (start := _next_data(file.fileno(), end)) is not None:
            yield start, (end := os.lseek(file.fileno(), start, os.SEEK_HOLE))


def _next_data(descriptor: int, offset: int) -> int | None:
    try:
        return os.lseek(descriptor, offset, os.SEEK_DATA)
    except OSError as error:
        if error.errno == errno.ENXIO:
            return None
        raise


def same_disk(one: Path, other: Path) -> bool:
    ours, theirs = blocks(one), blocks(other)
    equal = all(block == next(theirs, None) for block in ours) and next(theirs, None) is None
    return equal and one.stat().st_size == other.stat().st_size


def copy_sparse(source: Path, target: Path) -> None:
    with target.open("wb") as file:
        file.truncate(source.stat().st_size)
        for offset, data in blocks(source):
            os.pwrite(file.fileno(), data, offset)


def fill_with_noise(path: Path, size: int) -> None:
    """All of a small file. A large one gets 256 stripes, of which the last ends with it."""
    noise = os.urandom(_NOISE)
    with path.open("wb") as file:
        file.truncate(size)
        for offset in (*range(0, size, max(_NOISE, size // 256)), max(0, size - _NOISE)):
            os.pwrite(file.fileno(), noise[: size - offset], offset)


def write_vmdk(raw: Path, target: Path, descriptor_extra: str = "") -> Path:
    with target.open("wb") as file:
        file.writelines(vmdk_stream(raw.stat().st_size, blocks(raw), descriptor_extra))
    return target


def vmdk_stream(
    capacity: int, grains: Iterable[tuple[int, bytes]], descriptor_extra: str = ""
) -> Iterator[bytes]:
    """A streamOptimized VMDK as VMware writes it: grains, tables, directory, footer, and
    a progress marker wherever it skips zeros."""
    sectors, position = capacity // _SECTOR, 0

    def header(directory: int) -> bytes:
        fields = (b"KDMV", 3, 0x30001, sectors, 128, 1, 1, _TABLE, 0, directory, 128)
        return _VMDK.pack(*fields, False, b"\n \r\n", 1)

    def padded(data: bytes) -> bytes:
        nonlocal position
        position += -(-len(data) // _SECTOR)
        return data + bytes(-len(data) % _SECTOR)

    def metadata(kind: int, body: bytes) -> bytes:
        return padded(_MARKER.pack(-(-len(body) // _SECTOR), 0, kind)) + padded(body)

    def flush() -> Iterator[bytes]:
        if any(table):
            directory[current] = position + 1
            yield metadata(1, struct.pack(f"<{_TABLE}I", *table))

    descriptor = (
        "# Disk DescriptorFile\nversion=1\nCID=1a2b3c4d\nparentCID=ffffffff\n"
        f'createType="streamOptimized"\n{descriptor_extra}\nRDONLY {sectors} SPARSE "disk.vmdk"\n'
    )
    directory = [0] * -(-sectors * _SECTOR // (GRAIN * _TABLE))
    yield padded(header(2**64 - 1)) + padded(descriptor.encode().ljust(127 * _SECTOR, b"\0"))
    current, table, reached = 0, [0] * _TABLE, 0
    for offset, data in grains:
        if offset > reached:
            yield padded(struct.pack("<QIIQ", 0, 0, _PROGRESS, offset // _SECTOR))
        reached = offset + GRAIN
        number, index = divmod(offset // GRAIN, _TABLE)
        if number != current:
            yield from flush()
            current, table = number, [0] * _TABLE
        packed, table[index] = zlib.compress(data, 1), position
        yield padded(struct.pack("<QI", offset // _SECTOR, len(packed)) + packed)
    yield from flush()
    footer = header(position + 1)
    yield metadata(2, struct.pack(f"<{len(directory)}I", *directory))
    yield metadata(3, footer) + bytes(_SECTOR)


def inspect_disk(path: Path) -> tuple[int, bool]:
    """The capacity of a streamOptimized VMDK or a raw disk, and whether it is the VMDK."""
    try:
        with path.open("rb") as file:
            head, size = file.read(_VMDK.size), file.seek(0, os.SEEK_END)
    except OSError as error:
        raise LabError(f"{path}: {error.strerror}") from None
    if len(head) == _VMDK.size and head[:4] == b"KDMV" and _VMDK.unpack(head)[2] & 0x20000:
        return int(_VMDK.unpack(head)[3] * _SECTOR), True
    if not size or size % _SECTOR or head.startswith((b"KDMV", b"QFI\xfb", b"# Disk Desc")):
        raise LabError(f"{path} is not a streamOptimized VMDK or a raw disk")
    return size, False


def vmdk_grains(path: Path) -> Iterator[tuple[int, int, int]]:
    """Where each grain of a streamOptimized VMDK begins and ends, and its place in the file."""
    with path.open("rb", buffering=0) as file:
        header = _VMDK.unpack(file.read(_VMDK.size))
        capacity, grain, place = (header[field] * _SECTOR for field in (3, 4, 10))
        while len(marker := os.pread(file.fileno(), _MARKER.size, place)) == _MARKER.size:
            sectors, size, kind = _MARKER.unpack(marker)
            if size:
                yield sectors * _SECTOR, min(sectors * _SECTOR + grain, capacity), place
                place += -(-(12 + size) // _SECTOR) * _SECTOR
            elif kind:
                place += (1 + sectors) * _SECTOR
            else:
                return


def read_grain(descriptor: int, place: int) -> bytearray:
    (size,) = struct.unpack("<I", os.pread(descriptor, 4, place + 8))
    return deflate.zlib_decompress(os.pread(descriptor, size, place + 12), GRAIN)


def image_to_raw(image: Path, target: Path) -> int:
    """Expand a raw or uncompressed qcow2 image, and return its virtual size."""
    with image.open("rb", buffering=0) as file:

        def table(offset: int, count: int) -> tuple[int, ...]:
            return struct.unpack(f">{count}Q", os.pread(file.fileno(), 8 * count, offset))

        head = file.read(48)
        if head[:4] == b"KDMV" or head[:2] == b"\x1f\x8b":
            raise LabError("the image is neither raw nor qcow2")
        if head[:4] != b"QFI\xfb":
            copy_sparse(image, target)
            return image.stat().st_size
        backing, _, bits, size, _, l1_size, l1 = struct.unpack_from(">QIIQIIQ", head, 8)
        if backing:
            raise LabError("the qcow2 image has a backing file")
        cluster = 1 << bits
        with target.open("wb") as raw:
            for outer, l2 in enumerate(table(l1, l1_size)):
                for inner, entry in enumerate(table(l2 & _OFFSET, cluster // 8) if l2 else ()):
                    if entry >> 62 & 1:
                        raise LabError("the qcow2 image has compressed clusters")
                    if entry & _OFFSET and not entry & 1:
                        data = os.pread(file.fileno(), cluster, entry & _OFFSET)
                        os.pwrite(raw.fileno(), data, (outer * cluster // 8 + inner) * cluster)
            raw.truncate(size)
        return int(size)

"""The lab's own writers and readers of disk images, apart from the product's."""

import errno
import os
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from wherry_lab.base import LabError

_SECTOR = 512
_GRAIN = 65536
_TABLE = 512
_PROGRESS = 4
_NOISE = 4 * _GRAIN
_VMDK = struct.Struct("<4sIIQQQQIQQQ?4sH")
_OFFSET = 0x00FFFFFFFFFFFE00


def blocks(path: Path, size: int = _GRAIN) -> Iterator[tuple[int, bytes]]:
    """The aligned blocks of a sparse file that are not all zeros, with their offsets."""
    with path.open("rb", buffering=0) as file:
        offset = 0
        while True:
            try:
                offset = os.lseek(file.fileno(), offset, os.SEEK_DATA) // size * size
            except OSError as error:
                if error.errno == errno.ENXIO:
                    return
                raise
            data = os.pread(file.fileno(), size, offset)
            if data != bytes(len(data)):
                yield offset, data
            offset += size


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
    """Write a streamOptimized VMDK as VMware does: grains, tables, directory, footer, and
    a progress marker wherever it skips zeros."""
    sectors = raw.stat().st_size // _SECTOR

    def header(directory: int) -> bytes:
        fields = (b"KDMV", 3, 0x30001, sectors, 128, 1, 1, _TABLE, 0, directory, 128)
        return _VMDK.pack(*fields, False, b"\n \r\n", 1)

    descriptor = (
        "# Disk DescriptorFile\nversion=1\nCID=1a2b3c4d\nparentCID=ffffffff\n"
        f'createType="streamOptimized"\n{descriptor_extra}\nRDONLY {sectors} SPARSE "disk.vmdk"\n'
    )
    directory = [0] * -(-sectors * _SECTOR // (_GRAIN * _TABLE))
    with target.open("wb") as file:

        def metadata(kind: int, body: bytes) -> int:
            _put(file, struct.pack("<QII", -(-len(body) // _SECTOR), 0, kind))
            return _put(file, body)

        def flush() -> None:
            if any(table):
                directory[current] = metadata(1, struct.pack(f"<{_TABLE}I", *table))

        _put(file, header(2**64 - 1))
        _put(file, descriptor.encode().ljust(127 * _SECTOR, b"\0"))
        current, table, reached = 0, [0] * _TABLE, 0
        for offset, data in blocks(raw):
            if offset > reached:
                _put(file, struct.pack("<QIIQ", 0, 0, _PROGRESS, offset // _SECTOR))
            reached = offset + _GRAIN
            number, index = divmod(offset // _GRAIN, _TABLE)
            if number != current:
                flush()
                current, table = number, [0] * _TABLE
            packed = zlib.compress(data, 1)
            table[index] = _put(file, struct.pack("<QI", offset // _SECTOR, len(packed)) + packed)
        flush()
        metadata(3, header(metadata(2, struct.pack(f"<{len(directory)}I", *directory))))
        _put(file, bytes(_SECTOR))
    return target


def _put(file: BinaryIO, data: bytes) -> int:
    sector = file.tell() // _SECTOR
    file.write(data + bytes(-len(data) % _SECTOR))
    return sector


def vmdk_capacity(path: Path) -> int:
    try:
        with path.open("rb") as file:
            head = file.read(_VMDK.size)
    except OSError as error:
        raise LabError(f"{path}: {error.strerror}") from None
    if len(head) < _VMDK.size or head[:4] != b"KDMV" or not _VMDK.unpack(head)[2] & 0x20000:
        raise LabError(f"{path} is not a streamOptimized VMDK")
    return int(_VMDK.unpack(head)[3] * _SECTOR)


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

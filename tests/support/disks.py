"""Disk images for tests, made and judged by qemu-img."""

import bz2
import gzip
import io
import lzma
import random
import struct
import subprocess
import zipfile
import zlib

from tests.support.needs import need_program
from wherry.disks.compression import zstd
from wherry_lab.images import blocks

SUFFIXES = ("gz", "xz", "bz2", "zst")


def qemu_img(*args):
    subprocess.run([need_program("qemu-img"), *map(str, args)], check=True, capture_output=True)


def raw_disk(path, size, writes):
    with path.open("wb") as file:
        file.truncate(size)
        for offset, length in writes:
            file.seek(offset % size)
            file.write(random.Random(offset).randbytes(min(length, size - offset % size)))
    return path


def converted(raw, driver, *options):
    target = raw.with_name(f"{raw.stem}.{driver}")
    qemu_img("convert", "-f", "raw", "-O", driver, *options, raw, target)
    return target


def as_xen_orchestra(raw, target, padding=0):
    """All tables in one run behind a marker of no length, and everything twice."""
    sectors, grains = raw.stat().st_size // 512, {}
    tables = -(-sectors // (128 * 512))

    def header(directory):
        fields = (b"KDMV", 3, 0x30003, sectors, 128, 1, 1, 512, 0, directory, 2)
        return struct.pack("<4sIIQQQQIQQQ?4sH", *fields, False, b"\n \r\n", 1)

    with target.open("wb") as file:

        def put(data, marker=None):
            if marker:
                put(struct.pack("<QII", 0, 0, marker))
            sector = file.tell() // 512
            file.write(data + bytes(-len(data) % 512))
            return sector

        put(header(2**64 - 1))
        put(b'# Disk DescriptorFile\nCID=1\nparentCID=ffffffff\ncreateType="streamOptimized"\n')
        for offset, data in blocks(raw):
            packed = zlib.compress(data.ljust(65536, b"\0"))
            grains[offset // 65536] = put(struct.pack("<QI", offset // 512, len(packed)) + packed)
        put(bytes(padding))
        entries = b"".join(struct.pack("<I", grains.get(one, 0)) for one in range(512 * tables))
        for _ in range(2):
            first = put(entries, marker=1)
            places = range(first, first + 4 * tables, 4)
            directory = put(struct.pack(f"<{tables}I", *places), marker=2)
        put(header(directory), marker=3)
        put(bytes(512))
    return target


def compress(data, suffix):
    return {
        "gz": lambda: gzip.compress(data, 1),
        "xz": lambda: lzma.compress(data, preset=0),
        "bz2": lambda: bz2.compress(data, 1),
        "zst": lambda: zstd.compress(data, options={zstd.CompressionParameter.checksum_flag: 1}),
    }[suffix]()


def zipped(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return packed.getvalue()

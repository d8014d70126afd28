"""From a stream in any disk format that we accept to a `DiskWriter`."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wherry.disks import qcow2, qcow2_reader, qemu_img, vhd, vmdk
from wherry.disks.compression import ZIP_MAGIC, compression_of, decompressed
from wherry.disks.errors import BadDisk, writing_to
from wherry.disks.sparse import SECTOR
from wherry.disks.writer import DiskWriter, Read, peek, read_up_to
from wherry.util.units import KIB, MIB, human_size, round_up

FORMATS = ("raw", "qcow2", "vmdk", "vdi", "vhd", "vhdx", "qed")
HEAD = 68 * KIB
"""How much of a file `detect` wants to see."""

PROBABLY_RAW = "img"
"""To declare where only a name suggests raw. It must be whole sectors, and may be a fixed VHD."""

_ALIASES = {"iso": "raw", "ami": "raw", PROBABLY_RAW: "raw", "vpc": "vhd"}
# Where a header gives the disk's size in bytes.
_SIZE_FIELDS = {"qcow2": ">24xQ", "qed": "<48xQ", "vdi": "<368xQ"}
_SIGNATURES = (
    ("vmdk", 0, vmdk.MAGIC),
    ("vmdk", 0, b"# Disk DescriptorFile"),
    ("qcow2", 0, qcow2.MAGIC),
    ("qed", 0, b"QED\0"),
    ("vhdx", 0, b"vhdxfile"),
    ("vhd", 0, vhd.MAGIC),
    ("vdi", 64, b"\x7f\x10\xda\xbe"),
    # A raw disk has no mark of its own, so it is known by what a guest puts first on one.
    ("raw", 510, b"\x55\xaa"),  # MBR, GPT, FAT, NTFS
    ("raw", 1080, b"\x53\xef"),  # ext2 to ext4
    ("raw", 0, b"XFSB"),
    ("raw", 0, b"LUKS\xba\xbe"),
    ("raw", 512, b"LABELONE"),  # LVM
    ("raw", 32769, b"CD001"),
    ("raw", 65600, b"_BHRfS_M"),
)


def detect(head: bytes) -> str | None:
    return next((name for name, at, mark in _SIGNATURES if head.startswith(mark, at)), None)


def admit(head: bytes, declared: str | None = None) -> str:
    """Name the disk's format, and refuse all that its first bytes show to be unacceptable."""
    if not head:
        raise BadDisk("the file is empty")
    name = _ALIASES.get(declared.lower(), declared.lower()) if declared else detect(head)
    if name is None and head.startswith(ZIP_MAGIC):
        raise BadDisk("not a disk: it is a zip archive; unpack it", "UnsupportedFormat")
    if name is None or name not in FORMATS:
        what = f"the format {declared!r} is neither" if declared else "not a disk: neither"
        message = f"{what} a streamOptimized VMDK nor one of {', '.join(FORMATS)}"
        raise BadDisk(message, "UnsupportedFormat")
    if not _is_ours(name, head):
        qemu_img.admit(name, head)
    elif name == "vmdk":
        vmdk.embedded_descriptor(head)
    return name


def virtual_size(head: bytes, name: str) -> int | None:
    """The size of a disk of this format, if its first bytes tell it."""
    if len(head) < SECTOR or detect(head) != name:
        return None
    if head.startswith(vmdk.MAGIC):
        return vmdk.capacity(head)
    if footer := vhd.Footer.parse(head):
        return round_up(footer.size, SECTOR)
    if name in _SIZE_FIELDS:
        return round_up(struct.unpack_from(_SIZE_FIELDS[name], head)[0], SECTOR)
    return None


def shows_truncation(head: bytes, name: str) -> bool:
    """Whether a file that is cut short is sure to be refused. qemu-img reads a table that lies
    past the end as empty, but VHD and VDI have their only table at the start."""
    return name in ("vhd", "vdi") or _is_ours(name, head)


def longest_file(size: int) -> int:
    """For a disk of this size. Tables and snapshots take room too, but not more than this."""
    return 2 * size + 64 * MIB


def unpacked(read: Read, size: int, *, may_be_compressed: bool) -> tuple[bytes, Read]:
    """The first bytes of a disk's file and a stream of all, decompressed where that is needed.

    `size` is the most that the disk may have, if its header does not tell.
    """
    head, read = peek(read, HEAD)
    if not (may_be_compressed and (compression := compression_of(head))):
        return head, read
    head, plain = peek(decompressed(read, compression), HEAD)
    stated = virtual_size(head, detect(head) or "raw")
    left = limit = longest_file(stated or size)

    def limited(count: int) -> bytes:
        nonlocal left
        left -= len(data := plain(count))
        if left < 0:
            message = f"it decompresses to more than {human_size(limit)}, the limit for its disk"
            raise BadDisk(message, "LimitExceeded")
        return data

    return head, limited


def is_streamed(name: str, head: bytes) -> bool:
    """Whether it is decoded as it arrives. Any other format is first put in a scratch file."""
    return name != "qcow2" and _is_ours(name, head)


def scratch_needed(name: str, head: bytes, file_size: int, data_size: int) -> int:
    """The room that decoding takes besides that of the result."""
    if is_streamed(name, head):
        return 0
    return file_size if _is_ours(name, head) else file_size + data_size


def _is_ours(name: str, head: bytes) -> bool:
    """Whether we decode it ourselves."""
    if name == "qcow2":
        return qcow2_reader.Header.parse(head).is_plain
    return name == "raw" or (name == "vmdk" and vmdk.is_stream_optimized(head))


def decode_disk(read: Read, writer: DiskWriter, declared: str | None = None) -> None:
    """Write the stream's disk into `writer`, and read the stream to its end.

    A declared format is obeyed: a guest can write any header at the start of a raw disk. A raw
    stream does not tell its length, so set `writer.size` first to have its progress reported.
    """
    head, read = peek(read, HEAD)
    name = admit(head, declared)
    writer.admit(virtual_size(head, name) or 0)
    if not _is_ours(name, head):
        with _staged(read, writer) as path:
            qemu_img.convert(qemu_img.admit(name, head), path, name, writer)
    elif name == "qcow2":
        with _staged(read, writer) as path:
            qcow2_reader.decode_qcow2(path, writer)
    elif name == "vmdk":
        vmdk.decode_vmdk(read, writer)
    else:
        _decode_raw(read, writer, guessed=declared in (None, PROBABLY_RAW))


def _decode_raw(read: Read, writer: DiskWriter, *, guessed: bool) -> None:
    expected, position = writer.size, 0
    if (resumed := writer.resume()) and writer.seekable:
        read, position = writer.seekable, resumed.position
    with writer.create(position or SECTOR) as disk:
        writer.size = expected
        while block := read_up_to(read, MIB):
            if guessed and vhd.ends_fixed_vhd(block, position + len(block)):
                more, read = peek(read, 1)
                block = block if more else block[:-SECTOR]
            writer.admit(position + len(block))
            disk.grow(position + len(block))
            disk.write(position, block)
            writer.advance(position := position + len(block))
            if writer.wants_checkpoint():
                writer.checkpoint(position)
        if guessed and position % SECTOR:
            raise BadDisk(f"a raw disk of {position} bytes is truncated: it ends within a sector")
        writer.size = disk.size


@contextmanager
def _staged(read: Read, writer: DiskWriter) -> Iterator[Path]:
    """The stream as a file, for formats whose tables may point backwards."""
    path = writer.directory / "staged"
    try:
        with writing_to(writer.directory):
            writer.directory.mkdir(parents=True, exist_ok=True)
            # A new file: a killed worker's qemu-img may still be reading the old one.
            path.unlink(missing_ok=True)
            with path.open("wb") as file:
                while block := read(MIB):
                    if block == bytes(len(block)):
                        file.seek(len(block), 1)
                    else:
                        file.write(block)
                    if file.tell() > longest_file(writer.largest):
                        raise BadDisk("the file is far larger than the disk that it should hold")
                    writer.advance(file.tell())
                file.truncate()
        yield path
    finally:
        path.unlink(missing_ok=True)

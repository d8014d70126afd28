"""From a stream in any disk format that we accept to a sparse disk."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wherry.disks import qcow2, qcow2_reader, qemu_img, vmdk
from wherry.disks.errors import BadDisk, writing_to
from wherry.disks.sparse import SECTOR
from wherry.disks.transfer import Read, Transfer, peek
from wherry.units import KIB, MIB

FORMATS = ("raw", "qcow2", "vmdk", "vdi", "vhd", "vhdx", "qed")
HEAD = 68 * KIB
"""How much of a file `detect` wants to see."""

_ALIASES = {"iso": "raw", "ami": "raw", "vpc": "vhd"}
_SIGNATURES = (
    ("vmdk", 0, vmdk.MAGIC),
    ("vmdk", 0, b"# Disk DescriptorFile"),
    ("qcow2", 0, qcow2.MAGIC),
    ("qed", 0, b"QED\0"),
    ("vhdx", 0, b"vhdxfile"),
    ("vhd", 0, b"conectix"),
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
    if name is None or name not in FORMATS:
        what = f"the format {declared!r} is neither" if declared else "not a disk: neither"
        message = f"{what} a streamOptimized VMDK nor one of {', '.join(FORMATS)}"
        raise BadDisk(message, "UnsupportedFormat")
    if not _is_ours(name, head):
        qemu_img.admit(name, head)
    elif name == "vmdk":
        vmdk.embedded_descriptor(head)
    return name


def _is_ours(name: str, head: bytes) -> bool:
    """Whether we decode it ourselves."""
    if name == "qcow2":
        return qcow2_reader.Header.parse(head).is_plain
    return name == "raw" or (name == "vmdk" and vmdk.is_stream_optimized(head))


def decode_disk(read: Read, transfer: Transfer, declared: str | None = None) -> None:
    """Write the stream's disk into `transfer`, and read the stream to its end.

    A declared format is obeyed: a guest can write any header at the start of a raw disk. A raw
    stream does not tell its length, so set `transfer.size` first to have its progress reported.
    """
    head, read = peek(read, HEAD)
    name = admit(head, declared)
    if not _is_ours(name, head):
        with _staged(read, transfer) as path:
            qemu_img.convert(qemu_img.admit(name, head), path, name, transfer)
    elif name == "qcow2":
        with _staged(read, transfer) as path:
            qcow2_reader.decode_qcow2(path, transfer)
    elif name == "vmdk":
        vmdk.decode_vmdk(read, transfer)
    else:
        _decode_raw(read, transfer, whole_sectors=not declared)


def _decode_raw(read: Read, transfer: Transfer, *, whole_sectors: bool) -> None:
    expected, position = transfer.size, 0
    with transfer.create(SECTOR) as disk:
        transfer.size = expected
        while block := read(MIB):
            transfer.admit(position + len(block))
            disk.grow(position + len(block))
            disk.write(position, block)
            transfer.advance(position := position + len(block))
        if whole_sectors and position % SECTOR:
            raise BadDisk(f"a raw disk of {position} bytes is truncated: it ends within a sector")
        transfer.size = disk.size


@contextmanager
def _staged(read: Read, transfer: Transfer) -> Iterator[Path]:
    """The stream as a file, for formats whose tables may point backwards."""
    path = transfer.directory / "staged"
    try:
        with writing_to(transfer.directory):
            transfer.directory.mkdir(parents=True, exist_ok=True)
            # A new file: a killed worker's qemu-img may still be reading the old one.
            path.unlink(missing_ok=True)
            with path.open("wb") as file:
                while block := read(MIB):
                    if block == bytes(len(block)):
                        file.seek(len(block), 1)
                    else:
                        file.write(block)
                    # Tables and snapshots take room too, but not more than this.
                    if file.tell() > 2 * transfer.largest + 64 * MIB:
                        raise BadDisk("the file is far larger than the disk that it should hold")
                    transfer.advance(file.tell())
                file.truncate()
        yield path
    finally:
        path.unlink(missing_ok=True)

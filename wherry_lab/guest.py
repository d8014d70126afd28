"""Tiny guests: disks that boot, and QEMU to run them."""

import random
import shutil
from pathlib import Path

from wherry_lab.images import write_vmdk

MIB = 1 << 20
_QEMU = "qemu-system-x86_64"
BARE_QEMU = (_QEMU, "-accel", "tcg", "-nodefaults", "-no-user-config", "-display", "none")

# Real mode, loaded at 7c00h: prints the string behind the code on COM1, then halts.
_PRINTER = bytes.fromhex(
    "fa"  # cli
    "31c0 8ed8 fc"  # xor ax, ax; mov ds, ax; cld
    "be 1f7c"  # mov si, 7c1fh
    "ba fd03"  # next: mov dx, 3fdh (line status)
    "ec a820 74fb"  # busy: in al, dx; test al, 20h; jz busy
    "ac 84c0 7406"  # lodsb; test al, al; jz stop
    "b2f8 ee ebee 90"  # mov dl, f8h (data); out dx, al; jmp next; nop
    "f4 ebfd"  # stop: hlt; jmp stop
)


def has_qemu() -> bool:
    return shutil.which(_QEMU) is not None


def qemu_command(memory_mib: int, disk: Path) -> list[str]:
    """A machine under software emulation, with one raw disk and no other device."""
    drive = f"file={qemu_path(disk)},format=raw,if=ide"
    return [*BARE_QEMU, "-m", str(memory_mib), "-drive", drive]


def qemu_path(path: Path) -> str:
    """Escaped for a list of options."""
    return str(path).replace(",", ",,")


def boot_sector(program: bytes) -> bytes:
    return program.ljust(510, b"\0") + b"\x55\xaa"


def is_bootable(disk: Path) -> bool:
    with disk.open("rb") as file:
        return file.read(512)[510:] == b"\x55\xaa"


def make_disk(raw: Path, size: int, data: int, *, greeting: str | None = None) -> Path:
    """Write a sparse raw disk with `data` random bytes spread over it, and return its VMDK."""
    noise, piece = random.Random(str(raw)), min(data, MIB) or 1
    with raw.open("wb") as file:
        file.truncate(size)
        for index in range(count := data // piece):
            file.seek(size // count * index // 512 * 512)
            file.write(noise.randbytes(piece))
        file.seek(0)
        file.write(boot_sector(_PRINTER + f"{greeting}\r\n\0".encode()) if greeting else bytes(512))
    return write_vmdk(raw, raw.with_suffix(".vmdk"))

"""The ways to put a guest's files on a disk. None needs a loop device or a mount."""

import os
import shutil
from pathlib import Path

from wherry_lab.debian.tree import run
from wherry_lab.guest import MIB

ROOT_UUID = "7a1c3e52-90b4-4d6f-8c21-5e0f4b7d9a13"
BOOT_UUID = "7a1c3e52-90b4-4d6f-8c21-5e0f4b7d9a14"
ESP_ID = "7A1C-3E52"
# Without a space, at which guestfish would split it.
PASSPHRASE = "correct-horse"
_SIZE_MIB, _FIRST_MIB = 2048, 256
# A GPT has a copy of itself at the disk's end.
_SECOND_MIB = _SIZE_MIB - _FIRST_MIB - 2


def bios(root: Path, disk: Path) -> None:
    """One partition, with GRUB in the gap before it."""
    _begin_with_grub(root, disk, "/boot/grub")
    _partition(disk, "start=2048, bootable")
    _ext4(root, disk, ROOT_UUID, 1, _SIZE_MIB - 1)


def uefi(root: Path, disk: Path) -> None:
    """As Debian's installer leaves it: only an EFI variable leads to the loader."""
    (root / "boot/efi").mkdir(exist_ok=True)
    image = _grub_image(root, "x86_64-efi", "(hd0,gpt2)/boot/grub", "part_gpt")
    with disk.open("wb") as file:
        file.truncate(_SIZE_MIB * MIB)
    _partition(disk, f"label: gpt\nsize={_FIRST_MIB}MiB, type=uefi\nsize={_SECOND_MIB}MiB")
    run(
        "mkfs.vfat", "-F16", "-i", ESP_ID.replace("-", ""), "--offset=2048", disk, _FIRST_MIB * 1024
    )
    run("mmd", "-i", f"{disk}@@1M", "::EFI", "::EFI/debian")
    run("mcopy", "-i", f"{disk}@@1M", image, "::EFI/debian/grubx64.efi")
    pointer = f"search.fs_uuid {ROOT_UUID} root\nconfigfile /boot/grub/grub.cfg\n"
    run("mcopy", "-i", f"{disk}@@1M", "-", "::EFI/debian/grub.cfg", input=pointer)
    _ext4(root, disk, ROOT_UUID, 1 + _FIRST_MIB, _SECOND_MIB)


def lvm_on_luks(root: Path, disk: Path) -> None:
    """A plain /boot, and the root in a logical volume of an encrypted partition."""
    _begin_with_grub(root, disk, "/grub")
    _partition(disk, f"start=2048, size={_FIRST_MIB}MiB, bootable\nsize={_SECOND_MIB}MiB")
    _ext4(root / "boot", disk, BOOT_UUID, 1, _FIRST_MIB)
    shutil.rmtree(root / "boot")
    (root / "boot").mkdir()
    volume, size_mib = disk.with_name("root.ext4"), _SECOND_MIB - 64
    _ext4(root, volume, ROOT_UUID, 0, size_mib)
    # guestfish cannot choose a cheap key derivation, and the default takes minutes in emulation.
    luks_format = "luksFormat -q --pbkdf pbkdf2 --pbkdf-force-iterations 1000"
    script = f"""
        run
        debug sh "printf '{PASSPHRASE}' | cryptsetup {luks_format} /dev/sda2 -"
        debug sh "printf '{PASSPHRASE}' | cryptsetup open /dev/sda2 crypt"
        pvcreate /dev/mapper/crypt
        vgcreate system /dev/mapper/crypt
        lvcreate root system {size_mib}
        copy-device-to-device /dev/sdb /dev/system/root
    """
    run(
        *("guestfish", "--format=raw", "-a", disk, "-a", volume),
        input="\n".join(map(str.strip, script.splitlines())),
        env=os.environ | {"LIBGUESTFS_BACKEND_SETTINGS": "force_tcg", "TMPDIR": str(disk.parent)},
    )
    volume.unlink()


def _begin_with_grub(root: Path, disk: Path, folder: str) -> None:
    image = _grub_image(root, "i386-pc", f"(hd0,msdos1){folder}", "biosdisk", "part_msdos")
    with disk.open("wb") as file:
        file.truncate(_SIZE_MIB * MIB)
        file.write((root / "usr/lib/grub/i386-pc/boot.img").read_bytes()[:440].ljust(512, b"\0"))
        file.write(image.read_bytes())


def _grub_image(root: Path, platform: str, prefix: str, *modules: str) -> Path:
    # The configuration that update-grub writes loads further modules.
    shutil.copytree(root / "usr/lib/grub" / platform, root / "boot/grub" / platform)
    options = ("-O", platform, "-p", prefix, "-o", "/boot/grub/core.img")
    run("chroot", root, "grub-mkimage", *options, *modules, "ext2", "normal", "linux")
    return root / "boot/grub/core.img"


def _partition(disk: Path, table: str) -> None:
    run("sfdisk", "--no-tell-kernel", "--wipe=never", disk, input=table)


def _ext4(tree: Path, file: Path, uuid: str, offset_mib: int, size_mib: int) -> None:
    place = f"-Eoffset={offset_mib * MIB}"
    run("mkfs.ext4", "-qF", "-U", uuid, place, "-d", tree, file, f"{size_mib}M")

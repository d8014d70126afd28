"""A real Debian guest with its stock kernel and initramfs, built once and kept in the cache."""

import hashlib
import platform
import shutil
import subprocess
from pathlib import Path

from tests.support.needs import need_program, need_root
from wherry_lab.base import cache_dir
from wherry_lab.guest import MIB
from wherry_lab.images import write_vmdk
from wherry_lab.programs import made_once

_PACKAGES = "linux-image-amd64,initramfs-tools,zstd,udev,systemd-sysv,grub-pc-bin"
_UNWANTED = ("/usr/share/doc/*", "/usr/share/man/*", "/usr/share/locale/*")
_SIZE_MIB = 2048
_FILES = {
    "etc/fstab": "LABEL=root / ext4 defaults 0 0\n",
    "etc/hostname": "debian\n",
    "boot/grub/grub.cfg": """
linux /vmlinuz root=LABEL=root ro console=ttyS0 quiet
initrd /initrd.img
boot
""",
    # Each line names what the running guest has found.
    "usr/local/sbin/report": r"""
echo
root=$(lsblk -no PKNAME "$(findmnt -no SOURCE /)")
echo "REPORT disk" $(udevadm info -a "/dev/$root" | sed -n 's/.*DRIVERS=="\(..*\)"/\1/p')
for nic in /sys/class/net/e*; do
    echo "REPORT nic $(basename "$(readlink "$nic/device/driver")") $(cat "$nic/address")"
done
echo "REPORT uuid $(cat /sys/class/dmi/id/product_uuid)"
echo "REPORT done"
""",
    "etc/systemd/system/report.service": """
[Service]
Type=oneshot
ExecStartPre=udevadm settle
ExecStart=sh /usr/local/sbin/report
StandardOutput=tty
TTYPath=/dev/ttyS0
[Install]
WantedBy=multi-user.target
""",
}
_FINISH = """
systemctl enable report.service
systemctl mask serial-getty@ttyS0.service
grub-mkimage -O i386-pc -p '(hd0,msdos1)/boot/grub' -o /boot/grub/core.img \
    biosdisk part_msdos ext2 normal linux
"""


def debian_disk():
    """Its raw disk, and the same as a stream in VMware's layout."""
    recipe = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:10]
    folder = made_once(cache_dir() / f"debian-{recipe}", _build)
    return folder / "disk.raw", folder / "disk.vmdk"


def _build(folder):
    need_root()
    root = folder / "root"
    shutil.rmtree(root, ignore_errors=True)
    _install(root)
    for name, text in _FILES.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text)
    _run("chroot", root, "sh", "-ec", _FINISH)
    write_vmdk(_pack(root, folder / "disk.raw"), folder / "disk.vmdk")
    shutil.rmtree(root)


def _install(root):
    """From the mirrors that this machine's apt uses, trusted as that trusts them."""
    listed = ("--format", "deb $(REPO_URI) $(RELEASE) main", "Identifier: Packages")
    mirrors = set(_run("apt-get", "indextargets", *listed, "Origin: Debian").splitlines())
    checks = [line for line in _run("apt-config", "dump").splitlines() if "::Check-" in line]
    _run(
        # Its mounts stay in a namespace of their own, so that none outlives a killed build.
        *("unshare", "--mount", need_program("mmdebstrap"), "--variant=apt"),
        f"--include={_PACKAGES}",
        *(f"--aptopt={line}" for line in checks),
        *(f"--dpkgopt=path-exclude={pattern}" for pattern in _UNWANTED),
        *(platform.freedesktop_os_release()["VERSION_CODENAME"], root, *sorted(mirrors)),
    )


def _pack(root, disk):
    """One partition at 1 MiB, with GRUB in the gap before it."""
    with disk.open("wb") as file:
        file.truncate(_SIZE_MIB * MIB)
        file.write((root / "usr/lib/grub/i386-pc/boot.img").read_bytes()[:440].ljust(512, b"\0"))
        file.write((root / "boot/grub/core.img").read_bytes())
    _run("sfdisk", "--no-tell-kernel", "--wipe=never", disk, input="start=2048, bootable")
    _run("mkfs.ext4", "-F", "-L", "root", f"-Eoffset={MIB}", "-d", root, disk, f"{_SIZE_MIB - 1}M")
    return disk


def _run(program, *args, **options):
    command = [need_program(program), *args]
    return subprocess.check_output(command, text=True, **options)

"""The guests. Each prints what it has found on its serial console, and goes on running."""

import hashlib
import re
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from wherry_lab.base import cache_dir
from wherry_lab.debian import layouts, tree
from wherry_lab.images import write_vmdk
from wherry_lab.programs import made_once

NIC, ADDRESS = "ens192", "192.0.2.10/24"

_PACKAGES = ("linux-image-amd64", "initramfs-tools", "zstd", "udev", "systemd-sysv", "iproute2")
_CONSOLE = "console=ttyS0 quiet"
_FILES = {
    "etc/fstab": f"UUID={layouts.ROOT_UUID} / ext4 defaults 0 0\n",
    "etc/hostname": "debian\n",
    "etc/default/grub": f'GRUB_TIMEOUT=0\nGRUB_TERMINAL=console\nGRUB_CMDLINE_LINUX="{_CONSOLE}"\n',
    "etc/report.sh": r"""
echo
root=$(lsblk -nsro NAME "$(findmnt -no SOURCE /)" | tail -n 1)
echo "REPORT disk" $(udevadm info -a "/dev/$root" | sed -n 's/.*DRIVERS=="\(..*\)"/\1/p')
for nic in /sys/class/net/e*; do
    echo "REPORT nic $(basename "$(readlink "$nic/device/driver")") $(cat "$nic/address")"
    echo "REPORT address ${nic##*/}" $(ip -4 -o address show "${nic##*/}" | cut -d' ' -f7)
done
echo "REPORT uuid $(cat /sys/class/dmi/id/product_uuid)"
echo "REPORT programs" $(cd /usr && ls bin/vmtoolsd sbin/qemu-ga 2>/dev/null)
echo "REPORT done"
""",
    "etc/systemd/system/report.service": """
[Unit]
Wants=network-online.target
After=network-online.target
[Service]
Type=oneshot
ExecStartPre=udevadm settle
ExecStart=sh /etc/report.sh
StandardOutput=tty
TTYPath=/dev/ttyS0
[Install]
WantedBy=multi-user.target
""",
}
# As on a guest that was installed with drivers for its own hardware alone.
_ONLY_VMWARE = {
    "etc/initramfs-tools/conf.d/modules": "MODULES=list\n",
    "etc/initramfs-tools/modules": "vmw_pvscsi\nsd_mod\nvmxnet3\next4\n",
}
_IFUPDOWN = {
    "etc/network/interfaces": f"auto {NIC}\niface {NIC} inet static\n    address {ADDRESS}\n"
}


@dataclass(frozen=True)
class Guest:
    packages: tuple[str, ...]
    files: Mapping[str, str] = field(default_factory=dict)
    layout: Callable[[Path, Path], None] = layouts.bios
    services: tuple[str, ...] = ()
    boot: str = "/boot"
    """Where GRUB finds the kernel, on its own partition."""


GUESTS = {
    "stock": Guest(("grub-pc-bin",)),
    "vmware": Guest(("grub-pc", "open-vm-tools", "ifupdown"), _ONLY_VMWARE | _IFUPDOWN),
    "uefi": Guest(
        ("grub-efi-amd64", "open-vm-tools"),
        _ONLY_VMWARE
        | {
            "etc/fstab": _FILES["etc/fstab"] + f"UUID={layouts.ESP_ID} /boot/efi vfat defaults\n",
            "etc/systemd/network/lan.network": (
                f"[Match]\nName={NIC}\n[Network]\nAddress={ADDRESS}\nLinkLocalAddressing=no\n"
            ),
        },
        layouts.uefi,
        services=("systemd-networkd",),
    ),
    "lvm": Guest(
        ("grub-pc", "open-vm-tools", "ifupdown", "lvm2", "cryptsetup-initramfs"),
        _ONLY_VMWARE
        | _IFUPDOWN
        | {
            "etc/fstab": (
                "/dev/mapper/system-root / ext4 defaults 0 0\n"
                f"UUID={layouts.BOOT_UUID} /boot ext4 defaults 0 0\n"
            ),
            # Nobody is there to type the passphrase, so the initramfs holds it.
            "etc/crypttab": "crypt /dev/sda2 /etc/root.key luks,initramfs\n",
            "etc/root.key": layouts.PASSPHRASE,
            "etc/cryptsetup-initramfs/conf-hook": "KEYFILE_PATTERN=/etc/root.key\n",
        },
        layouts.lvm_on_luks,
        boot="",
    ),
}


def guest_disk(name: str) -> tuple[Path, Path]:
    """Its raw disk, and the same as a stream in VMware's layout."""
    sources = sorted(Path(__file__).parent.glob("*.py"))
    recipe = hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:10]
    folder = made_once(cache_dir() / f"debian-{name}-{recipe}", lambda at: _build(GUESTS[name], at))
    return folder / "disk.raw", folder / "disk.vmdk"


def agent_packages() -> Path:
    """A folder as an operator would supply it, with the guest agent for these guests."""

    def download(folder: Path) -> None:
        (place := folder / "debian-12").mkdir(exist_ok=True)
        tree.run("apt-get", "download", "qemu-guest-agent", "liburing2", "libnuma1", cwd=place)

    return made_once(cache_dir() / "agent-packages", download)


def report_in(serial: str) -> dict[str, list[str]] | None:
    """None until the guest has printed all of it."""
    lines = {name: rest.split() for name, rest in re.findall(r"REPORT (\w+)(.*)", serial)}
    return lines if "done" in lines else None


def _build(guest: Guest, folder: Path) -> None:
    shutil.rmtree(work := folder / "work", ignore_errors=True)
    tree.install(root := work / "root", _PACKAGES + guest.packages, _FILES | dict(guest.files))
    tree.run("chroot", root, "systemctl", "-q", "enable", "report", *guest.services)
    tree.run("chroot", root, "systemctl", "-q", "mask", "serial-getty@ttyS0")
    (version,) = (path.name for path in (root / "lib/modules").iterdir())
    device = (root / "etc/fstab").read_text().split()[0]
    (root / "boot/grub").mkdir(exist_ok=True)
    (root / "boot/grub/grub.cfg").write_text(
        "set timeout=0\nmenuentry Debian {\n"
        f"linux {guest.boot}/vmlinuz-{version} root={device} ro {_CONSOLE}\n"
        f"initrd {guest.boot}/initrd.img-{version}\n}}\n"
    )
    guest.layout(root, work / "disk.raw")
    write_vmdk((work / "disk.raw").replace(folder / "disk.raw"), folder / "disk.vmdk")
    shutil.rmtree(work)

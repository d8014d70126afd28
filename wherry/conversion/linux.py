"""What a Linux guest needs, and the part of that which virt-v2v does not do.

That part comes first, so that virt-v2v finds the agent installed and relabels what was written.
"""

import re
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath

from wherry.conversion import network_files, nic_names
from wherry.conversion.guest import Guest
from wherry.conversion.protocol import Caveat, Report, Request

_AGENT = ("/usr/sbin/qemu-ga", "/usr/bin/qemu-ga")
_VMWARE_TOOLS = ("/usr/bin/vmtoolsd", "/usr/bin/vmware-uninstall-tools.pl")
_CRYPTTAB = "/etc/crypttab"
_NAMING_DISKS = ("/etc/fstab", _CRYPTTAB, "/etc/default/grub")
_OLD_DISK_NAME = re.compile(
    r"/dev/(?:sd|hd|xvd|nvme|disk/by-(?:path/|id/(?!dm-|lvm-|md-)))[^\s\"']+"
)
_PACKAGES = "/tmp/wherry-packages"
# Each leaves a library alone that the guest has already, and no package half installed.
_INSTALL = {
    "deb": "dpkg -i --refuse-downgrade --skip-same-version *.deb "
    "|| { dpkg --purge qemu-guest-agent; false; }",
    "rpm": "rpm -i $(for f in *.rpm; do "
    "rpm -q --quiet $(rpm -qp --qf %{NAME} $f) || echo $f; done)",
}


@dataclass(frozen=True)
class Need:
    change: str
    meet: Callable[[], object] | None = None
    """None for what virt-v2v does."""


class Linux:
    def __init__(
        self, guest: Guest, request: Request, report: Report, packages: Path | None, scratch: Path
    ) -> None:
        self._guest, self._fs, self._request, self._report = guest, guest.fs, request, report
        self._packages, self._scratch = packages, scratch

    def needs(self) -> Iterator[Need]:
        """Only reads. What it learns goes into the report."""
        if not self._boots_on_virtio():
            yield Need("added the virtio drivers to the initramfs")
        if self._guest.files(*_VMWARE_TOOLS):
            yield Need("removed VMware Tools")
        yield from self._disk_names()
        yield from self._nic_names()
        yield from self._fallback_loader()
        yield from self._agent()

    def _boots_on_virtio(self) -> bool:
        """With each of its kernels, since any may be the default."""
        kernels = [PurePosixPath(path).parent for path in self._guest.files("/lib/modules/*/*.dep")]
        verdicts = [
            self._has_virtio(kernel, image)
            for kernel in kernels
            for image in self._guest.files(*(f"/boot/init*-{kernel.name}{x}" for x in ("", ".img")))
        ]
        return bool(verdicts) and all(verdicts)

    def _has_virtio(self, kernel: PurePosixPath, image: str) -> bool:
        self._fs.download(image, str(copy := self._scratch / "initramfs"))
        listed = subprocess.run(["lsinitramfs", copy], capture_output=True, check=False).stdout
        at_boot = listed.decode(errors="replace")
        at_boot += "".join(self._guest.texts(f"{kernel}/modules.builtin").values())
        has_nic = "/virtio_net.ko" in at_boot or self._fs.grep(
            "virtio_net", f"{kernel}/modules.dep"
        )
        return bool(has_nic) and all(f"/virtio_{name}.ko" in at_boot for name in ("pci", "blk"))

    def _disk_names(self) -> Iterator[Need]:
        for path, text in self._guest.texts(*_NAMING_DISKS).items():
            for name in dict.fromkeys(_OLD_DISK_NAME.findall(re.sub("#.*", "", text))):
                if path == _CRYPTTAB and name in self._guest.keys:
                    yield Need(f"named {name} by its UUID in {path}", partial(self._by_uuid, name))
                elif path != _CRYPTTAB and not name.startswith(("/dev/nvme", "/dev/disk")):
                    yield Need(f"renamed {name} in {path}")
                else:
                    message = f"{path} names {name}, which will not exist on KubeVirt"
                    self._warn("DiskNamedByDevice", message, "name it by its UUID")

    def _by_uuid(self, device: str) -> None:
        """virt-v2v leaves crypttab alone."""
        uuid, text = f"UUID={self._fs.vfs_uuid(device)}", self._fs.cat(_CRYPTTAB)
        self._fs.write(_CRYPTTAB, re.sub(rf"{re.escape(device)}(?!\S)", uuid, text))

    def _nic_names(self) -> Iterator[Need]:
        nics = self._request.nics
        interfaces = network_files.interfaces_in(self._guest.texts(*network_files.GLOBS))
        names = self._report.nic_names = nic_names.deduce_names(nics, interfaces)
        self._report.caveats += nic_names.caveats(nics, interfaces, names)
        if missing := nic_names.missing_rules(names, interfaces):
            keep = partial(self._append, nic_names.RULES_FILE, nic_names.udev_rules(missing))
            yield Need(f"kept the name of {', '.join(missing.values())}", keep)

    def _append(self, path: str, text: str) -> None:
        self._fs.mkdir_p(str(PurePosixPath(path).parent))
        self._fs.write_append(path, text)

    def _fallback_loader(self) -> Iterator[Need]:
        """EFI variables do not move, and without them the firmware tries only this one path."""
        fallback = "/boot/efi/EFI/BOOT/BOOTX64.EFI"
        if not self._report.is_uefi or self._fs.is_file(fallback):
            return
        loaders = self._guest.files("/boot/efi/EFI/*/shimx64.efi", "/boot/efi/EFI/*/grubx64.efi")

        def copy() -> None:
            self._fs.mkdir_p(folder := str(PurePosixPath(fallback).parent))
            # A shim loads GRUB from its own folder.
            for file in self._guest.files(f"{PurePosixPath(loaders[0]).parent}/*"):
                self._fs.cp(file, folder)
            self._fs.cp(loaders[0], fallback)

        if loaders:
            yield Need("added UEFI's fallback loader", copy)
        else:
            message = "the guest has no EFI/BOOT/BOOTX64.EFI, nor a shim or GRUB to put there"
            self._warn("NoFallbackLoader", message, "install its loader at that path")

    def _agent(self) -> Iterator[Need]:
        self._report.has_agent = bool(self._guest.files(*_AGENT))
        if self._report.has_agent:
            return
        fs, root = self._fs, self._guest.root
        kind = fs.inspect_get_package_format(root)
        release = f"{fs.inspect_get_distro(root)}-{fs.inspect_get_major_version(root)}"
        folder = self._packages / release if self._packages and kind in _INSTALL else None
        if folder and (files := sorted(folder.glob(f"*.{kind}"))):
            yield Need("installed the guest agent", partial(self._install, kind, files))
        else:
            remedy = f"have the operator supply its packages for {release}, or install it yourself"
            self._warn("GuestAgentMissing", "the guest has no QEMU guest agent", remedy)

    def _install(self, kind: str, files: list[Path]) -> None:
        self._fs.mkdir_p(_PACKAGES)
        for file in files:
            self._fs.upload(str(file), f"{_PACKAGES}/{file.name}")
        try:
            self._fs.sh(f"cd {_PACKAGES} && {{ {_INSTALL[kind]}; }}")
        except RuntimeError as error:
            message = f"the guest agent could not be installed: {error}"
            self._warn("GuestAgentMissing", message, "supply the packages that it depends on too")
        self._fs.rm_rf(_PACKAGES)
        self._report.has_agent = bool(self._guest.files(*_AGENT))
        if not self._report.has_agent:
            self._report.changes.remove("installed the guest agent")

    def _warn(self, reason: str, message: str, remedy: str) -> None:
        self._report.caveats.append(Caveat(reason, message, remedy))

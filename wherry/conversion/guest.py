"""A guest's disks, opened by libguestfs. It reads them inside a small VM, its appliance."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from wherry.conversion.protocol import Refusal

_ENCRYPTED = ("crypto_LUKS", "BitLocker")
_BOOT_CODE_BYTES = 440
_LONGEST_TEXT = 1 << 20


@contextmanager
def appliance(disks: Sequence[Path]) -> Iterator[Any]:
    import guestfs

    with closing(guestfs.GuestFS(python_return_dict=True)) as fs:
        for disk in disks:
            fs.add_drive_opts(str(disk), format="raw")
        fs.launch()
        yield fs
        # Unlike `close`, this reports a write that has failed.
        fs.shutdown()


class Guest:
    def __init__(self, fs: Any, keys: Sequence[Path], root: str | None) -> None:
        self.fs = fs
        self.keys: dict[str, Path] = {}
        """The file that opens each encrypted device."""
        self._unlock(keys)
        self.root = self._choose_root(root)
        self.type: str = fs.inspect_get_type(self.root)
        self.name: str = fs.inspect_get_product_name(self.root)
        if self.type == "linux":
            self.name = f"{fs.inspect_get_distro(self.root)} {self.name}"

    def mount(self, *, writable: bool) -> None:
        self.fs.umount_all()
        for path, device in sorted(self.fs.inspect_get_mountpoints(self.root).items()):
            # As virt-v2v does: fstab may name a disk that was not imported.
            with suppress(*() if path == "/" else (RuntimeError,)):
                (self.fs.mount if writable else self.fs.mount_ro)(device, path)

    def files(self, *globs: str) -> list[str]:
        found = (path for glob in globs for path in self.fs.glob_expand(glob))
        return [path for path in found if self.fs.is_file(path, followsymlinks=True)]

    def texts(self, *globs: str) -> dict[str, str]:
        return {
            path: self.fs.pread(path, _LONGEST_TEXT, 0).decode(errors="replace")
            for path in self.files(*globs)
        }

    def can_boot_only_by_uefi(self) -> bool:
        devices = self.fs.list_devices()
        has_boot_code = any(any(self.fs.pread_device(one, _BOOT_CODE_BYTES, 0)) for one in devices)
        return not has_boot_code and "/boot/efi" in self.fs.inspect_get_mountpoints(self.root)

    def _unlock(self, keys: Sequence[Path]) -> None:
        """Logical volumes may lie on an encrypted device, and an encrypted one on those."""
        tried: set[str] = set()
        while devices := [
            device
            for device in (*self.fs.list_devices(), *self.fs.list_partitions(), *self.fs.lvs())
            if device not in tried and self._is_encrypted(device)
        ]:
            for device in devices:
                tried.add(device)
                key = next((one for one in keys if self._opens(device, one, len(tried))), None)
                if key is None:
                    # virt-v2v would ask for the key on a terminal, even that of a data disk.
                    message = f"{device} in the guest is encrypted, and no key opens it"
                    remedy = "put its passphrase in the Secret that convertGuest.luksSecret names"
                    raise Refusal("GuestEncrypted", f"{message}; {remedy}")
                self.keys[device] = key
            self.fs.lvm_scan(True)

    def _is_encrypted(self, device: str) -> bool:
        with suppress(RuntimeError):
            return self.fs.vfs_type(device) in _ENCRYPTED
        return False

    def _opens(self, device: str, key: Path, number: int) -> bool:
        with suppress(RuntimeError, ValueError):
            # virt-v2v reads one line of the file.
            self.fs.cryptsetup_open(device, key.read_text().partition("\n")[0], f"crypt{number}")
            return True
        return False

    def _choose_root(self, asked: str | None) -> str:
        if not (roots := self.fs.inspect_os()):
            message = "libguestfs finds no operating system on the disks"
            raise Refusal("NoGuestFound", f"{message}; import the VM without convertGuest")
        if asked in roots or (asked is None and len(roots) == 1):
            return str(asked or roots[0])
        message = f"the disks hold an operating system on {' and on '.join(roots)}"
        raise Refusal("GuestRootUnclear", f"{message}; name one in convertGuest.root")

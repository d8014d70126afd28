# mypy: disable-error-code="import-not-found, misc"
"""Cinder's NFS driver with a local folder for a share. Its files and qemu-img work are real."""

from pathlib import Path
from typing import Any

from cinder.volume.drivers.nfs import NfsDriver


class Driver(NfsDriver):
    def do_setup(self, context: Any) -> None:
        # Past NfsDriver's own, which insists on mount.nfs.
        super(NfsDriver, self).do_setup(context)
        self.shares: dict[str, str] = {}
        self.set_nas_security_options(is_new_cinder_install=True)

    def _ensure_share_mounted(self, nfs_share: str) -> None:
        Path(self._get_mount_point_for_share(nfs_share)).mkdir(parents=True, exist_ok=True)

    def _is_volume_attached(self, volume: Any) -> bool:
        """No guest has the file open, so Cinder need not ask Nova to take the snapshot."""
        return False

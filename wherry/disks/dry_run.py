"""Decoding a disk only to learn whether that works."""

import tempfile
from pathlib import Path

from wherry.disks.sparse import SparseDisk
from wherry.disks.vmdk import decode_vmdk
from wherry.disks.writer import Read, Transfer


class _NoDisk(SparseDisk):
    def write(self, offset: int, data: bytes | bytearray) -> None:
        """Nothing is kept."""


class _Rehearsal(Transfer):
    def create(self, size: int) -> SparseDisk:
        self.admit(size)
        return _NoDisk.create(self.directory, 1)


def rehearse_vmdk(read: Read, largest: int) -> None:
    """Raise what `decode_vmdk` would, without taking any room."""
    with tempfile.TemporaryDirectory() as scratch:
        transfer = _Rehearsal(Path(scratch))
        transfer.largest = largest
        decode_vmdk(read, transfer)

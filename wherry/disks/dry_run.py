"""Decoding a disk only to learn whether that works."""

import tempfile
from pathlib import Path

from wherry.disks.sparse import SparseDisk
from wherry.disks.vmdk import decode_vmdk
from wherry.disks.writer import DiskWriter, Read


class _NoDisk(SparseDisk):
    def write(self, offset: int, data: bytes | bytearray) -> None:
        """Nothing is kept."""


class _DiscardingWriter(DiskWriter):
    def _new_disk(self, size: int) -> SparseDisk:
        return _NoDisk.create(self.directory, 1)


def check_vmdk(read: Read, largest: int) -> None:
    """Raise what `decode_vmdk` would, without taking any room."""
    with tempfile.TemporaryDirectory() as scratch:
        writer = _DiscardingWriter(Path(scratch))
        writer.largest = largest
        decode_vmdk(read, writer)

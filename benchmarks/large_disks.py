"""A full disk, and memory and scratch at ten times the size. Needs 30 GB of room."""

import tempfile
from pathlib import Path

from benchmarks.disks import compare, filesystem
from wherry.util.units import GIB
from wherry_lab.lab import Lab


def main() -> None:
    with (
        tempfile.TemporaryDirectory(prefix="wherry-bench-") as name,
        Lab.temporary("vsphere") as lab,
    ):
        # The rest goes to ext4's own tables and to the ends of blocks.
        compare(lab, "8 GiB, full", filesystem(Path(name), 8 * GIB, 8 * GIB * 92 // 100))
        large = filesystem(Path(name), 80 * GIB, 8 * GIB)
        compare(lab, "80 GiB, a tenth full", large, ("direct", "harvester"))

"""Memory and scratch at ten times the size of the disk in benchmarks/disks.py."""

import tempfile
from pathlib import Path

from benchmarks.disks import compare, filesystem
from wherry.units import GIB
from wherry_lab.lab import Lab


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="wherry-bench-") as name:
        disk = filesystem(Path(name), 80 * GIB, 8 * GIB)
        with Lab.temporary("vsphere") as lab:
            compare(lab, "80 GiB, a tenth full", disk, methods=("wherry",))

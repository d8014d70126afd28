"""Formats that we do not read ourselves go through qemu-img, which is never left to guess."""

import json
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from wherry.disks import vhd, vmdk
from wherry.disks.errors import BadDisk, NoSpace
from wherry.disks.writer import DiskWriter

_DRIVERS = {"vhd": "vpc"}
_DESCRIPTIONS = {
    "vmdk": "a VMDK that is not streamOptimized",
    "qcow2": "a qcow2 image with zstd compression or subclusters",
}
# Reading only the tables takes seconds; a crafted file can keep qemu-img at it for ever.
_METADATA_SECONDS = 300
_EXTENT = re.compile(rb'"length": (\d+),.*"data": true,.*"offset": (\d+)')


def admit(name: str, head: bytes) -> str:
    """Refuse what can be refused before the download. Returns the path of qemu-img."""
    if name == "vmdk":
        # Even `qemu-img info` opens the files that a descriptor names.
        vmdk.require_single_file(head)
    if (
        name == "vhd"
        and (footer := vhd.Footer.parse(head))
        and footer.disk_type == vhd.DIFFERENCING
    ):
        raise BadDisk("the VHD refers to a parent disk; merge it", "ExternalReference")
    if not (program := shutil.which("qemu-img")):
        what = _DESCRIPTIONS.get(name, f"a disk in {name} format")
        raise BadDisk(f"{what} needs qemu-img, which is not installed", "UnsupportedFormat")
    return program


def convert(program: str, path: Path, name: str, writer: DiskWriter) -> None:
    driver = _DRIVERS.get(name, name)
    options: dict[str, object] = {"driver": driver, "file": _file(path)}
    if driver == "vpc":
        # For most writers it would go by the geometry, which is rounded down, and drop the last
        # sectors. GPT keeps its backup there.
        options["force_size_calc"] = "current_size"
    # `info` opens no backing file, and names one only if it has not been overridden.
    described = f"json:{json.dumps(options)}"
    if driver in ("vmdk", "qcow2", "qed"):
        options["backing"] = None
    source = f"json:{json.dumps(options)}"
    with _run(writer, name, program, "info", "--output=json", described) as out:
        info = json.load(out)
    if info.get("backing-filename"):
        raise BadDisk(f"the {name} disk refers to a backing file; flatten it", "ExternalReference")
    # A killed worker's qemu-img may still hold a lock on the old file, and write to it.
    (writer.directory / "data").unlink(missing_ok=True)
    with writer.create_as_file(info["virtual-size"]) as disk:
        # qemu-img reads zeros past the end of a file, and would call a cut disk whole.
        with _run(writer, name, program, "map", "--output=json", source) as out:
            extents = filter(None, map(_EXTENT.search, out))
            end = max((int(extent[1]) + int(extent[2]) for extent in extents), default=0)
        if end > path.stat().st_size:
            raise BadDisk(f"the {name} disk is truncated: it refers to byte {end}")
        into = ("-n", "--target-is-zero", "-O", "raw", source, disk.path.absolute())
        with _run(writer, name, program, "convert", *into, seconds=float("inf")):
            disk.map_written()


def _file(path: Path) -> dict[str, str]:
    return {"driver": "file", "filename": str(path.absolute())}


@contextmanager
def _run(
    writer: DiskWriter, name: str, *command: str | Path, seconds: float = _METADATA_SECONDS
) -> Iterator[IO[bytes]]:
    """Run to the end, unless the transfer is stopped, and give the output."""
    deadline = time.monotonic() + seconds
    with (
        tempfile.TemporaryFile(dir=writer.directory) as out,
        tempfile.TemporaryFile(dir=writer.directory) as errors,
    ):
        # None of the worker's environment, which may hold keys.
        environment = {"PATH": os.defpath, "LC_ALL": "C"}
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=out, stderr=errors, env=environment
        )
        try:
            while process.poll() is None:
                writer.pause(0.02)
                if time.monotonic() > deadline:
                    raise BadDisk(f"qemu-img did not finish reading the {name} disk's tables")
        finally:
            process.kill()
            process.wait()
        if process.returncode:
            errors.seek(0)
            text = errors.read(4096).decode(errors="replace").strip()
            cause = text.rpartition(": ")[2].partition("\n")[0] or f"exit {process.returncode}"
            if "No space left" in text:
                raise NoSpace(writer.directory)
            raise BadDisk(f"qemu-img cannot read the disk as {name}: {cause}")
        out.seek(0)
        yield out

"""wherry's disk path against upstream's method, on disks that hold an ext4 filesystem."""

import hashlib
import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

from wherry.util.units import GIB, MIB
from wherry_lab.images import blocks, write_vmdk
from wherry_lab.lab import Lab

OURS = ("direct", "harvester", "cdi")
"""The last two are `Image` transfers, which differ in the checksum that they take."""


class Disk(NamedTuple):
    vmdk: Path
    data: int
    digest: str


def filesystem(directory: Path, size: int, fill: int) -> Disk:
    """An ext4 disk, filled with this machine's programs and libraries."""
    roots = [Path(sysconfig.get_path("purelib")), Path("/usr/bin"), Path("/usr/lib")]
    files = (path for root in roots for path in sorted(root.rglob("*")))
    readable = (
        path
        for path in files
        if path.is_file() and not path.is_symlink() and os.access(path, os.R_OK)
    )
    tree, raw, total = directory / "tree", directory / f"{size}-{fill}.raw", 0
    for index, path in enumerate(itertools.cycle(readable)):
        if total >= fill:
            break
        if 32768 <= (length := path.stat().st_size) <= 64 * MIB:
            (tree / str(index // 1000)).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, tree / str(index // 1000) / str(index))
            total += length
    mke2fs = shutil.which("mke2fs", path=os.environ["PATH"] + ":/usr/sbin") or sys.exit(
        "needs mke2fs"
    )
    subprocess.run(
        [mke2fs, "-q", "-t", "ext4", "-m0", "-d", tree, raw, f"{size // MIB}M"],
        check=True,
        capture_output=True,
    )
    shutil.rmtree(tree)
    disk = Disk(write_vmdk(raw, raw.with_suffix(".vmdk")), *_content(raw))
    raw.unlink()
    return disk


def _content(raw: Path) -> tuple[int, str]:
    size, digest = 0, hashlib.sha256()
    for offset, block in blocks(raw):
        size += len(block)
        digest.update(offset.to_bytes(8) + block)
    return size, digest.hexdigest()


def _run(lab: Lab, method: str, vm: str, disk: Disk) -> dict[str, Any]:
    os.sync()
    with tempfile.TemporaryDirectory(dir=disk.vmdk.parent) as scratch:
        arguments = [method, vm, json.dumps(lab.vsphere.manifests("default")), scratch]
        command = [sys.executable, "-m", "benchmarks.disk_methods", *arguments]
        result = json.loads(subprocess.check_output(command))
        for volume in result["volumes"] if method == "direct" else []:
            assert _content(Path(volume))[1] == disk.digest, "the volume has other bytes"
        return result


def conversions(disk: Disk, rounds: int = 3) -> None:
    """Whole processes, each writing a file that nobody syncs."""
    target, wherry = disk.vmdk.with_name("converted"), [sys.executable, "-m", "starter.cli"]
    commands = {
        "qemu-img to raw": ["qemu-img", "convert", "-O", "raw", disk.vmdk, f"{target}.raw"],
        "wherry to raw": [*wherry, "disk", "convert", disk.vmdk, f"{target}.raw"],
        "wherry to qcow2": [*wherry, "disk", "convert", disk.vmdk, f"{target}.qcow2"],
    }
    times = {name: [] for name in commands}
    for name in [*commands] * rounds:
        os.sync()
        started = time.perf_counter()
        subprocess.run(commands[name], check=True, stdout=subprocess.DEVNULL)
        times[name].append(time.perf_counter() - started)
        Path(commands[name][-1]).unlink()
    print("converting the first disk")
    for name, runs in times.items():
        gain = statistics.median(times["qemu-img to raw"]) / statistics.median(runs)
        print(f"  {name:16}{statistics.median(runs):7.2f} s, {gain:.2f} times as fast", flush=True)


def _seconds_to_store(directory: Path, size: int) -> float:
    """What this machine's disk needs for that many bytes, which wherry cannot beat."""
    block = os.urandom(MIB)
    os.sync()
    with tempfile.TemporaryFile(dir=directory, buffering=0) as file:
        started = time.perf_counter()
        for _ in range(size // MIB):
            file.write(block)
        os.fsync(file.fileno())
        return time.perf_counter() - started


def compare(
    lab: Lab,
    title: str,
    disk: Disk,
    methods: tuple[str, ...] = ("upstream", *OURS),
    *,
    count: int = 1,
    rate: float | None = None,
    rounds: int = 1,
) -> dict[str, float]:
    """Prints each method's median round, and returns its seconds."""
    vmdk, data, _ = disk
    lab.vsphere.add_vm(title, disks=[{"file": vmdk}] * count, running=False, rate=rate)
    print(f"{title}: {count} x {data / 1e9:.2f} GB, streamed as {vmdk.stat().st_size / 1e9:.2f} GB")
    results, seconds = {method: [] for method in methods}, {}
    for method in methods * rounds:
        results[method].append(_run(lab, method, title, disk))
    for method, runs in results.items():
        median = sorted(runs, key=lambda run: run["seconds"])[len(runs) // 2]
        seconds[method] = median["seconds"]
        scratch, memory = (max(run[figure] for run in runs) for figure in ("scratch", "memory"))
        stages = "receive {:.1f}, prepare {:.1f}, serve {:.1f}".format(*median["stages"])
        gain = seconds.get("upstream", 0) / seconds[method]
        print(
            f"  {method:9}{seconds[method]:7.2f} s ({stages}), "
            f"scratch {scratch / count / data:.2f} x data, extra memory {memory / 1e6:.0f} MB"
            + (f", the pod's {median['pod memory'] / 1e6:.0f} MB" if method == "direct" else "")
            + (f", {gain:.2f} times faster" if gain and method in OURS else ""),
            flush=True,
        )
    floor = _seconds_to_store(vmdk.parent, count * data)
    print(f"  writing and syncing as many bytes, and nothing else, takes {floor:.2f} s", flush=True)
    return seconds


def main() -> None:
    with (
        tempfile.TemporaryDirectory(prefix="wherry-bench-") as name,
        Lab.temporary("vsphere") as lab,
    ):
        tenth = filesystem(Path(name), 8 * GIB, 8 * GIB // 10)
        compare(lab, "8 GiB, a tenth full", tenth, rounds=3)
        conversions(tenth)
        four = compare(lab, "four disks at 25 MB/s each", tenth, count=4, rate=25e6)
        one = compare(lab, "one disk at 25 MB/s", tenth, OURS, rate=25e6)
        for method in OURS:
            print(f"  {method}: four disks take {four[method] / one[method]:.2f} times as long")

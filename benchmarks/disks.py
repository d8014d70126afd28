"""wherry's disk path against upstream's method, on disks that hold an ext4 filesystem."""

import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from wherry.units import GIB, MIB
from wherry_lab.images import blocks, write_vmdk
from wherry_lab.lab import Lab

ROUNDS = int(os.environ.get("BENCH_ROUNDS", "3"))


def filesystem(directory: Path, size: int, fill: int) -> tuple[Path, int]:
    """A VMDK of an ext4 disk filled with this machine's programs and libraries, and its data."""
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
    vmdk, data = (
        write_vmdk(raw, raw.with_suffix(".vmdk")),
        sum(len(block) for _, block in blocks(raw)),
    )
    raw.unlink()
    return vmdk, data


def compare(
    lab: Lab,
    title: str,
    disk: tuple[Path, int],
    count: int = 1,
    rate: float | None = None,
    methods: tuple[str, ...] = ("upstream", "wherry"),
) -> float:
    vmdk, data = disk
    lab.vsphere.add_vm(title, disks=[{"file": vmdk}] * count, running=False, rate=rate)
    manifests, results = json.dumps(lab.vsphere.manifests("default")), {m: [] for m in methods}
    # A throttled run takes long and hardly varies.
    for method in methods * (1 if rate else ROUNDS):
        os.sync()
        with tempfile.TemporaryDirectory(dir=vmdk.parent) as scratch:
            command = [
                sys.executable,
                "-m",
                "benchmarks.disk_methods",
                method,
                title,
                manifests,
                scratch,
            ]
            results[method].append(json.loads(subprocess.check_output(command)))
    print(f"{title}: {count} x {data / 1e9:.2f} GB, streamed as {vmdk.stat().st_size / 1e9:.2f} GB")
    seconds = {
        method: statistics.median(run["seconds"] for run in runs)
        for method, runs in results.items()
    }
    for method, runs in results.items():
        scratch, memory = (max(run[figure] for run in runs) for figure in ("scratch", "memory"))
        print(
            f"  {method:9}{seconds[method]:7.2f} s, "
            f"scratch {scratch / count / data:.2f} x data, extra memory {memory / 1e6:.0f} MB"
        )
    if "upstream" in seconds:
        print(f"  wherry is {seconds['upstream'] / seconds['wherry']:.2f} times faster", flush=True)
    return seconds["wherry"]


def main() -> None:
    with (
        tempfile.TemporaryDirectory(prefix="wherry-bench-") as name,
        Lab.temporary("vsphere") as lab,
    ):
        directory = Path(name)
        tenth = filesystem(directory, 8 * GIB, 8 * GIB // 10)
        compare(lab, "8 GiB, a tenth full", tenth)
        four = compare(lab, "four disks at 25 MB/s each", tenth, 4, 25e6)
        one = compare(lab, "one disk at 25 MB/s", tenth, 1, 25e6, ("wherry",))
        print(f"  four disks take {four / one:.2f} times as long as one")
        compare(lab, "1 GiB, full", filesystem(directory, GIB, GIB * 9 // 10))

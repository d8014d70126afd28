"""`python3 -m wherry.conversion`: what a conversion pod runs."""

import argparse
import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import asdict
from pathlib import Path

from wherry.conversion import virt_v2v, windows
from wherry.conversion.guest import Guest, appliance
from wherry.conversion.linux import Linux
from wherry.conversion.protocol import Line, Nic, Refusal, Report, Request

# LUKS2's key derivation may take 1 GiB.
_APPLIANCE_MIB = 1536


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m wherry.conversion")
    parser.add_argument("--request", type=Path, required=True)
    parser.add_argument("--scratch", type=Path, required=True)
    parser.add_argument("--kvm", action="store_true")
    parser.add_argument("--keys", type=Path, help="has a file for each passphrase")
    parser.add_argument("--packages", type=Path, help="has a folder for each distribution")
    parser.add_argument("--virtio-win", type=Path)
    parser.add_argument("--copy-from", type=Path, action="append", default=[])
    parser.add_argument("disks", nargs="*", type=Path, help="without any, it only tries its tools")
    given = parser.parse_args()
    # Process 1 ignores a signal that has no handler, and the way back waits for this pod to go.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(128 + signal.SIGTERM))
    os.environ.update(
        LIBGUESTFS_BACKEND="direct",
        LIBGUESTFS_BACKEND_SETTINGS="" if given.kvm else "force_tcg",
        LIBGUESTFS_CACHEDIR=str(given.scratch),
        LIBGUESTFS_HV=str(Path(__file__).with_name("qemu.sh")),
        LIBGUESTFS_MEMSIZE=str(_APPLIANCE_MIB),
        LC_ALL="C.UTF-8",
    )
    try:
        began = time.monotonic()
        _copy(given.copy_from, given.disks)
        copy_seconds, report = time.monotonic() - began, _convert(given)
        report.copy_seconds = copy_seconds
    except Refusal as refusal:
        _say(Line(refusal=refusal))
        sys.exit(1)
    except (RuntimeError, subprocess.CalledProcessError) as error:
        _say(Line(refusal=Refusal("ConversionFailed", " ".join(str(error).split()))))
        sys.exit(1)
    _say(Line(report=report))


def _copy(originals: list[Path], disks: list[Path]) -> None:
    for index, (original, disk) in enumerate(zip(originals, disks, strict=False)):
        _show(f"copying disk {index} for the rehearsal")
        into_device = ["-n"] * disk.is_block_device()
        command = ["qemu-img", "convert", "-U", "-f", "raw", "-O", "raw", "-t", "writeback"]
        subprocess.run([*command, *into_device, original, disk], check=True)
        with disk.open("rb") as written:
            os.fsync(written.fileno())


def _convert(given: argparse.Namespace) -> Report:
    fields = json.loads(given.request.read_text())
    request = Request(**fields | {"nics": [Nic(**nic) for nic in fields["nics"]]})
    keys = sorted(filter(Path.is_file, given.keys.iterdir())) if given.keys else []
    if not given.disks:
        return _try_tools(request, given.virtio_win, given.scratch)
    _show("inspecting the guest")
    with appliance(given.disks) as fs:
        guest = Guest(fs, keys, request.root)
        is_uefi = request.is_uefi or guest.can_boot_only_by_uefi()
        report = Report(guest_os=guest.name, is_uefi=is_uefi)
        options = [f"--root={guest.root}"]
        options += [
            f"--key={fs.vfs_uuid(one) or one}:file:{key}" for one, key in guest.keys.items()
        ]
        environment = {}
        if guest.type == "linux":
            _prepare(guest, Linux(guest, request, report, given.packages, given.scratch), report)
        elif guest.type == "windows":
            environment = windows.environment(given.virtio_win)
            options += windows.address_options(request.nics)
            report.has_agent, report.changes = True, ["prepared Windows for virtio"]
        else:
            raise virt_v2v.refusal(f"unable to convert this guest type ({guest.type})")
    if report.changes:
        virt_v2v.convert(given.disks, options, environment, report, given.scratch, _show)
    return report


def _try_tools(request: Request, virtio_win: Path | None, scratch: Path) -> Report:
    _show("trying libguestfs")
    if request.is_windows:
        windows.environment(virtio_win)
    # libguestfs does not start without a disk.
    (disk := scratch / "blank.raw").write_bytes(bytes(4096))
    with appliance([disk]):
        return Report(guest_os="", is_uefi=request.is_uefi)


def _prepare(guest: Guest, linux: Linux, report: Report) -> None:
    guest.mount(writable=False)
    needs = list(linux.needs())
    report.changes = [need.change for need in needs]
    if steps := [need.meet for need in needs if need.meet]:
        _show("preparing the guest")
        guest.mount(writable=True)
        for step in steps:
            step()


def _show(progress: str) -> None:
    _say(Line(progress=progress))


def _say(line: Line) -> None:
    print(json.dumps({name: value for name, value in asdict(line).items() if value}), flush=True)


if __name__ == "__main__":
    main()

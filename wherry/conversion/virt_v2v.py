"""Running virt-v2v-in-place, and what its messages mean."""

import json
import os
import re
import subprocess
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from xml.etree import ElementTree

from wherry.conversion.protocol import Caveat, Refusal, Report

# It has no codes for its errors. These are the words of version 2.2.
_ERRORS = (
    (
        "Hibernation|mounted read-only|unsafe state",
        "GuestNotShutDown",
        "shut the guest down cleanly, and on Windows turn fast startup off",
    ),
    (
        "not enough free space|not enough available inodes",
        "GuestDiskFull",
        "make room in the guest",
    ),
    (
        "unable to convert this guest type|only Xen kernels|no installed kernel|no kernels were"
        "|no bootloader detected",
        "GuestNotSupported",
        "import the VM without convertGuest",
    ),
    ("could not find key|No key available", "GuestEncrypted", "fix convertGuest.luksSecret"),
)
_WARNINGS = (
    ("no virtio", "VirtioDriverMissing", "supply a virtio-win that has this version of Windows"),
    ("uninstall", "ToolsNotRemoved", "remove them in the guest"),
    ("Guest Agent", "GuestAgentMissing", "install it in the guest"),
    ("unknown device", "DiskNamedByDevice", "name the filesystem by its UUID"),
    ("", "ConversionWarning", "check the guest after its first boot"),
)
# Trimming only saves room, GRUB 2 needs no device map, and only a clone needs a new random seed.
_HARMLESS = re.compile("fstrim on guest|the configuration of Grub2|random seed")


def convert(
    disks: Sequence[Path],
    options: Sequence[str],
    environment: Mapping[str, str],
    report: Report,
    scratch: Path,
    show: Callable[[str], object],
) -> None:
    (domain := scratch / "domain.xml").write_bytes(_domain(disks, is_uefi=report.is_uefi))
    command: list[str | Path] = ["virt-v2v-in-place", "-i", "libvirtxml", domain, *options]
    with (
        (scratch / "virt-v2v.log").open("w+", errors="replace") as errors,
        subprocess.Popen(
            [*command, "--machine-readable=stream:stdout"],
            env=os.environ | environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
            errors="replace",
        ) as process,
    ):
        assert process.stdout
        read_messages(process.stdout, report, show)
        if status := process.wait():
            # Its messages leave out what libguestfs says of a wrong key, and any crash.
            errors.seek(0)
            raise refusal(" ".join(errors.read().split())[-500:] or f"exit status {status}")


def read_messages(lines: Iterable[str], report: Report, show: Callable[[str], object]) -> None:
    for line in lines:
        if not line.startswith("{"):
            continue
        found = json.loads(line)
        kind, text = found["type"], " ".join(found["message"].split())
        if kind == "error":
            raise refusal(text)
        if "does not have virtio drivers" in text:
            report.has_virtio_disk = False
        if re.search("no virtio (network driver|drivers available)", text):
            report.has_virtio_nic = False
        if "Guest Agent MSI not found" in text:
            report.has_agent = False
        if kind == "warning" and not _HARMLESS.search(text):
            reason, remedy = next(row[1:] for row in _WARNINGS if row[0] in text)
            report.caveats.append(Caveat(reason, text, remedy))
        elif kind == "message":
            show(text)


def refusal(text: str) -> Refusal:
    for pattern, reason, remedy in _ERRORS:
        if re.search(pattern, text):
            return Refusal(reason, f"virt-v2v: {text}; {remedy}")
    return Refusal("ConversionFailed", f"virt-v2v: {text}")


def _domain(disks: Sequence[Path], *, is_uefi: bool) -> bytes:
    """Only this kind of input can have several disks."""
    add, domain = ElementTree.SubElement, ElementTree.Element("domain", type="kvm")
    add(domain, "name").text = "guest"
    add(add(domain, "os", firmware="efi" if is_uefi else "bios"), "type").text = "hvm"
    devices = add(domain, "devices")
    for path in disks:
        kind, attribute = ("block", "dev") if path.is_block_device() else ("file", "file")
        disk = add(devices, "disk", type=kind, device="disk")
        add(disk, "driver", name="qemu", type="raw")
        add(disk, "source", {attribute: str(path)})
        add(disk, "target", bus="scsi")
    return bytes(ElementTree.tostring(domain))

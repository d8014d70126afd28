"""A real Debian guest that boots only on VMware's devices is converted, and boots on virtio."""

import subprocess
from pathlib import Path

from wherry_lab.base import PACKAGES_IMAGE, wait_for
from wherry_lab.debian import tree
from wherry_lab.debian.guests import ADDRESS, NIC, agent_packages, guest_disk, report_in
from wherry_lab.kinds import IMPORT, NETWORK
from wherry_lab.qemu import instance_command
from wherry_lab.stage import Stage, manifest

_NAME = "billing"
_NO_ROOT = "Gave up waiting for root"
# All of it is emulated, on a machine that may be busy.
_BOOT_SECONDS, _IMPORT_SECONDS = 900, 3000


def run(stage: Stage) -> None:
    lab = stage.lab
    tree.program("virt-v2v-in-place")
    stage.say("Building a Debian guest with only VMware's drivers, unless it is in the cache...")
    raw, vmdk = guest_disk("vmware")
    lab.containers.fill_image(PACKAGES_IMAGE, agent_packages())
    lab.vsphere.add_vm(
        _NAME,
        disks=[{"file": vmdk, "controller": "pvscsi"}],
        nics=[{"addresses": [ADDRESS]}],
        guest_os="Debian GNU/Linux 12 (64-bit)",
    )
    stage.say("First boot a plain copy of its disk on virtio:")
    stage.check(_NO_ROOT in _boot_as_it_is(raw, lab.directory), "it cannot find its root disk")

    stage.say("Now import it with convertGuest. Without KVM that takes some minutes:")
    spec = {
        "virtualMachineName": _NAME,
        "sourceCluster": {"kind": "VmwareSource", "name": "lab"},
        "networkMapping": [{"sourceNetwork": "VM Network", "destinationNetwork": "office"}],
        "convertGuest": {},
        "guestCheck": {"sourceAddresses": True, "timeoutSeconds": _BOOT_SECONDS},
    }
    stage.apply(manifest(NETWORK, "office", {}), manifest(IMPORT, _NAME, spec))
    ended = stage.follow_import(_NAME, seconds=_IMPORT_SECONDS)
    _check(stage)
    stage.show_run(ended)


def _boot_as_it_is(disk: Path, directory: Path) -> str:
    domain, serial = {"devices": {"disks": [{"name": "root"}]}}, directory / "as-it-is.serial"
    serial.touch()

    def printed() -> str | None:
        text = serial.read_text(errors="replace")
        return text if _NO_ROOT in text or report_in(text) else None

    with subprocess.Popen(instance_command(domain, {"root": disk}, serial, str(serial))) as qemu:
        try:
            return wait_for(printed, "the guest to boot or to give up", _BOOT_SECONDS)
        finally:
            qemu.kill()


def _check(stage: Stage) -> None:
    lab = stage.lab
    stage.say("What the guest itself prints on its serial console:")
    seen = wait_for(
        lambda: report_in(lab.kubevirt.serial("default", _NAME)), "its report", _BOOT_SECONDS
    )
    source = lab.vsphere.vm(_NAME)
    stage.check(seen["disk"][0] == "virtio_blk", "its root disk is on virtio")
    stage.check(seen["nic"] == ["virtio_net", *source["macs"]], "so is its NIC, with the old MAC")
    stage.check(seen["address"] == [NIC, ADDRESS], f"the NIC is still {NIC}, and has {ADDRESS}")
    stage.check(seen["programs"] == ["sbin/qemu-ga"], "the guest agent has replaced VMware Tools")
    stage.check(source["powerState"] == "poweredOff", "the source is off")

"""QEMU's command line for a KubeVirt instance: the machine and devices that its spec names."""

from pathlib import Path

from wherry_lab.base import Object, dig
from wherry_lab.guest import BARE_QEMU, qemu_path

_MEMORY_MIB = 512
_OVMF = Path("/usr/share/ovmf/OVMF.fd")
_DISKS = {
    "virtio": ["virtio-blk-pci,{disk}"],
    "scsi": ["virtio-scsi-pci,id=scsi{n}", "scsi-hd,bus=scsi{n}.0,{disk}"],
    "sata": ["ahci,id=ahci{n}", "ide-hd,bus=ahci{n}.0,{disk}"],
    "usb": ["qemu-xhci,id=usb{n}", "usb-storage,bus=usb{n}.0,{disk}"],
}
NICS = {"virtio": "virtio-net-pci", "e1000": "e1000", "e1000e": "e1000e", "rtl8139": "rtl8139"}
"""Those that KubeVirt's own QEMU is built with."""


def instance_command(
    domain: Object, volumes: dict[str, Path], serial_log: Path, agent_channel: str
) -> list[str]:
    # With -icount the guest's clock counts instructions, so a busy host trips none of its timeouts.
    command = [*BARE_QEMU, "-machine", "q35", "-m", str(_MEMORY_MIB), "-icount", "shift=3"]
    command += ["-serial", f"file:{serial_log}"]
    command += ["-chardev", f"socket,id=agent,path={agent_channel},abstract=on,server=on,wait=off"]
    command += ["-device", "virtio-serial-pci"]
    command += ["-device", "virtserialport,chardev=agent,name=org.qemu.guest_agent.0"]
    if dig(domain, "firmware", "bootloader", "efi") is not None and _OVMF.exists():
        command += ["-bios", str(_OVMF)]
    if uuid := dig(domain, "firmware", "uuid"):
        command += ["-uuid", uuid]
    for n, disk in enumerate(domain["devices"].get("disks", [])):
        # With snapshot=on the volume keeps the imported bytes, whatever the guest writes.
        file = f"file={qemu_path(volumes[disk['name']])},file.locking=off,format=raw,snapshot=on"
        command += ["-drive", f"{file},if=none,id=disk{n}"]
        options = f"drive=disk{n},bootindex={disk.get('bootOrder', 100 + n)}"
        for device in _DISKS[dig(disk, "disk", "bus", default="virtio")]:
            command += ["-device", device.format(n=n, disk=options)]
    for n, interface in enumerate(domain["devices"].get("interfaces", [])):
        mac = f",mac={interface['macAddress']}" if "macAddress" in interface else ""
        # A hub with nothing else on it, so that no packet leaves.
        command += ["-netdev", f"hubport,id=net{n},hubid={n}"]
        command += [
            "-device",
            f"{NICS[interface.get('model', 'virtio')]},netdev=net{n},romfile={mac}",
        ]
    return command

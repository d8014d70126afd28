"""The disk buses and NIC models that a guest most likely has drivers for. Pure.

Only `convertGuest` adds drivers. A guest that cannot reach its root disk still counts as running.
"""

import re
from collections.abc import Iterator, Sequence

from wherry.contracts.sources import SourceDisk, SourceNic, SourceVm
from wherry.resources.findings import Finding
from wherry.resources.imports import ImportSpec, NicModel

_VIRTIO_BUSES = ("virtio", "scsi")
_LINUX_MODULES = {
    "virtio": "virtio_blk",
    "scsi": "virtio_scsi",
    "sata": "ahci",
    "usb": "usb_storage",
}
# Their stock initramfs or kernel has every disk driver. RHEL, SLES and their kin put in only those
# of the machine that they were installed on, where the CD drive often brought in AHCI.
_HAS_ALL_DRIVERS = re.compile(r"debian|ubuntu|freebsd", re.IGNORECASE)
_WINDOWS = re.compile(r"windows", re.IGNORECASE)
# Windows ships no virtio. It has had AHCI and e1000 since Vista, and e1000e since 8 and 2012.
_BEFORE_VISTA = re.compile(r"windows\W*(server\W*)?(xp|nt|net|9[58]|me|200[03])", re.IGNORECASE)
_BEFORE_8 = re.compile(r"windows\W*(server\W*)?(vista|longhorn|7|2008)", re.IGNORECASE)
_NOT_IN_QEMU = ("pcnet", "ne2k_pci")


def disk_bus(vm: SourceVm, disk: SourceDisk, spec: ImportSpec) -> str:
    """A guest whose system the source does not name gets the nearest bus."""
    if spec.overrides.disk_bus:
        return spec.overrides.disk_bus
    if spec.convert_guest:
        return "virtio"
    nearest = disk.bus or spec.default_disk_bus_type
    lacks_virtio = (
        disk.foreign_controller and vm.guest_os and not _HAS_ALL_DRIVERS.search(vm.guest_os)
    )
    return "sata" if lacks_virtio and nearest in _VIRTIO_BUSES else nearest


def nic_model(vm: SourceVm, nic: SourceNic, nearest: NicModel) -> NicModel:
    """Other systems load a NIC's driver from their root disk, where they keep all."""
    guessed = nearest == "virtio" or (nic.foreign_model and nearest == nic.model)
    if not (guessed and is_windows(vm)):
        return nearest
    # A source that names no model runs its guests on virtio.
    if not nic.foreign_model:
        return nic.model or nearest
    return emulated_nic_model(vm.guest_os)


def emulated_nic_model(guest_os: str) -> NicModel:
    if _BEFORE_VISTA.search(guest_os):
        return "rtl8139"
    return "e1000" if _BEFORE_8.search(guest_os) else "e1000e"


def disk_findings(vm: SourceVm, buses: Sequence[str]) -> Iterator[Finding]:
    changes = {
        (disk.foreign_controller or disk.bus, bus): None
        for disk, bus in zip(vm.disks, buses, strict=True)
        if disk.foreign_controller or disk.bus not in (None, bus)
    }
    guest = vm.guest_os or "the guest"
    for old, bus in changes:
        change = f"disks move from {old} to the bus {bus}"
        if is_windows(vm) and (bus in _VIRTIO_BUSES or _BEFORE_VISTA.search(vm.guest_os)):
            message = f"{change}, for which {guest} probably has no driver"
            remedy = "install the driver first, and name its bus in overrides.diskBus"
            yield Finding.warning("DiskDriverMissing", message, remedy)
        elif is_windows(vm):
            remedy = "if the VM has no SATA controller, add one first, so that Windows loads AHCI"
            yield Finding.warning("DeviceChanged", change, remedy)
        elif _HAS_ALL_DRIVERS.search(vm.guest_os):
            remedy = f"{guest} has the driver, unless its boot image was trimmed"
            yield Finding.warning("DeviceChanged", change, remedy)
        else:
            message = f"{change}, for which {guest} may have no driver at boot"
            remedy = (
                f"on Linux, put {_LINUX_MODULES.get(bus, 'it')} in the initramfs first; "
                "overrides.diskBus chooses another bus"
            )
            yield Finding.warning("DiskDriverMissing", message, remedy)


def nic_findings(
    vm: SourceVm, nic: SourceNic, model: NicModel, *, is_converted: bool
) -> Iterator[Finding]:
    if model in _NOT_IN_QEMU:
        message = f"the QEMU of most KubeVirt builds has no {model} NIC, so the VM may not start"
        yield Finding.warning("NicModelUnsupported", message, "choose e1000")
    if not (old := nic.foreign_model or nic.model) or old == model or is_converted:
        return
    change = f"NICs change from {old} to {model}"
    if model == "virtio" and is_windows(vm):
        message = f"{change}, for which {vm.guest_os} probably has no driver"
        remedy = "install the virtio drivers, or set networkInterfaceModel to e1000e"
        yield Finding.warning("NicDriverMissing", message, remedy)
    else:
        remedy = "the guest may see a new interface, without the old one's static address"
        yield Finding.warning("DeviceChanged", change, remedy)


def is_windows(vm: SourceVm) -> bool:
    return bool(_WINDOWS.search(vm.guest_os))

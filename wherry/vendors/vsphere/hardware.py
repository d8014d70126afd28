"""A vSphere VM's devices, in wherry's terms."""

import re
from collections.abc import Iterator, Mapping
from typing import Any
from uuid import UUID

from pyVmomi import vim

from wherry.contracts.sources import SourceDisk, SourceNic
from wherry.imports import devices
from wherry.resources.findings import Finding
from wherry.util.units import KIB

_Device = vim.vm.device

_PASSTHROUGH = (_Device.VirtualPCIPassthrough, _Device.VirtualSCSIPassthrough, _Device.VirtualUSB)
_DRIVES = {"CD-ROM": _Device.VirtualCdrom, "floppy": _Device.VirtualFloppy}
_USB_CONTROLLERS = (_Device.VirtualUSBController, _Device.VirtualUSBXHCIController)
_ACCOUNTED_FOR = (
    *_PASSTHROUGH,
    _Device.VirtualController,
    _Device.VirtualDisk,
    _Device.VirtualEthernetCard,
    _Device.VirtualKeyboard,
    _Device.VirtualPointingDevice,
    _Device.VirtualTPM,
    _Device.VirtualVideoCard,
    _Device.VirtualVMCIDevice,
)


def _of(config: Any, kind: Any) -> list[Any]:
    return [device for device in config.hardware.device if isinstance(device, kind)]


def _label(device: Any) -> str:
    return str(device.deviceInfo.label if device.deviceInfo else f"device {device.key}")


def disk_devices(config: Any) -> dict[str, Any]:
    """In boot order: those that the VM's boot options name, then as vSphere numbers them.

    A disk's id is how a lease names it: the controller's class, its bus, and the unit.
    """
    boot = config.bootOptions.bootOrder if config.bootOptions else []
    first = [getattr(entry, "deviceKey", None) for entry in boot]
    ordered = sorted(
        _of(config, _Device.VirtualDisk),
        key=lambda disk: (first.index(disk.key) if disk.key in first else len(first), disk.key),
    )
    on = [_controller(config, disk) for disk in ordered]
    return {
        f"{controller._wsdlName}{controller.busNumber}:{disk.unitNumber}": disk
        for disk, controller in zip(ordered, on, strict=True)
    }


def disks(config: Any, layout: Any = None) -> list[SourceDisk]:
    return [
        SourceDisk(
            id=id,
            name=_label(disk),
            capacity=capacity(disk),
            used=min(capacity(disk), _stored(layout, disk.key) or capacity(disk)),
            datastore=datastore_of(disk),
            **devices.controller(_controller(config, disk)._wsdlName),
        )
        for id, disk in disk_devices(config).items()
    ]


def datastore_of(disk: Any) -> str | None:
    """From the file's path, `[datastore] folder/disk.vmdk`, which saves a call."""
    found = re.match(r"\[(.+?)\] ", getattr(disk.backing, "fileName", None) or "")
    return found[1] if found else None


def capacity(disk: Any) -> int:
    return int(disk.capacityInBytes or disk.capacityInKB * KIB)


def _controller(config: Any, disk: Any) -> Any:
    return next(device for device in config.hardware.device if device.key == disk.controllerKey)


def _stored(layout: Any, key: int) -> int:
    """What the disk and its snapshots take on the datastore."""
    if layout is None:
        return 0
    chains = [disk.chain for disk in layout.disk if disk.key == key]
    files = {file for chain in chains for link in chain for file in link.fileKey}
    return sum(file.size for file in layout.file if file.key in files)


def cards(config: Any) -> list[Any]:
    return sorted(_of(config, _Device.VirtualEthernetCard), key=lambda card: card.key)


def nics(config: Any, networks: Mapping[str, str], *, running: bool) -> list[SourceNic]:
    """`networks` gives the name of each distributed port group and NSX network by its key."""
    described = []
    for card in cards(config):
        port = getattr(card.backing, "port", None)
        key = port.portgroupKey if port else getattr(card.backing, "opaqueNetworkId", "")
        network = (
            getattr(card.backing, "deviceName", None)
            or networks.get(key)
            or (card.deviceInfo and card.deviceInfo.summary)
        )
        link = card.connectable
        described.append(
            SourceNic(
                network=network or "",
                mac=card.macAddress,
                connected=not link or (link.connected if running else link.startConnected),
                **devices.adapter(card._wsdlName),
            )
        )
    return described


def smbios_uuid(config: Any) -> str | None:
    """From hardware version 13 on, the guest reads the first three fields the other way round."""
    if not config.uuid:
        return None
    settings = {option.key.lower(): str(option.value).lower() for option in config.extraConfig}
    swapped = int(config.version.rpartition("-")[2]) >= 13
    if swapped and settings.get("acpi.smbiosversion2.7") != "false":
        return str(UUID(bytes_le=UUID(config.uuid).bytes))
    return str(config.uuid)


def smbios_serial(config: Any) -> str | None:
    if not config.uuid:
        return None
    octets = UUID(config.uuid).bytes
    return f"VMware-{octets[:8].hex(' ')}-{octets[8:].hex(' ')}"


def images(config: Any) -> Iterator[tuple[str, Any]]:
    """The kind of drive and the backing of each CD-ROM or floppy image."""
    for drive, kind in _DRIVES.items():
        for device in _of(config, kind):
            if _has_image(device):
                yield drive, device.backing


def _has_image(device: Any) -> bool:
    is_drive = isinstance(device, tuple(_DRIVES.values()))
    return is_drive and isinstance(device.backing, _Device.VirtualDevice.FileBackingInfo)


def dropped(config: Any) -> Iterator[Finding]:
    """The devices that no other finding names, and that the new VM has no counterpart of."""
    return devices.dropped(
        [
            _label(device)
            for device in config.hardware.device
            if isinstance(device, _USB_CONTROLLERS)
            or not (isinstance(device, _ACCOUNTED_FOR) or _has_image(device))
        ]
    )


def has_tpm(config: Any) -> bool:
    return bool(_of(config, _Device.VirtualTPM))


def blockers(config: Any) -> Iterator[Finding]:
    """Devices that an export would skip or refuse."""
    for disk in _of(config, _Device.VirtualDisk):
        backing, name = disk.backing, _label(disk)
        bus_sharing = getattr(_controller(config, disk), "sharedBus", None)
        if isinstance(backing, _Device.VirtualDisk.RawDiskMappingVer1BackingInfo):
            yield Finding.error("RawDeviceMapping", f"{name} is an RDM", "convert it to a VMDK")
        elif (getattr(backing, "diskMode", None) or "").startswith("independent"):
            yield Finding.error("IndependentDisk", f"{name} is independent", "make it dependent")
        multi_writer = getattr(backing, "sharing", None) == "sharingMultiWriter"
        if multi_writer or bus_sharing not in (None, "noSharing"):
            yield Finding.error("SharedDisk", f"{name} is shared", "detach it or stop sharing it")
        if getattr(backing, "keyId", None):
            yield Finding.error("EncryptedDisk", f"{name} is encrypted", "decrypt it in vSphere")
    for device in _of(config, _PASSTHROUGH):
        yield Finding.error("Passthrough", f"{_label(device)} is passed through", "remove it")
    if config.keyId:
        message = f"{config.name} is encrypted, as with a vTPM, and vSphere exports no such VM"
        yield Finding.error("EncryptedVm", message, "remove its vTPM and decrypt it")
    if config.template:
        yield Finding.error("Template", f"{config.name} is a template", "convert it to a VM")

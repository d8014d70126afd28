"""A vSphere VM's devices, in wherry's terms."""

from collections.abc import Iterator, Mapping
from typing import Any

from pyVmomi import vim

from wherry.contracts.sources import SourceDisk, SourceNic
from wherry.hypervisors.buses import bus_of
from wherry.resources.imports import Finding, NicModel
from wherry.units import KIB

_Device = vim.vm.device

_NIC_MODELS: tuple[tuple[Any, NicModel], ...] = (
    (_Device.VirtualVmxnet, "virtio"),
    (_Device.VirtualE1000e, "e1000e"),
    (_Device.VirtualE1000, "e1000"),
    (_Device.VirtualPCNet32, "pcnet"),
)
_PASSTHROUGH = (_Device.VirtualPCIPassthrough, _Device.VirtualSCSIPassthrough, _Device.VirtualUSB)


def _of(config: Any, kind: Any) -> list[Any]:
    return [device for device in config.hardware.device if isinstance(device, kind)]


def _label(device: Any) -> str:
    return str(device.deviceInfo.label if device.deviceInfo else f"device {device.key}")


def disks(config: Any, layout: Any = None) -> list[SourceDisk]:
    """In boot order: those that the VM's boot options name, then as vSphere numbers them.

    A disk's id is how a lease names it: the controller's class, its bus, and the unit.
    """
    controllers = {device.key: device for device in _of(config, _Device.VirtualController)}
    boot = config.bootOptions.bootOrder if config.bootOptions else []
    first = [getattr(entry, "deviceKey", None) for entry in boot]
    ordered = sorted(
        _of(config, _Device.VirtualDisk),
        key=lambda disk: (first.index(disk.key) if disk.key in first else len(first), disk.key),
    )
    described = []
    for disk in ordered:
        controller = controllers[disk.controllerKey]
        kind = controller._wsdlName
        capacity = disk.capacityInBytes or disk.capacityInKB * KIB
        described.append(
            SourceDisk(
                id=f"{kind}{controller.busNumber}:{disk.unitNumber}",
                name=_label(disk),
                capacity=capacity,
                used=min(capacity, _stored(layout, disk.key) or capacity),
                bus=bus_of(kind),
            )
        )
    return described


def _stored(layout: Any, key: int) -> int:
    """What the disk and its snapshots take on the datastore."""
    if layout is None:
        return 0
    chains = [disk.chain for disk in layout.disk if disk.key == key]
    files = {file for chain in chains for link in chain for file in link.fileKey}
    return sum(file.size for file in layout.file if file.key in files)


def nics(config: Any, networks: Mapping[str, str]) -> list[SourceNic]:
    """`networks` gives the name of each distributed port group by its key."""
    described = []
    for card in sorted(_of(config, _Device.VirtualEthernetCard), key=lambda card: card.key):
        port = getattr(card.backing, "port", None)
        network = (
            getattr(card.backing, "deviceName", None)
            or (port and networks.get(port.portgroupKey))
            or (card.deviceInfo and card.deviceInfo.summary)
        )
        model = next((name for kind, name in _NIC_MODELS if isinstance(card, kind)), None)
        described.append(SourceNic(network=network or "", mac=card.macAddress, model=model))
    return described


def has_tpm(config: Any) -> bool:
    return bool(_of(config, _Device.VirtualTPM))


def blockers(config: Any) -> Iterator[Finding]:
    """Devices that an export would skip or refuse."""
    controllers = {device.key: device for device in _of(config, _Device.VirtualController)}
    for disk in _of(config, _Device.VirtualDisk):
        backing, name = disk.backing, _label(disk)
        bus_sharing = getattr(controllers[disk.controllerKey], "sharedBus", None)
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

"""A simulated VM's hardware, from its description to vSphere's types."""

import random
import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pyVmomi import vim

from wherry_lab.parts.vsphere.content import Content, Image
from wherry_lab.parts.vsphere.layers import Layer
from wherry_lab.parts.vsphere.mirror import Mirror
from wherry_lab.parts.vsphere.tracking import Tracker

DATASTORE = "datastore1"

_Device = vim.vm.device
# Each with the device key of the controller on bus 0, and that of its first disk.
_CONTROLLERS = {
    "pvscsi": (_Device.ParaVirtualSCSIController, 1000, 2000),
    "lsilogic": (_Device.VirtualLsiLogicController, 1000, 2000),
    "ide": (_Device.VirtualIDEController, 200, 3000),
    "sata": (_Device.VirtualAHCIController, 15000, 16000),
    "nvme": (_Device.VirtualNVMEController, 31000, 32000),
}
_OTHERS = {
    "Serial port 1": _Device.VirtualSerialPort,
    "Sound card": _Device.VirtualHdAudioCard,
    "USB controller": _Device.VirtualUSBController,
}
_CARDS = {
    "vmxnet3": _Device.VirtualVmxnet3,
    "e1000": _Device.VirtualE1000,
    "e1000e": _Device.VirtualE1000e,
    "pcnet": _Device.VirtualPCNet32,
    "sriov": _Device.VirtualSriovEthernetCard,
}


@dataclass(eq=False)
class Disk:
    file: str
    controller: str = "pvscsi"
    mode: str = "persistent"
    rdm: bool = False
    shared: bool = False
    encrypted: bool = False
    boots: bool = False
    datastore: str | None = None
    """By default, the one that holds the VM's own files."""
    used: int | None = None
    """What it takes on the datastore. By default, twice its stream, or what a raw file takes."""
    bus: int = -1
    """By default 1 for LSI Logic and 0 for the rest: two SCSI controllers cannot share one."""
    unit: int = 0

    def __post_init__(self) -> None:
        self.image = Image(Path(self.file))
        self.top = Layer(self.image)
        self.tracker: Tracker | None = None
        self.mirror = Mirror()
        stat = self.image.path.stat()
        self.used = self.used or (2 * stat.st_size if self.image.is_vmdk else 512 * stat.st_blocks)
        self.bus = self.bus if self.bus >= 0 else int(self.controller == "lsilogic")

    def write(self, start: int, end: int, source: int, hidden: bool) -> None:
        self.top.written.put(start, end, source)
        self.mirror.note(start, end)
        if self.tracker and not hidden:
            self.tracker.note(start, end)

    def content(self) -> Content:
        return self.top.content()

    @property
    def capacity(self) -> int:
        return self.top.capacity

    @property
    def is_independent(self) -> bool:
        return self.mode.startswith("independent")

    @property
    def is_changed(self) -> bool:
        return any(layer.written.covered for layer in self.top.chain())

    @property
    def key(self) -> int:
        return _CONTROLLERS[self.controller][2] + 16 * self.bus + self.unit

    @property
    def controller_class(self) -> str:
        return str(_CONTROLLERS[self.controller][0]._wsdlName)


@dataclass(frozen=True)
class Backing:
    """A disk as the VM, or one of its snapshots, has it."""

    files: list[str]
    """The chain's descriptors, from the top down."""
    capacity: int
    datastore: Any
    change_id: str | None


@dataclass
class Nic:
    network: str = "VM Network"
    model: str = "vmxnet3"
    mac: str = field(default_factory=lambda: f"00:50:56:{random.randbytes(3).hex(':')}")
    connected: bool = True
    ref: Any = None
    """To its network."""
    portgroup: str | None = None
    """The key of its distributed port group, if it is on one."""
    opaque_id: str | None = None
    """The id of its NSX network, if it is on one."""
    addresses: list[str] = field(default_factory=list)
    """The guest's, each with the length of its prefix."""
    origin: str | None = None
    """How the guest came by them, as Tools on Windows say: manual or dhcp."""
    gateway: str | None = None
    name_servers: list[str] = field(default_factory=list)


@dataclass
class Hardware:
    disks: list[Disk]
    nics: list[Nic]
    datastore: Any
    cpus: int = 2
    cores_per_socket: int = 2
    memory_mib: int = 2048
    firmware: str = "bios"
    secure_boot: bool = False
    tpm: bool = False
    passthrough: bool = False
    template: bool = False
    iso: str | None = None
    """The path on the datastore of the image in its CD drive."""
    others: list[str] = field(default_factory=list)
    """Further devices, by their labels."""
    version: int = 21
    extra_config: dict[str, str] = field(default_factory=dict)
    guest_os: str = "Other Linux (64-bit)"
    guest_id: str = "otherGuest64"
    bios_uuid: str = field(default_factory=lambda: str(uuid.uuid4()))
    instance_uuid: str = field(default_factory=lambda: str(uuid.uuid4()))

    def __post_init__(self) -> None:
        places = [(disk.controller, disk.bus) for disk in self.disks]
        for index, disk in enumerate(self.disks):
            disk.unit = places[:index].count(places[index])

    def config(self, name: str, backings: list[Backing], tracking: bool) -> Any:
        first = [
            vim.vm.BootOptions.BootableDiskDevice(deviceKey=d.key) for d in self.disks if d.boots
        ]
        return vim.vm.ConfigInfo(
            changeVersion="1",
            modified=datetime.now(UTC),
            name=name,
            guestFullName=self.guest_os,
            guestId=self.guest_id,
            alternateGuestName="",
            version=f"vmx-{self.version:02}",
            extraConfig=[
                vim.option.OptionValue(key=k, value=v) for k, v in self.extra_config.items()
            ],
            uuid=self.bios_uuid,
            instanceUuid=self.instance_uuid,
            template=self.template,
            changeTrackingEnabled=tracking,
            files=vim.vm.FileInfo(),
            flags=vim.vm.FlagInfo(),
            defaultPowerOps=vim.vm.DefaultPowerOpInfo(),
            firmware=self.firmware,
            bootOptions=vim.vm.BootOptions(efiSecureBootEnabled=self.secure_boot, bootOrder=first),
            hardware=vim.vm.VirtualHardware(
                numCPU=self.cpus,
                numCoresPerSocket=self.cores_per_socket,
                memoryMB=self.memory_mib,
                device=self._devices(backings),
            ),
        )

    def layout(self) -> Any:
        layout = vim.vm.FileLayoutEx
        return layout(
            timestamp=datetime.now(UTC),
            file=[
                layout.FileInfo(key=disk.key, name="flat.vmdk", type="diskExtent", size=disk.used)
                for disk in self.disks
            ],
            disk=[
                layout.DiskLayout(key=disk.key, chain=[layout.DiskUnit(fileKey=[disk.key])])
                for disk in self.disks
            ],
        )

    def _devices(self, backings: list[Backing]) -> list[Any]:
        devices = [
            _controller(*place)
            for place in {(d.controller, d.bus) for d in self.disks} | {("ide", 0)}
        ]
        devices += [
            _disk(
                index,
                disk,
                backings[index],
                uuid.uuid5(uuid.NAMESPACE_OID, f"{self.instance_uuid}/{disk.key}"),
            )
            for index, disk in enumerate(self.disks)
        ]
        devices += [_card(index, nic) for index, nic in enumerate(self.nics)]
        devices += [
            self._cdrom(),
            _Device.VirtualVideoCard(key=500),
            _Device.VirtualVMCIDevice(key=12000),
        ]
        for key, label in enumerate(self.others, 9000):
            devices.append(_OTHERS[label](key=key, deviceInfo=_info(label)))
        if self.tpm:
            devices.append(_Device.VirtualTPM(key=11000))
        if self.passthrough:
            devices.append(
                _Device.VirtualPCIPassthrough(key=13000, deviceInfo=_info("PCI device 0"))
            )
        return devices

    def _cdrom(self) -> Any:
        drive = _Device.VirtualCdrom
        backing = drive.RemoteAtapiBackingInfo(deviceName="")
        if self.iso:
            path = f"[{DATASTORE}] {self.iso}"
            backing = drive.IsoBackingInfo(fileName=path, datastore=self.datastore)
        info = _info("CD/DVD drive 1")
        return drive(key=3002, controllerKey=200, unitNumber=1, backing=backing, deviceInfo=info)


def _info(label: str, summary: str = "") -> Any:
    return vim.Description(label=label, summary=summary)


def _controller(name: str, bus: int) -> Any:
    kind, key, _ = _CONTROLLERS[name]
    controller = kind(key=key + bus, busNumber=bus)
    if isinstance(controller, _Device.VirtualSCSIController):
        controller.sharedBus = "noSharing"
    return controller


def _disk(index: int, disk: Disk, state: Backing, identity: uuid.UUID) -> Any:
    kinds = _Device.VirtualDisk
    kind = kinds.RawDiskMappingVer1BackingInfo if disk.rdm else kinds.FlatVer2BackingInfo
    backing: Any = None
    for file in reversed(state.files):
        backing = kind(
            fileName=file,
            diskMode=disk.mode,
            datastore=state.datastore,
            uuid=f"6000C29{str(identity)[7:]}",
            parent=backing,
        )
    backing.changeId = state.change_id
    backing.sharing = "sharingMultiWriter" if disk.shared else "sharingNone"
    if disk.encrypted:
        backing.keyId = vim.encryption.CryptoKeyId(keyId="key-1")
    return _Device.VirtualDisk(
        key=disk.key,
        deviceInfo=_info(f"Hard disk {index + 1}"),
        controllerKey=_CONTROLLERS[disk.controller][1] + disk.bus,
        unitNumber=disk.unit,
        backing=backing,
        capacityInKB=state.capacity // 1024,
        # Some servers give only the size in KiB.
        capacityInBytes=state.capacity if index == 0 or state.capacity % 1024 else None,
    )


def _slot(index: int) -> int:
    """NICs take turns on four PCI bridges. A SCSI controller has had the first turn."""
    function, bridge = divmod(index + 1, 4)
    return 160 + 32 * bridge + 1024 * function


def _card(index: int, nic: Nic) -> Any:
    card = _Device.VirtualEthernetCard
    backing, summary = card.NetworkBackingInfo(deviceName=nic.network), nic.network
    if nic.portgroup:
        port = vim.dvs.PortConnection(switchUuid="50 1f", portgroupKey=nic.portgroup)
        backing, summary = card.DistributedVirtualPortBackingInfo(port=port), "DVSwitch: 50 1f"
    if nic.opaque_id:
        backing = card.OpaqueNetworkBackingInfo(
            opaqueNetworkId=nic.opaque_id, opaqueNetworkType="nsx.LogicalSwitch"
        )
        summary = f"nsx.LogicalSwitch: {nic.opaque_id}"
    link = _Device.VirtualDevice.ConnectInfo(
        connected=nic.connected, startConnected=nic.connected, allowGuestControl=True
    )
    return _CARDS[nic.model](
        key=4000 + index,
        macAddress=nic.mac,
        slotInfo=_Device.VirtualDevice.PciBusSlotInfo(pciSlotNumber=_slot(index)),
        backing=backing,
        connectable=link,
        deviceInfo=_info(f"Network adapter {index + 1}", summary),
    )

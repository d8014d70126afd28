"""KubeVirt's nearest device to one that a hypervisor names, and the word on those it has not."""

from collections.abc import Iterator, Sequence
from typing import TypedDict

from wherry.resources.findings import Finding
from wherry.resources.imports import Bus, NicModel

# The first word found decides. The last column names hardware that KubeVirt does not emulate.
# Guests with VMware's paravirtual controller (VirtualSCSI in OVF) seldom have virtio-scsi.
_CONTROLLERS: tuple[tuple[str, Bus, str | None], ...] = (
    ("virtioscsi", "scsi", None),
    ("virtio", "virtio", None),
    ("virtualscsi", "sata", "VMware paravirtual SCSI"),
    ("pvscsi", "sata", "VMware paravirtual SCSI"),
    ("buslogic", "scsi", "BusLogic SCSI"),
    ("lsilogic", "scsi", "LSI Logic SCSI"),
    ("scsi", "scsi", "SCSI"),
    ("ahci", "sata", None),
    ("sata", "sata", None),
    ("ide", "sata", "IDE"),
    ("piix", "sata", "IDE"),
    ("ich6", "sata", "IDE"),
    ("xen", "sata", "Xen"),
    ("nvme", "virtio", "NVMe"),
    ("usb", "usb", None),
)
# KubeVirt accepts pcnet and ne2k_pci, but the QEMU that it ships is built without them.
_ADAPTERS: tuple[tuple[str, NicModel | None, str | None], ...] = (
    ("virtio", "virtio", None),
    ("vmxnet", "virtio", "VMXNET"),
    # XenCenter does not name the guest's system, so it may be Windows.
    ("xen", "e1000", "Xen"),
    ("e1000e", "e1000e", None),
    ("e1000", "e1000", None),
    ("rtl8139", "rtl8139", None),
    ("pcnet", "e1000", "PCnet"),
    ("ne2k", "e1000", "NE2000"),
    ("sriov", None, "SR-IOV"),
)


class Controller(TypedDict):
    """These fields of a SourceDisk."""

    bus: Bus | None
    foreign_controller: str | None


class Adapter(TypedDict):
    """These fields of a SourceNic."""

    model: NicModel | None
    foreign_model: str | None


def controller(*names: str) -> Controller:
    """By the first of the names that is known."""
    for name in map(_letters, names):
        for word, bus, foreign in _CONTROLLERS:
            if word in name:
                return Controller(bus=bus, foreign_controller=foreign)
    return Controller(bus=None, foreign_controller="an unknown controller")


def adapter(name: str) -> Adapter:
    for word, model, foreign in _ADAPTERS:
        if word in _letters(name):
            return Adapter(model=model, foreign_model=foreign)
    return Adapter(model=None, foreign_model="an unknown model")


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


def dropped(devices: Sequence[str]) -> Iterator[Finding]:
    if devices:
        message = f"these devices are left out: {', '.join(devices)}"
        yield Finding.warning(
            "DeviceDropped", message, "add any that the guest needs to the new VM"
        )


def image_dropped(drive: str, image: str) -> Finding:
    message = f"the {drive} image {image} is not imported"
    return Finding.warning("CdromDropped", message, "attach it yourself if the guest needs it")

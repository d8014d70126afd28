"""The KubeVirt bus for a disk controller, by the name that its hypervisor gives it."""

from wherry.resources.imports import Bus

# The first word found decides. Guests with VMware's paravirtual controller (VirtualSCSI in OVF)
# seldom have virtio-scsi, so they get SATA.
_BUSES: tuple[tuple[str, Bus], ...] = (
    ("virtualscsi", "sata"),
    ("pvscsi", "sata"),
    ("scsi", "scsi"),
    ("buslogic", "scsi"),
    ("lsilogic", "scsi"),
    ("ahci", "sata"),
    ("sata", "sata"),
    ("ide", "sata"),
    ("piix", "sata"),
    ("ich6", "sata"),
    ("nvme", "virtio"),
    ("virtio", "virtio"),
    ("usb", "usb"),
)


def bus_of(controller: str) -> Bus | None:
    return next((bus for word, bus in _BUSES if word in controller.lower()), None)

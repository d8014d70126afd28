"""What in OpenStack would block an import, or make the new VM differ. Blocking."""

from collections.abc import Iterator
from typing import Any

from wherry.resources.findings import Finding
from wherry.resources.objects import Object

_DEVICE_SPECS = ("pci_passthrough:alias", "resources:VGPU", "accel:device_profile")
_X86 = ("x86_64", "amd64", "x64", "x86", "i386", "i686")


def state_findings(server: Any) -> Iterator[Finding]:
    if server.status not in ("ACTIVE", "SHUTOFF"):
        message = f"{server.name} is {server.status}"
        yield Finding.error("BadServerState", message, "bring it to ACTIVE or SHUTOFF")
    if server.is_locked:
        yield Finding.error("ServerLocked", f"{server.name} is locked", "unlock it")


def flavor_findings(name: str, flavor: Any) -> Iterator[Finding]:
    for key in sorted((flavor.extra_specs or {}).keys() & _DEVICE_SPECS):
        message = f"the flavor of {name} passes a device through ({key})"
        yield Finding.error("Passthrough", message, "resize it to a flavor without one")
    for kind, size in (("ephemeral", flavor.ephemeral), ("swap", flavor.swap)):
        if size:
            message = f"OpenStack cannot export the {kind} disk of {name}, so it is left out"
            yield Finding.warning(
                "DiskNotMoved", message, "make sure that the guest can do without"
            )


def volume_findings(server: Any, volumes: list[Any]) -> Iterator[Finding]:
    for volume in volumes:
        what = f"volume {volume.name or volume.id}"
        if volume.is_encrypted:
            remedy = "retype it to a plain volume type"
            yield Finding.error("EncryptedDisk", f"{what} is encrypted", remedy)
        if any(attachment.get("server_id") != server.id for attachment in volume.attachments or []):
            message = f"{what} is attached to another server too"
            yield Finding.error("SharedDisk", message, "detach it from one of them")
        if volume.status != "in-use":
            remedy = "wait for Cinder to finish, or repair it"
            yield Finding.error("BadVolumeState", f"{what} is {volume.status}", remedy)


def architecture_findings(name: str, traits: Object) -> Iterator[Finding]:
    architecture = traits.get("hw_architecture") or traits.get("architecture") or "x86_64"
    if architecture not in _X86:
        message = f"{name} is built for {architecture}, and the new VM would be x86"
        yield Finding.error("ForeignArchitecture", message, "fix hw_architecture if that is wrong")


def port_findings(port: Any) -> Iterator[Finding]:
    if (kind := port.binding_vnic_type or "normal") != "normal":
        message = f"the port {port.mac_address} is of type {kind}, and becomes an emulated NIC"
        yield Finding.warning("DeviceChanged", message, "expect less throughput, and a new name")
    if subports := (port.trunk_details or {}).get("sub_ports"):
        vlans = ", ".join(str(subport["segmentation_id"]) for subport in subports)
        message = f"the port {port.mac_address} is a trunk, whose VLANs {vlans} are left out"
        yield Finding.warning("DeviceDropped", message, "map it to a network that carries them")

"""What in OpenStack would block an import, or make the new VM differ. Blocking."""

from collections.abc import Iterator
from typing import Any

from wherry.hypervisors.openstack.cloud import Cloud
from wherry.resources.imports import Finding, ImportSpec

_DEVICE_SPECS = ("pci_passthrough:alias", "resources:VGPU", "accel:device_profile")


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
        if any(one.get("server_id") != server.id for one in volume.attachments or []):
            message = f"{what} is attached to another server too"
            yield Finding.error("SharedDisk", message, "detach it from one of them")
        if volume.status != "in-use":
            remedy = "wait for Cinder to finish, or repair it"
            yield Finding.error("BadVolumeState", f"{what} is {volume.status}", remedy)


def network_findings(cloud: Cloud, spec: ImportSpec) -> Iterator[Finding]:
    for name in dict.fromkeys(mapping.source_network for mapping in spec.network_mapping):
        if not any(network.name == name for network in cloud.neutron.networks(name=name)):
            message = f"source network '{name}' not found"
            yield Finding.error("SourceNetworkNotFound", message, "fix networkMapping")


def quota_findings(cloud: Cloud, volumes: list[Any]) -> Iterator[Finding]:
    """Each volume is exported through a snapshot and a second volume."""
    if not volumes:
        return
    quota, count = cloud.cinder.get_limits().absolute, len(volumes)
    size = 2 * sum(volume.size for volume in volumes)
    for what, needed, limit, used in (
        ("snapshots", count, quota.max_total_snapshots, quota.total_snapshots_used),
        ("volumes", count, quota.max_total_volumes, quota.total_volumes_used),
        ("gigabytes", size, quota.max_total_volume_gigabytes, quota.total_gigabytes_used),
    ):
        if 0 <= limit < used + needed:
            left = max(0, limit - used)
            message = (
                f"the export needs {needed} of the project's quota of {what}, and {left} remain"
            )
            yield Finding.error("QuotaExceeded", message, "raise the quota, or free some of it")

"""A Nova server as a SourceVm, with what would spoil its import. Blocking."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from openstack.exceptions import NotFoundException, raise_from_response

from wherry.contracts.sources import SourceDisk, SourceNic, SourceVm, SurveyedDisk, SurveyedVm
from wherry.errors import Permanent
from wherry.imports import devices
from wherry.resources.findings import Finding
from wherry.resources.imports import ImportSpec
from wherry.resources.objects import Object
from wherry.util.units import GIB
from wherry.vendors.openstack import quotas
from wherry.vendors.openstack.cloud import Cloud
from wherry.vendors.openstack.findings import (
    architecture_findings,
    flavor_findings,
    port_findings,
    state_findings,
    volume_findings,
)

ROOT_DISK = "root"
"""The id of the disk that Nova keeps for an image-booted server. A volume's is its UUID."""


def describe(cloud: Cloud, server: Any, spec: ImportSpec, upload_format: str) -> SourceVm:
    flavor, attached = _flavor(cloud, server), _volumes(cloud, server)
    volumes = [volume for _, volume in attached]
    properties = _boot_properties(cloud, server, volumes)
    findings = [*state_findings(server), *flavor_findings(server.name, flavor)]
    findings += volume_findings(server, volumes)
    if spec.on_shutdown_timeout == "Fail" and server.status == "ACTIVE":
        message = "Nova cuts power to a guest that is slow to stop, whatever onShutdownTimeout says"
        remedy = "shut the guest down yourself first, or leave the field out"
        findings.append(Finding.error("ConflictingOptions", message, remedy))
    if spec.force_power_off:
        message = "forcePowerOff has no effect: Nova asks the guest first, and then cuts power"
        findings.append(Finding.warning("ForceIgnored", message, "remove it"))
    if properties is None:
        message = f"the image of {server.name} is gone, so it is taken to boot by BIOS"
        findings.append(Finding.warning("FirmwareUnknown", message, "set leaveHalted, and check"))
        properties = {}
    # A flavor's hw:tpm_model and an image's hw_tpm_model mean the same.
    traits = properties | {k.replace(":", "_"): v for k, v in (flavor.extra_specs or {}).items()}
    # A cloud that offers SCSI at all does so for virtio-scsi.
    bus = traits.get("hw_disk_bus", "")
    bus = traits.get("hw_scsi_model", "virtio-scsi") if bus == "scsi" else bus
    disks = [_disk(ROOT_DISK, _root_size(cloud, server, flavor), bus)] if _image_id(server) else []
    disks += [
        _disk(volume.id, volume.size * GIB, "virtio" if device.startswith("/dev/vd") else bus)
        for device, volume in attached
    ]
    # Only raw is streamed. Nova chooses the format of a root disk's image: mostly qcow2.
    disks = [
        disk.model_copy(update={"scratch": disk.capacity})
        if disk.id == ROOT_DISK or upload_format != "raw"
        else disk
        for disk in disks
    ]
    ports = list(cloud.neutron.ports(device_id=server.id))
    findings += architecture_findings(server.name, traits)
    findings += [finding for port in ports for finding in port_findings(port)]
    if not spec.skip_preflight_checks:
        findings += [*quotas.cinder_findings(cloud, volumes), *quotas.glance_findings(cloud, disks)]
    return SourceVm(
        id=server.id,
        name=server.name,
        identity=server.id,
        running=server.status == "ACTIVE",
        guest_os=traits.get("os_distro") or traits.get("os_type") or "",
        description=server.description or "",
        cpus=flavor.vcpus,
        cores_per_socket=_count(traits, "hw_cpu_cores") * _count(traits, "hw_cpu_threads"),
        memory_mib=flavor.ram,
        firmware="efi" if traits.get("hw_firmware_type") == "uefi" else "bios",
        firmware_uuid=server.id,
        secure_boot=traits.get("os_secure_boot") in ("required", "optional"),
        tpm=bool(traits.keys() & {"hw_tpm_model", "hw_tpm_version"}),
        disks=disks,
        nics=list(_nics(cloud, server, ports, traits.get("hw_vif_model", ""))),
        findings=findings,
    )


def listing(cloud: Cloud) -> Iterator[SurveyedVm]:
    servers = list(cloud.nova.servers())
    has_volumes = any(server.attached_volumes for server in servers)
    volumes = {volume.id: volume for volume in cloud.cinder.volumes()} if has_volumes else {}
    names = Counter(server.name for server in servers)
    for server in servers:
        name = server.name if server.name and names[server.name] == 1 else server.id
        try:
            flavor = _flavor(cloud, server)
        except Permanent as error:
            yield SurveyedVm(name=name, findings=[Finding.error(error.reason, error.message)])
            continue
        own = [
            volumes[attachment.id]
            for attachment in server.attached_volumes or []
            if attachment.id in volumes
        ]
        sizes = [*([flavor.disk] if _image_id(server) else []), *(volume.size for volume in own)]
        yield SurveyedVm(
            name=name,
            running=server.status == "ACTIVE",
            cpus=flavor.vcpus,
            memory_mib=flavor.ram,
            capacity=sum(sizes) * GIB,
            disks=[SurveyedDisk(capacity=size * GIB) for size in sizes],
            # Only an administrator sees it.
            host=server.compute_host,
            networks=list(server.addresses or {}),
            identity=server.id,
            firmware_uuid=server.id,
            findings=[
                *state_findings(server),
                *flavor_findings(name, flavor),
                *volume_findings(server, own),
            ],
        )


def has_disks(cloud: Cloud, server: Any, disks: list[SourceDisk]) -> bool:
    now = {(volume.id, volume.size * GIB) for _, volume in _volumes(cloud, server)}
    if _image_id(server):
        now.add((ROOT_DISK, _flavor(cloud, server).disk * GIB or disks[0].capacity))
    return now == {(disk.id, disk.capacity) for disk in disks}


def _disk(key: str, size: int, bus: str) -> SourceDisk:
    # OpenStack does not tell how much of a disk holds data.
    disk = SourceDisk(id=key, name=key, capacity=size, used=size)
    return disk.model_copy(update=devices.controller(bus)) if bus else disk


def _count(traits: Object, name: str) -> int:
    text = str(traits.get(name))
    return max(1, int(text)) if text.isdecimal() else 1


def _image_id(server: Any) -> str | None:
    # For a volume-booted server, openstacksdk gives an empty dict.
    return getattr(server.image, "id", None)


def _flavor(cloud: Cloud, server: Any) -> Any:
    """From microversion 2.47 the server holds it, and its `id` is then only a name."""
    if server.flavor is not None and server.flavor.vcpus:
        return server.flavor
    try:
        if server.flavor is not None:
            return cloud.nova.get_flavor(server.flavor.id, get_extra_specs=True)
    except NotFoundException:
        pass
    raise Permanent("SourceVmInaccessible", f"Nova does not show the flavor of {server.id}")


def _volumes(cloud: Cloud, server: Any) -> list[tuple[str, Any]]:
    """Each with its device: the root first, and then as the guest names them."""
    if not server.attached_volumes:
        return []
    found = [
        (attachment.device or "", cloud.cinder.get_volume(attachment.volume_id))
        for attachment in cloud.nova.volume_attachments(server)
    ]
    found.sort(key=lambda pair: (len(pair[0]), pair[0], pair[1].id))
    if found and not _image_id(server):
        # Only an administrator sees the root's name. Nova makes it the first of its bus.
        root = max(
            found,
            key=lambda pair: (
                pair[0] == server.root_device_name,
                pair[1].is_bootable,
                pair[0].endswith("da"),
            ),
        )
        found.sort(key=lambda pair: pair is not root)
    return found


def _image(cloud: Cloud, server: Any) -> Object | None:
    answer = cloud.glance.get(f"/images/{_image_id(server)}")
    if answer.status_code == 404:
        return None
    raise_from_response(answer)
    return dict(answer.json())


def _boot_properties(cloud: Cloud, server: Any, volumes: list[Any]) -> Object | None:
    if not _image_id(server):
        return dict(volumes[0].volume_image_metadata or {}) if volumes else {}
    # From microversion 2.98, Nova shows its own copy, which outlives the image.
    return dict(server.image.properties or {}) or _image(cloud, server)


def _root_size(cloud: Cloud, server: Any, flavor: Any) -> int:
    """A flavor without a disk size gives the root that of its image."""
    size = flavor.disk * GIB or (_image(cloud, server) or {}).get("virtual_size")
    if not size:
        message = f"neither flavor nor image gives the size of the root disk of {server.name}"
        raise Permanent("RootSizeUnknown", f"{message}; resize it to a flavor with a disk")
    return int(size)


def _nics(cloud: Cloud, server: Any, ports: list[Any], model: str) -> Iterator[SourceNic]:
    # Nova has the order and the networks' names, but leaves out a port that has no address.
    named = {
        address.get("OS-EXT-IPS-MAC:mac_addr"): network
        for network, addresses in (server.addresses or {}).items()
        for address in addresses
    }
    place = {mac: index for index, mac in enumerate(named)}
    for port in sorted(
        ports, key=lambda candidate: (place.get(candidate.mac_address, len(place)), candidate.id)
    ):
        network = named.get(port.mac_address) or cloud.neutron.get_network(port.network_id).name
        nic = SourceNic(
            network=network or port.network_id,
            mac=port.mac_address,
            connected=port.is_admin_state_up is not False,
        )
        yield nic.model_copy(update=devices.adapter(model)) if model else nic

"""The KubeVirt VirtualMachine that a source VM becomes. Pure."""

from collections.abc import Collection, Iterator
from typing import Literal

from wherry.contracts.imports import ResolvedDisk
from wherry.contracts.sources import SourceAddress, SourceVm
from wherry.imports import drivers
from wherry.imports.metadata import annotations_for, labels_for
from wherry.imports.networks import networking
from wherry.imports.quota import VCPUS_PER_CORE
from wherry.resources.external import KUBEVIRT_VM
from wherry.resources.findings import Finding
from wherry.resources.imports import ImportSpec
from wherry.resources.objects import OWNER_LABEL, Object
from wherry.util.names import digest, dns_label, suffixed

IMPORTED_LABEL = "migration.harvesterhci.io/imported"
SOURCE_LABEL = "wherry.dev/source-vm"

Resources = Literal["none", "limits", "limits and requests"]
"""Harvester derives smaller requests from limits. Plain KubeVirt copies them, and so reserves a
whole core for each vCPU."""


def marks(key: str) -> dict[str, str]:
    """The labels of all that an import creates. Harvester needs the first to allow the mount."""
    return {IMPORTED_LABEL: "true", OWNER_LABEL: key}


def source_mark(identity: str) -> str:
    """The value of SOURCE_LABEL, by which a second import of the same VM is recognised."""
    return digest(identity, length=32)


def target_name(vm: SourceVm, spec: ImportSpec) -> str:
    return spec.target_name or dns_label(vm.name)


def volume_name(target: str, role: str, index: int, key: str) -> str:
    return suffixed(target, f"{role}-{index}-{digest(key, length=6)}")


def resolve_disks(vm: SourceVm, spec: ImportSpec, key: str) -> list[ResolvedDisk]:
    name = target_name(vm, spec)
    return [
        ResolvedDisk(
            name=f"{name}-disk-{index}.img",
            volume=volume_name(name, "disk", index, key),
            bus=drivers.disk_bus(vm, disk, spec),
            capacity=disk.capacity,
        )
        for index, disk in enumerate(vm.disks)
    ]


def build_manifest(
    vm: SourceVm,
    spec: ImportSpec,
    namespace: str,
    disks: list[ResolvedDisk],
    key: str,
    source: SourceAddress | None = None,
    *,
    resources: Resources = "limits",
    own_claim_names: Collection[int] = (),
) -> tuple[Object, list[Finding]]:
    """The halted VM, and findings on each way in which it will differ from its source."""
    name = target_name(vm, spec)
    cpu, cpu_findings = _cpu(vm, spec)
    interfaces, networks, nic_findings = networking(vm, spec, namespace)
    memory = f"{spec.overrides.memory_mib or vm.memory_mib}Mi"
    claims = [
        volume_name(name, "pvc", index, key) if index in own_claim_names else disk.volume
        for index, disk in enumerate(disks)
    ]
    domain: Object = {
        "cpu": cpu,
        "memory": {"guest": memory},
        "resources": _resources(resources, cpu["cores"] * cpu["sockets"], memory),
        "features": {"acpi": {"enabled": True}},
        "devices": {
            "disks": [
                {"name": f"disk-{index}", "bootOrder": index + 1, "disk": {"bus": disk.bus}}
                for index, disk in enumerate(disks)
            ],
            "interfaces": interfaces,
        },
    }
    _add_firmware(domain, vm)
    metadata: Object = {
        "namespace": namespace,
        "name": name,
        "labels": labels_for(spec) | marks(key),
        "annotations": annotations_for(vm, source),
    }
    if vm.identity:
        metadata["labels"][SOURCE_LABEL] = source_mark(vm.identity)
    manifest = {
        "apiVersion": KUBEVIRT_VM.api_version,
        "kind": KUBEVIRT_VM.kind,
        "metadata": metadata,
        "spec": {
            "runStrategy": "Halted",
            "template": {
                "metadata": {"labels": {"harvesterhci.io/vmName": name}},
                "spec": {
                    "evictionStrategy": "LiveMigrateIfPossible",
                    "domain": domain,
                    "networks": networks,
                    "volumes": [
                        {"name": f"disk-{index}", "persistentVolumeClaim": {"claimName": claim}}
                        for index, claim in enumerate(claims)
                    ],
                },
            },
        },
    }
    buses = [disk.bus for disk in disks]
    disk_findings = () if spec.convert_guest else drivers.disk_findings(vm, buses)
    return manifest, [*cpu_findings, *disk_findings, *nic_findings, *_firmware_findings(vm, spec)]


def _cpu(vm: SourceVm, spec: ImportSpec) -> tuple[Object, list[Finding]]:
    total, asked = spec.overrides.cpus or vm.cpus, spec.overrides.cores_per_socket
    cores = asked or vm.cores_per_socket
    findings = []
    if total % cores:
        if asked:
            message = f"{total} vCPUs do not divide into sockets of {cores} cores"
            findings.append(Finding(reason="BadTopology", message=message, remedy="fix overrides"))
        cores = total
    return {"sockets": total // cores, "cores": cores, "threads": 1}, findings


def _resources(wanted: Resources, vcpus: int, memory: str) -> Object:
    limits = {"limits": {"memory": memory, "cpu": str(vcpus)}}
    requests = {"requests": {"cpu": f"{1000 * vcpus // VCPUS_PER_CORE}m"}}
    return {"none": {}, "limits": limits, "limits and requests": limits | requests}[wanted]


def _add_firmware(domain: Object, vm: SourceVm) -> None:
    for name, value in (("uuid", vm.firmware_uuid), ("serial", vm.firmware_serial)):
        if value:
            domain.setdefault("firmware", {})[name] = value
    if vm.firmware != "efi":
        return
    # secureBoot is written even when false, since KubeVirt's default is true. Unless they are
    # persistent, boot entries and the TPM are emptied at every start.
    efi = {"secureBoot": vm.secure_boot, "persistent": True}
    domain.setdefault("firmware", {})["bootloader"] = {"efi": efi}
    if vm.tpm:
        domain["devices"]["tpm"] = {"persistent": True}
    if vm.tpm or vm.secure_boot:
        domain["features"]["smm"] = {"enabled": True}


def _firmware_findings(vm: SourceVm, spec: ImportSpec) -> Iterator[Finding]:
    # A conversion gives Linux the fallback loader, and Windows always has it.
    if vm.firmware == "efi" and not spec.convert_guest:
        message = "EFI variables do not move, so the guest loses its boot entries"
        remedy = "make sure that it has the fallback loader EFI/BOOT/BOOTX64.EFI"
        yield Finding.warning("EfiVariablesNotMoved", message, remedy)
    if vm.tpm:
        fate = "the new VM's TPM is empty" if vm.firmware == "efi" else "a BIOS VM gets no TPM"
        remedy = "have recovery keys, such as BitLocker's, at hand"
        yield Finding.warning("TpmNotMoved", f"TPM contents do not move: {fate}", remedy)

"""The KubeVirt VirtualMachine that a source VM becomes. Pure."""

from wherry.contracts.imports import PlannedDisk
from wherry.contracts.sources import SourceNic, SourceVm
from wherry.names import digest, dns_label, suffixed
from wherry.resources.base import OWNER_LABEL, Object
from wherry.resources.foreign import KUBEVIRT_VM
from wherry.resources.imports import Finding, ImportSpec, NetworkMapping

IMPORTED_LABEL = "migration.harvesterhci.io/imported"


def marks(key: str) -> dict[str, str]:
    """The labels of all that an import creates. Harvester needs the first to allow the mount."""
    return {IMPORTED_LABEL: "true", OWNER_LABEL: key}


def target_name(vm: SourceVm, spec: ImportSpec) -> str:
    return spec.target_name or dns_label(vm.name)


def plan_disks(vm: SourceVm, spec: ImportSpec, key: str) -> list[PlannedDisk]:
    name = target_name(vm, spec)
    return [
        PlannedDisk(
            name=f"{name}-disk-{index}.img",
            volume=suffixed(name, f"disk-{index}-{digest(key, length=6)}"),
            bus=spec.overrides.disk_bus or disk.bus or spec.default_disk_bus_type,
            capacity=disk.capacity,
        )
        for index, disk in enumerate(vm.disks)
    ]


def build_manifest(
    vm: SourceVm, spec: ImportSpec, namespace: str, disks: list[PlannedDisk], key: str
) -> tuple[Object, list[Finding]]:
    """The halted VM, and findings on each way in which it will differ from its source."""
    name = target_name(vm, spec)
    cpu, cpu_findings = _cpu(vm, spec)
    interfaces, networks, nic_findings = _networking(vm, spec, namespace)
    memory = f"{spec.overrides.memory_mib or vm.memory_mib}Mi"
    domain: Object = {
        "cpu": cpu,
        "memory": {"guest": memory},
        "resources": {"limits": {"memory": memory, "cpu": str(cpu["cores"] * cpu["sockets"])}},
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
    metadata: Object = {"namespace": namespace, "name": name, "labels": marks(key)}
    if vm.description:
        metadata["annotations"] = {"field.cattle.io/description": vm.description}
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
                        {
                            "name": f"disk-{index}",
                            "persistentVolumeClaim": {"claimName": disk.volume},
                        }
                        for index, disk in enumerate(disks)
                    ],
                },
            },
        },
    }
    return manifest, [*cpu_findings, *nic_findings, *_guest_findings(vm, disks, interfaces)]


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


def _add_firmware(domain: Object, vm: SourceVm) -> None:
    if vm.firmware_uuid:
        domain["firmware"] = {"uuid": vm.firmware_uuid}
    if vm.firmware != "efi":
        return
    # Written even when false: KubeVirt's default is true.
    domain.setdefault("firmware", {})["bootloader"] = {"efi": {"secureBoot": vm.secure_boot}}
    if vm.tpm:
        domain["devices"]["tpm"] = {}
    if vm.tpm or vm.secure_boot:
        domain["features"]["smm"] = {"enabled": True}


def _mapping_for(nic: SourceNic, spec: ImportSpec) -> NetworkMapping | None:
    exact = [one for one in spec.network_mapping if one.source_network == nic.network]
    by_path = [
        one for one in spec.network_mapping if one.source_network.endswith(f"/{nic.network}")
    ]
    return next(iter(exact + by_path), None)


def _networking(
    vm: SourceVm, spec: ImportSpec, namespace: str
) -> tuple[list[Object], list[Object], list[Finding]]:
    interfaces: list[Object] = []
    networks: list[Object] = []
    unmapped: list[SourceNic] = []
    for nic in vm.nics:
        if (mapping := _mapping_for(nic, spec)) is None:
            unmapped.append(nic)
            continue
        name, network = f"migrated-{len(interfaces)}", mapping.destination_network
        model = mapping.network_interface_model or nic.model or spec.default_network_interface_model
        mac = {"macAddress": nic.mac} if nic.mac else {}
        interfaces.append({"name": name, "bridge": {}, "model": model, **mac})
        qualified = network if "/" in network else f"{namespace}/{network}"
        networks.append({"name": name, "multus": {"networkName": qualified}})
    if unmapped or not interfaces:
        model = spec.default_network_interface_model
        interfaces.append({"name": "pod-network", "masquerade": {}, "model": model})
        networks.append({"name": "pod-network", "pod": {}})
    # A VM can have only one interface on the pod network.
    findings = [
        Finding.warning(
            "NicDropped" if index else "NicUnmapped",
            f"the NIC {nic.mac + ' ' if nic.mac else ''}on network {nic.network!r} "
            "has no mapping, and "
            + ("is left out" if index else "joins the pod network with a new MAC"),
            "add the network to networkMapping",
        )
        for index, nic in enumerate(unmapped)
    ]
    return interfaces, networks, findings


def _guest_findings(
    vm: SourceVm, disks: list[PlannedDisk], interfaces: list[Object]
) -> list[Finding]:
    findings = []
    if vm.tpm:
        fate = "the new VM's TPM is empty" if vm.firmware == "efi" else "a BIOS VM gets no TPM"
        remedy = "have recovery keys, such as BitLocker's, at hand"
        findings.append(Finding.warning("TpmNotMoved", f"TPM contents do not move: {fate}", remedy))
    # Linux has had virtio drivers since 2008; Windows ships none.
    if "windows" not in vm.guest_os.lower():
        return findings
    if buses := sorted({disk.bus for disk in disks} & {"virtio", "scsi"}):
        message = f"{vm.guest_os} probably has no driver for disk bus {' or '.join(buses)}"
        remedy = "install the virtio drivers first, or set overrides.diskBus to sata"
        findings.append(Finding.warning("DiskDriverMissing", message, remedy))
    if any(interface["model"] == "virtio" for interface in interfaces):
        message = f"{vm.guest_os} probably has no driver for a virtio NIC"
        remedy = "install the virtio drivers, or set networkInterfaceModel to e1000e"
        findings.append(Finding.warning("NicDriverMissing", message, remedy))
    return findings

"""All VMs of a datacenter: their names for a plan, or their facts for a survey. Blocking."""

from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote

from pyVmomi import vim

from wherry.contracts.sources import ListedVm, SurveyedDisk, SurveyedVm
from wherry.resources.findings import Finding
from wherry.vendors.vsphere import findings, hardware, inventory, warm_findings
from wherry.vendors.vsphere.session import Session

# Whole, `config` and `guest` would bring each VM's extraConfig, routes and file systems along.
_SURVEYED = (
    "capability.changeTrackingSupported",
    "config.firmware",
    "config.guestFullName",
    "config.hardware.device",
    "config.hardware.memoryMB",
    "config.hardware.numCPU",
    "config.instanceUuid",
    "config.keyId",
    "config.template",
    "config.uuid",
    "guest.guestFullName",
    "guest.guestState",
    "guest.toolsRunningStatus",
    "layoutEx.disk",
    "layoutEx.file",
    "runtime.connectionState",
    "runtime.consolidationNeeded",
    "runtime.host",
    "runtime.powerState",
    "snapshot",
)


def names(session: Session, dc: str) -> Iterator[ListedVm]:
    for folder, vm in inventory.vms(session, dc, "summary.config.template"):
        name = unquote(vm.name)
        template = Finding.error("Template", f"{name} is a template", "convert it to a VM")
        yield ListedVm(
            name=name, folder=folder, findings=[template] if vm.summary.config.template else []
        )


def survey(session: Session, dc: str) -> Iterator[SurveyedVm]:
    found = inventory.properties(session, inventory.datacenter(session, dc), vim.HostSystem, "name")
    hosts = {ref: unquote(host.name) for ref, host in found}
    networks = inventory.network_names(session)
    for folder, vm in inventory.vms(session, dc, *_SURVEYED):
        yield _surveyed(folder, vm, hosts.get(vm.runtime.host), networks)


def _surveyed(folder: str, vm: Any, host: str | None, networks: Mapping[str, str]) -> SurveyedVm:
    name, config, layout = unquote(vm.name), vm.config, vm.layoutEx
    if problem := findings.inaccessible(name, config.hardware.device, vm.runtime):
        identity = config.instanceUuid or config.uuid
        return SurveyedVm(
            name=name, folder=folder, host=host, identity=identity, findings=[problem]
        )
    # The order of the disks does not matter here.
    config.name, config.bootOptions = name, None
    running, has_layout = vm.runtime.powerState == "poweredOn", bool(layout.disk and layout.file)
    disks = [
        SurveyedDisk(
            capacity=disk.capacity, used=disk.used if has_layout else None, datastore=disk.datastore
        )
        for disk in hardware.disks(config, layout if has_layout else None)
    ]
    nics = hardware.nics(config, networks, running=running)
    return SurveyedVm(
        name=name,
        folder=folder,
        running=running,
        cpus=config.hardware.numCPU,
        memory_mib=config.hardware.memoryMB,
        capacity=sum(disk.capacity for disk in disks),
        disks=disks,
        guest_os=vm.guest.guestFullName or config.guestFullName or None,
        firmware="efi" if config.firmware == "efi" else "bios",
        host=host,
        networks=list(dict.fromkeys(nic.network for nic in nics)),
        findings=[*hardware.blockers(config), *findings.of_power(vm, name, needs_tools=True)],
        warm_findings=list(warm_findings.of_snapshots(vm, name)),
        identity=config.instanceUuid or config.uuid,
        firmware_uuid=config.uuid,
    )

"""What a conversion's report means for the new VM, and for status. Pure."""

import copy
import math

from wherry.contracts.imports import ResolvedImport
from wherry.conversion.protocol import Report
from wherry.imports.drivers import emulated_nic_model
from wherry.resources.findings import Finding, capped
from wherry.resources.guest import ConversionStatus


def fitted(resolved: ResolvedImport, report: Report) -> ResolvedImport:
    """Preflight has assumed that the guest will have virtio, and the source's firmware."""
    manifest, disks = copy.deepcopy(resolved.manifest), resolved.disks
    domain = manifest["spec"]["template"]["spec"]["domain"]
    if not report.has_virtio_disk:
        disks = [disk.model_copy(update={"bus": "sata"}) for disk in disks]
        for disk in domain["devices"]["disks"]:
            disk["disk"]["bus"] = "sata"
    for interface in domain["devices"]["interfaces"]:
        if interface["model"] == "virtio" and not report.has_virtio_nic:
            interface["model"] = emulated_nic_model(report.guest_os)
    if report.is_uefi:
        domain.setdefault("firmware", {}).setdefault("bootloader", {"efi": {"secureBoot": False}})
    return resolved.model_copy(update={"manifest": manifest, "disks": disks})


def status_of(report: Report, seconds: float) -> ConversionStatus:
    findings = [Finding.warning(one.reason, one.message, one.remedy) for one in report.caveats]
    return ConversionStatus(
        guest_os=report.guest_os[:200],
        changes=report.changes,
        nic_names=report.nic_names,
        has_guest_agent=report.has_agent,
        seconds=math.ceil(max(0, seconds - report.copy_seconds)),
        findings=capped(list(dict.fromkeys(findings))) or None,
    )

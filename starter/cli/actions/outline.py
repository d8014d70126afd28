"""The VM that a dry run would have made, for people to read."""

from collections.abc import Iterator

from wherry.contracts.sources import SourceNic
from wherry.imports.networks import mapping_for
from wherry.resources.imports import ImportSpec
from wherry.resources.objects import Object, dig
from wherry.util.units import human_size, quantity


def outline_rows(plan: Object, spec: ImportSpec, findings: list[Object]) -> list[tuple[str, str]]:
    """`plan` is an import's `status.plan`."""
    meta = plan["virtualMachine"]["metadata"]
    instance = plan["virtualMachine"]["spec"]["template"]["spec"]
    domain, fate = instance["domain"], "to be shut down" if plan["sourceRunning"] else "off"
    cores, sockets = domain["cpu"].get("cores", 1), domain["cpu"].get("sockets", 1)
    labels = ", ".join(f"{name}={value}" for name, value in spec.labels.items())
    platform = plan["destination"].replace("HarvesterCDI", "Harvester, on third-party storage")
    return [
        ("Source:", f"{plan['source']}, {fate}"),
        ("Target:", f"{meta['namespace']}/{meta['name']} on {platform}"),
        *([("Labels:", labels)] if labels else []),
        ("CPU:", f"{cores * sockets} vCPUs (sockets: {sockets}, cores in each: {cores})"),
        ("Memory:", human_size(int(quantity(domain["memory"]["guest"])))),
        ("Firmware:", _firmware(domain)),
        *(("Disk:", _disk(disk)) for disk in plan["disks"]),
        *(("NIC:", line) for line in _nics(plan.get("nics", []), instance, spec)),
        ("To copy:", f"about {human_size(plan['bytesToCopy'])}"),
        ("Transfer:", plan.get("transfer", "Image") + ", warm" * ("warm" in plan)),
        *(("Warning:", f"{finding['message']} ({finding['remedy']})") for finding in findings),
    ]


def _firmware(domain: Object) -> str:
    if (efi := dig(domain, "firmware", "bootloader", "efi")) is None:
        return "BIOS"
    has_tpm = "tpm" in domain["devices"]
    return "EFI" + ", Secure Boot" * bool(efi.get("secureBoot")) + ", TPM" * has_tpm


def _disk(disk: Object) -> str:
    claim = disk.get("claim")
    storage_class = dig(claim, "storageClassName") or disk.get("storageClass")
    line = f"{human_size(disk['capacity'])} on {disk['bus']}"
    line += f", in {storage_class or 'the default storage class'}"
    return line + (f" ({', '.join([claim['volumeMode'], *claim['accessModes']])})" if claim else "")


def _nics(nics: list[Object], instance: Object, spec: ImportSpec) -> Iterator[str]:
    """Each mapped NIC becomes an interface, in order. All others share one on the pod network."""
    sources = [SourceNic.model_validate(nic) for nic in nics]
    mapped = (nic for nic in sources if mapping_for(nic, spec))
    unmapped = [nic.network for nic in sources if not mapping_for(nic, spec)]
    interfaces = instance["domain"]["devices"]["interfaces"]
    for interface, network in zip(interfaces, instance["networks"], strict=True):
        to = dig(network, "multus", "networkName")
        source = next(mapped, SourceNic(network="")).network if to else ", ".join(unmapped)
        mac = interface.get("macAddress", "a new MAC")
        yield f"{source or 'none'} -> {to or 'the pod network'}, {interface['model']}, {mac}"

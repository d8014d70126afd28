"""What a running instance shows of its guest. Pure."""

from contextlib import suppress
from ipaddress import ip_address, ip_interface

from wherry.contracts.imports import ResolvedImport
from wherry.imports.networks import mapping_for
from wherry.resources.conditions import find_condition
from wherry.resources.objects import Object, dig
from wherry.util.waiting import Waiting


def source_addresses(resolved: ResolvedImport) -> list[str]:
    """vSphere cannot tell a static IPv6 address from a temporary one."""
    kept = (nic for nic in resolved.vm.nics if mapping_for(nic, resolved.spec))
    addresses = (ip_interface(address).ip for nic in kept for address in nic.addresses)
    return [str(address) for address in addresses if address.version == 4]


def expected_addresses(resolved: ResolvedImport) -> list[str]:
    if not (check := resolved.spec.guest_check):
        return []
    of_source = source_addresses(resolved) if check.source_addresses else []
    return list(dict.fromkeys(check.addresses + of_source))


def reported_addresses(instance: Object | None, *, by_agent: bool) -> list[str]:
    """KubeVirt also lists those that the cluster has assigned, which the guest may not use."""
    found = []
    for interface in dig(instance, "status", "interfaces", default=[]):
        if not by_agent or "guest-agent" in interface.get("infoSource", ""):
            for text in interface.get("ipAddresses") or []:
                with suppress(ValueError):
                    found.append(str(ip_address(text)))
    return found


def proved_by_agent(instance: Object | None, expected: list[str]) -> list[str] | Waiting:
    if find_condition(instance or {}, "AgentConnected").get("status") != "True":
        return Waiting("the guest agent to answer")
    reported = reported_addresses(instance, by_agent=True)
    if missing := [address for address in expected if address not in reported]:
        has = ", ".join(reported[:10]) or "none"
        return Waiting(f"the guest to have {', '.join(missing)}; it has {has}")
    return ["the guest agent answers", *(f"the guest has {address}" for address in expected)]

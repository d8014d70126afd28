"""What vSphere and VMware Tools know of a guest's network. Tools report no NIC's name."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from ipaddress import IPv4Interface, IPv6Interface, ip_interface
from typing import Any

from wherry.contracts.sources import SourceNic
from wherry.vendors.vsphere import hardware

# Tools on Linux give no origin.
_NOT_STATIC = ("dhcp", "linklayer", "random")
# From this bit on, a slot's number holds the function of its PCI bridge.
_FUNCTION = 1024

_Address = IPv4Interface | IPv6Interface


def added(nics: list[SourceNic], config: Any, guest: Any) -> list[SourceNic]:
    return [
        nic.model_copy(update={"likely_name": _likely_name(card)} | _reported(nic, guest))
        for nic, card in zip(nics, hardware.cards(config), strict=True)
    ]


def _likely_name(card: Any) -> str | None:
    slot = getattr(card.slotInfo, "pciSlotNumber", None)
    return f"ens{slot % _FUNCTION + slot // _FUNCTION}" if slot and slot > 0 else None


def _reported(nic: SourceNic, guest: Any) -> dict[str, object]:
    seen = [one for one in guest.net if (one.macAddress or "").lower() == (nic.mac or "").lower()]
    addresses = _parsed(
        f"{address.ipAddress}/{address.prefixLength}"
        for one in seen
        for address in (one.ipConfig.ipAddress if one.ipConfig else ())
        if address.origin not in _NOT_STATIC
    )
    # Windows has name servers for each NIC, and Linux for the whole guest.
    dns = [one.dnsConfig for one in (*seen, *guest.ipStack) if one.dnsConfig]
    servers = _parsed(dns[0].ipAddress if dns else ())
    gateways = (
        str(gateway.ip)
        for gateway in _parsed(_default_gateways(guest))
        if gateway.version == 4 and any(gateway.ip in address.network for address in addresses)
    )
    return {
        "addresses": list(map(str, addresses)),
        "gateway": next(gateways, None),
        "name_servers": [str(server.ip) for server in servers] if addresses else [],
    }


def _default_gateways(guest: Any) -> Iterator[str]:
    for stack in guest.ipStack:
        for route in stack.ipRouteConfig.ipRoute if stack.ipRouteConfig else ():
            if route.prefixLength == 0 and route.gateway.ipAddress:
                yield route.gateway.ipAddress


def _parsed(texts: Iterable[str]) -> list[_Address]:
    """The guest says these, and they end up in a command line and a script."""
    found = []
    for text in texts:
        with suppress(ValueError):
            if "%" not in text and not (address := ip_interface(text)).is_link_local:
                found.append(address)
    return found

"""What VMware Tools report of a guest's network."""

from typing import Any

from pyVmomi import vim

from wherry_lab.parts.vsphere.devices import Nic

_Addresses, _Routes = vim.net.IpConfigInfo, vim.net.IpRouteConfigInfo


def network_report(nics: list[Nic]) -> dict[str, Any]:
    """Fields of a GuestInfo. The NICs come in the guest's order, which need not be the VM's."""
    reported = list(reversed(list(enumerate(nics))))
    routes = [
        _Routes.IpRoute(
            network="0.0.0.0",
            prefixLength=0,
            gateway=_Routes.Gateway(ipAddress=nic.gateway, device=str(place)),
        )
        for place, (_, nic) in enumerate(reported)
        if nic.gateway
    ]
    stack = vim.vm.GuestInfo.StackInfo(ipRouteConfig=_Routes(ipRoute=routes))
    return {"net": [_nic_info(index, nic) for index, nic in reported], "ipStack": [stack]}


def _nic_info(index: int, nic: Nic) -> Any:
    addresses = [
        _Addresses.IpAddress(ipAddress=address, prefixLength=int(length), origin=nic.origin)
        for address, length in (text.split("/") for text in [*nic.addresses, "fe80::1/64"])
    ]
    dns = vim.net.DnsConfigInfo(dhcp=False, hostName="", domainName="", ipAddress=nic.name_servers)
    return vim.vm.GuestInfo.NicInfo(
        macAddress=nic.mac,
        connected=nic.connected,
        deviceConfigId=4000 + index,
        ipConfig=_Addresses(ipAddress=addresses),
        dnsConfig=dns if nic.name_servers else None,
    )

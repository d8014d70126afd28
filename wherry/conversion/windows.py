"""What virt-v2v must be given to convert Windows."""

from collections.abc import Iterator, Sequence
from ipaddress import ip_interface
from pathlib import Path

from wherry.conversion.protocol import Nic, Refusal

_HELPERS = ("rhsrvany.exe", "pvvxsvc.exe")


def environment(virtio_win: Path | None) -> dict[str, str]:
    if not (virtio_win and any((virtio_win / name).exists() for name in _HELPERS)):
        message = "the guest is Windows, and the pod has no virtio-win with rhsrvany.exe"
        raise Refusal("NoVirtioWin", f"{message}; supply those, or leave convertGuest out")
    drivers = next(virtio_win.glob("virtio-win*.iso"), virtio_win)
    return {"VIRTIO_WIN": str(drivers), "VIRT_TOOLS_DATA_DIR": str(virtio_win)}


def address_options(nics: Sequence[Nic]) -> Iterator[str]:
    """Windows takes a virtio NIC for a new one, so a script sets these at its first boot."""
    for nic in (nic for nic in nics if nic.is_mapped):
        addresses = [one for one in map(ip_interface, nic.addresses) if one.version == 4]
        for index, address in enumerate(addresses):
            # A second default route by the same NIC would be an error.
            gateway = "" if index else nic.gateway or ""
            fields = [str(address.ip), gateway, str(address.network.prefixlen), *nic.name_servers]
            yield f"--mac={nic.mac}:ip:{','.join(fields)}"

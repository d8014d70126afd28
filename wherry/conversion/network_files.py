"""The Ethernet interfaces that a Linux guest's files speak of. Pure.

The files are only read. Each style binds its settings to a name or a MAC, and both are kept.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import PurePosixPath

import yaml

# What the kernel, systemd and biosdevname call a NIC. A VLAN or an alias adds to that.
_NIC_NAME = re.compile(r"(en[a-z*][\w*]*|eth[\d*]+|em\d+|p\d+p\d+)(?:[.:]\d+)*")
_ADDRESS = re.compile(r"[\da-fA-F]*[.:][\da-fA-F.:]+")


@dataclass(frozen=True)
class Interface:
    file: str
    name: str | None = None
    """It may be a glob."""
    mac: str | None = None
    addresses: frozenset[str] = frozenset()
    is_renamed: bool = False
    """Whether the guest itself gives this name to the NIC with this MAC."""
    needs_old_device: bool = False
    """Whether it is matched by a driver or a bus address, which both change."""


def interfaces_in(files: Mapping[str, str]) -> list[Interface]:
    """`files` has the text of each file that matches one of GLOBS."""
    return [
        interface
        for path, text in sorted(files.items())
        for glob, read in _READERS.items()
        if fnmatch(path, glob)
        for interface in read(path, text)
        if interface.name or interface.mac or interface.needs_old_device
    ]


def _ifupdown(path: str, text: str) -> Iterator[Interface]:
    for stanza in re.split(r"(?m)^\s*iface\s+", text)[1:]:
        addresses = re.findall(r"(?m)^\s*address\s+(\S+)", stanza)
        yield Interface(path, _nic_name(stanza.split()[0]), addresses=_addresses(*addresses))
        lower = r"(?m)^\s*(?:bond.slaves|slaves|bridge.ports|vlan.raw.device)\s+(.*)"
        for name in " ".join(re.findall(lower, stanza)).split():
            yield Interface(path, _nic_name(name))


def _netplan(path: str, text: str) -> Iterator[Interface]:
    try:
        # Any other loader takes a MAC of decimal digits for a number in base 60.
        ethernets = yaml.load(text, yaml.BaseLoader)["network"]["ethernets"].items()
    except (yaml.YAMLError, LookupError, TypeError, AttributeError):
        return
    for label, settings in ethernets:
        if not isinstance(settings, dict):
            continue
        match = settings.get("match") or {}
        listed = settings.get("addresses") or []
        yield Interface(
            path,
            settings.get("set-name") or _nic_name(match.get("name", label)),
            _mac(match.get("macaddress")),
            # An address with options is a mapping with one key.
            _addresses(*(next(iter(one)) if isinstance(one, dict) else one for one in listed)),
            is_renamed={"set-name"} <= settings.keys() and match.keys() == {"macaddress"},
            needs_old_device="driver" in match,
        )


def _networkd(path: str, text: str) -> Iterator[Interface]:
    match, is_link = _section(text, "Match"), path.endswith(".link")
    mac = _mac(_value(match, "(?:Permanent)?MACAddress"))
    needs_old_device = bool(_value(match, "Driver|Path"))
    if is_link and (name := _value(_section(text, "Link"), "Name")):
        yield Interface(path, name, mac, is_renamed=bool(mac), needs_old_device=needs_old_device)
    elif not is_link:
        addresses = _addresses(*_values(text, "Address"))
        for name in _value(match, "Name").split() or [""]:
            yield Interface(path, _nic_name(name), mac, addresses, False, needs_old_device)


def _network_manager(path: str, text: str) -> Iterator[Interface]:
    connection, match = _section(text, "connection"), _section(text, "match")
    if _value(connection, "type") in ("ethernet", "802-3-ethernet"):
        yield Interface(
            path,
            _nic_name(_value(connection + match, "interface-name").rstrip(";")),
            _mac(_value(text, "mac-address")),
            _addresses(*_values(text, r"address(?:es)?\d*")),
            needs_old_device=bool(_value(match, "driver|path")),
        )
    yield Interface(path, _nic_name(_value(_section(text, "vlan"), "parent")))


def _ifcfg(path: str, text: str) -> Iterator[Interface]:
    if not re.search(r"(~|\.(bak|old|orig|rpmnew|rpmsave))$", path):
        # SUSE has the name only in that of the file.
        name = _value(text, "DEVICE") or PurePosixPath(path).name.removeprefix("ifcfg-")
        addresses = _addresses(*_values(text, r"IPADDR\w*|IPV6ADDR"))
        yield Interface(path, _nic_name(name), _mac(_value(text, "HWADDR")), addresses)


def _udev(path: str, text: str) -> Iterator[Interface]:
    rule = r'(?m)^[^#\n]*ATTRS?\{address\}=="([^"]+)".*\bNAME:?="([^"]+)"'
    for mac, name in re.findall(rule, text):
        yield Interface(path, name, _mac(mac), is_renamed=True)


_READERS: dict[str, Callable[[str, str], Iterator[Interface]]] = {
    "/etc/network/interfaces": _ifupdown,
    "/etc/network/interfaces.d/*": _ifupdown,
    "/etc/netplan/*.yaml": _netplan,
    "/etc/systemd/network/*.network": _networkd,
    "/etc/systemd/network/*.link": _networkd,
    "/etc/NetworkManager/system-connections/*": _network_manager,
    "/etc/sysconfig/network-scripts/ifcfg-*": _ifcfg,
    "/etc/sysconfig/network/ifcfg-*": _ifcfg,
    "/etc/udev/rules.d/*.rules": _udev,
}
GLOBS = tuple(_READERS)


def _section(text: str, name: str) -> str:
    return "".join(re.findall(rf"(?ms)^\s*\[{name}\](.*?)(?=^\s*\[|\Z)", text))


def _values(text: str, key: str) -> list[str]:
    found = re.findall(rf"(?m)^[ \t]*(?:{key})[ \t]*=([^#\n]*)", text)
    return [value.strip().strip("\"'") for value in found]


def _value(text: str, key: str) -> str:
    return ["", *_values(text, key)][-1]


def _nic_name(name: str) -> str | None:
    found = _NIC_NAME.fullmatch(name)
    return found[1] if found else None


def _mac(text: str | None) -> str | None:
    return text.lower().replace("-", ":") if text else None


def _addresses(*texts: str) -> frozenset[str]:
    return frozenset(found[0].lower() for text in texts if (found := _ADDRESS.match(text)))

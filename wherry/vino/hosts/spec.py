"""The networks and sets of VMs in a Vino's spec, checked before anything is made from them.

The CRD cannot check them, because it also accepts the older schema's shapes under the same names.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, ip_network
from typing import Annotated, Self

from pydantic import AfterValidator, Field, NonNegativeInt, model_validator

from wherry.errors import Permanent
from wherry.resources.ippools import Range
from wherry.resources.models import Model, SecretRef, Spec, parse
from wherry.resources.objects import Object
from wherry.resources.vino import NamespacedName, VinoSpec
from wherry.util.names import DNS_LABEL

BRIDGE_GATEWAY = "$vinobridge"


def _address(text: str) -> str:
    try:
        return str(IPv4Address(text))
    except ValueError:
        raise ValueError(f"IP address {text} is invalid") from None


def _subnet(text: str) -> str:
    if ip_network(text, strict=False).version != 4 or not re.fullmatch(r"[\d.]+/\d+", text):
        raise ValueError(f"{text} is not an IPv4 subnet such as 192.168.0.0/20")
    return text


def _mac(text: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{2}([:-][0-9a-f]{2}){5}", text, re.IGNORECASE):
        raise ValueError(f"MAC address {text} is invalid")
    if int(text[:2], 16) & 1:
        raise ValueError(f"MAC address {text} is invalid: it is a multicast address")
    return text


def _root_device(path: str) -> str:
    if not re.fullmatch(r"/dev/(disk/by-path/)?[^/]+", path):
        raise ValueError("Metal3 admits only a device in /dev/ or /dev/disk/by-path/")
    return path


def _require_unique(what: str, names: Iterable[str]) -> None:
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"two {what} are named {twice[0]}")


Address = Annotated[str, AfterValidator(_address)]
# A slash would make an `allocatedTo` ambiguous.
Name = Annotated[str, Field(pattern=r"^[\w.-]+$")]


class _GoSpec(Spec):
    @model_validator(mode="before")
    @classmethod
    def _zero_is_unset(cls, data: object) -> object:
        if isinstance(data, dict):
            return {name: value for name, value in data.items() if value not in ("", 0, {})}
        return data


class Route(_GoSpec):
    network: str
    netmask: str = ""
    gateway: str = ""


class Network(_GoSpec):
    name: Name
    subnet: Annotated[str, AfterValidator(_subnet)]
    """As it was typed, host bits and all: the pool's name comes from this text."""
    type: str = ""
    static_allocation_start: Address
    static_allocation_stop: Address
    dhcp_allocation_start: Address
    dhcp_allocation_stop: Address
    instance_subnet_bit_step: int = Field(default=4, ge=1, le=24)
    mac_prefix: Annotated[str, AfterValidator(_mac)] = ""
    dns_servers: list[str] = Field(default=[], alias="dns_servers")
    routes: list[Route] = []
    physical_interface: str = ""
    bridge_name: str = Field(default="", max_length=15)
    libvirt_template: str = ""

    @property
    def cidr(self) -> IPv4Network:
        return IPv4Network(self.subnet, strict=False)

    @property
    def static(self) -> Range:
        return Range(start=self.static_allocation_start, stop=self.static_allocation_stop)

    @property
    def dhcp(self) -> Range:
        return Range(start=self.dhcp_allocation_start, stop=self.dhcp_allocation_stop)

    @model_validator(mode="after")
    def _ranges_fit(self) -> Self:
        static, dhcp = (
            (IPv4Address(r.start), IPv4Address(r.stop)) for r in (self.static, self.dhcp)
        )
        for start, stop in (static, dhcp):
            if stop < start:
                raise ValueError(f"IPAM range [{start},{stop}] is invalid")
            if start not in self.cidr or stop not in self.cidr:
                raise ValueError(f"IPAM range [{start},{stop}] is outside subnet {self.subnet}")
        if static[0] <= dhcp[1] and dhcp[0] <= static[1]:
            raise ValueError("the static range and the DHCP range overlap")
        return self


class Interface(_GoSpec):
    name: Name
    network: str
    type: str = "network"
    mtu: NonNegativeInt = 0
    options: dict[str, str] = {}


class VmSet(_GoSpec):
    name: str = Field(pattern=DNS_LABEL)
    count: int = Field(default=0, ge=0, le=1000)
    """On each node."""
    bmh_labels: dict[str, str] = {}
    network_interfaces: list[Interface] = []
    boot_interface_name: str
    network_data_template: SecretRef | None = None
    root_device_name: Annotated[str, AfterValidator(_root_device)] = "/dev/vda"
    enable_vnc: bool = Field(default=False, alias="enableVNC")
    disk_drives: list[Object] = []
    libvirt_template: NamespacedName | None = None

    @model_validator(mode="after")
    def _can_boot(self) -> Self:
        names = [interface.name for interface in self.network_interfaces]
        _require_unique("interfaces", names)
        if self.boot_interface_name not in names:
            raise ValueError(f"bootInterfaceName {self.boot_interface_name} names no interface")
        return self


@dataclass(frozen=True)
class Vm:
    """One VM of a set, on one node."""

    set: VmSet
    node: str
    domain: str
    host: str
    """The name of its BareMetalHost."""


class Layout(Model):
    """What each node gets."""

    networks: list[Network] = []
    sets: list[VmSet] = Field(default=[], alias="nodes")

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        known = [network.name for network in self.networks]
        _require_unique("networks", known)
        _require_unique("sets", (one.name for one in self.sets))
        for interface in (each for one in self.sets for each in one.network_interfaces):
            if interface.network not in known:
                raise ValueError(
                    f"Interface {interface.network} doesn't have a matching network defined"
                )
        return self

    def vms(self, prefix: str, node: str) -> Iterator[Vm]:
        for one in self.sets:
            for index in range(one.count):
                domain = f"{one.name}-{index}"
                yield Vm(one, node, domain, f"{prefix}-{node}-{domain}")


def layout_of(spec: VinoSpec) -> Layout:
    if spec.bmc_credentials is None:
        message = "spec.bmcCredentials is required, because this Vino has BareMetalHosts"
        raise Permanent("InvalidSpec", message)
    if not spec.configuration.cpu_exclude:
        message = "spec.configuration.cpuExclude is required, because the builder fails without it"
        raise Permanent("InvalidSpec", message)
    layout = parse(Layout, {"networks": spec.networks or [], "nodes": spec.nodes or []}, "spec")
    # The builder loads the annotation as Ansible variables, and runs as root on the node.
    if found := re.search(r"\{[{%#]", builder_input(spec, layout)):
        message = f"spec: no value may contain {found[0]}, which the builder would run as Jinja"
        raise Permanent("InvalidSpec", message)
    return layout


def builder_input(spec: VinoSpec, layout: Layout) -> str:
    """All of the spec that reaches a builder. No other edit needs to restart one."""
    per_set = {"name", "count", "network_interfaces", "boot_interface_name", "enable_vnc"}
    parts = [
        [network.stored() for network in layout.networks],
        [one.model_dump(include=per_set, exclude_defaults=True) for one in layout.sets],
        [spec.configuration.cpu_exclude, spec.pxe_boot_image_host, spec.pxe_boot_image_host_port],
    ]
    return json.dumps(parts, sort_keys=True)

"""IPPool: the addresses that Vinos have taken in one subnet. All its state is in the spec."""

from pydantic import Field

from wherry.resources.conditions import Status
from wherry.resources.kind import Column, Kind, Schema
from wherry.resources.models import Model


class Range(Model):
    start: str
    stop: str
    """The last address of the range."""


class AllocatedRange(Range):
    allocated_to: str
    """A node, or the empty string while the block is free."""


class AllocatedIP(Model):
    ip: str
    mac: str
    allocated_to: str
    """A node's bridge as NODE, or a VM's interface as HOST/NETWORK."""


class IPPoolSpec(Model):
    subnet: str
    ranges: list[Range]
    """The static ranges that Vinos have asked for."""
    allocated_ips: list[AllocatedIP] = Field(alias="allocatedIPs")
    allocated_ranges: list[AllocatedRange] = []
    """The DHCP blocks."""
    mac_prefix: str
    """The pool's first MAC."""
    next_mac: str = Field(alias="nextMAC")


IP_POOL = Kind(
    "airship.airshipit.org/v1",
    "IPPool",
    "ippools",
    features=("vino",),
    schema=Schema(IPPoolSpec, Status, (Column("Subnet", ".spec.subnet"),)),
)

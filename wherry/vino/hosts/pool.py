"""One IPPool in memory, and the arithmetic of its addresses.

An `allocatedTo` does not say which Vino it is for, so an annotation on the pool lists those of each
holder. It is written together with the allocations, and only what it lists is ever released.
"""

import json
import re
from dataclasses import dataclass, field, replace
from functools import cache
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from typing import Self

from wherry.errors import Permanent
from wherry.resources.ippools import AllocatedIP, AllocatedRange, IPPoolSpec, Range
from wherry.resources.models import parse
from wherry.resources.objects import Object, annotations, finalizers, is_deleting
from wherry.vino.hosts.spec import Network

_HOLDERS = "wherry.dev/holders"
# Without its pool, a Vino would be given other addresses than its VMs have.
_PROTECTION = "wherry.dev/pool-protection"
_FIRST_MAC = "02:00:00:00:00:00"


@cache
def ip_number(text: str) -> int:
    return int(ip_address(text))


def numbers(span: Range) -> range:
    return range(ip_number(span.start), ip_number(span.stop) + 1)


@cache
def mac_number(text: str) -> int:
    return int(re.sub("[:.-]", "", text), 16)


def mac_text(number: int) -> str:
    return number.to_bytes(6).hex(":")


def pool_name(subnet: str) -> str:
    return "ippool-" + re.sub("[.:/]", "-", subnet)


def empty_pool(namespace: str, network: Network) -> Object:
    first = mac_text(mac_number(network.mac_prefix or _FIRST_MAC))
    spec = {"subnet": network.subnet, "ranges": [], "allocatedIPs": []}
    return {
        "metadata": {"namespace": namespace, "name": pool_name(network.subnet)},
        "spec": spec | {"macPrefix": first, "nextMAC": first},
    }


@dataclass
class Pool:
    name: str
    subnet: str
    cidr: IPv4Network | IPv6Network
    first_mac: int
    next_mac: int
    ranges: list[Range]
    ips: list[AllocatedIP]
    blocks: list[AllocatedRange]
    holders: dict[str, str] = field(default_factory=dict)
    """By `allocatedTo`."""

    @classmethod
    def of(cls, obj: Object) -> Self:
        name = obj["metadata"]["name"]
        spec = parse(IPPoolSpec, obj.get("spec") or {}, f"IPPool {name}")
        try:
            for one in spec.allocated_ips:
                ip_number(one.ip), mac_number(one.mac)
            for block in spec.allocated_ranges:
                numbers(block)
            held = json.loads(annotations(obj).get(_HOLDERS, "{}"))
            return cls(
                name,
                spec.subnet,
                ip_network(spec.subnet, strict=False),
                mac_number(spec.mac_prefix),
                mac_number(spec.next_mac),
                list(spec.ranges),
                list(spec.allocated_ips),
                list(spec.allocated_ranges),
                {key: holder for holder, keys in held.items() for key in keys},
            )
        except ValueError as error:
            raise Permanent("BadPool", f"IPPool {name} cannot be read: {error}") from None

    def copy(self) -> Self:
        return replace(
            self,
            ranges=[*self.ranges],
            ips=[*self.ips],
            blocks=[*self.blocks],
            holders={**self.holders},
        )

    def write_into(self, obj: Object) -> None:
        obj["spec"] |= {
            "ranges": [one.wire() for one in self.ranges],
            "allocatedIPs": [one.wire() for one in self.ips],
            "allocatedRanges": [one.wire() for one in self.blocks],
            "nextMAC": mac_text(self.next_mac),
        }
        held = {holder: sorted(self.held_by(holder)) for holder in set(self.holders.values())}
        listed = json.dumps(held, sort_keys=True, separators=(",", ":"))
        obj["metadata"]["annotations"] = annotations(obj) | {_HOLDERS: listed}
        protected = held and (_PROTECTION in finalizers(obj) or not is_deleting(obj))
        others = [name for name in finalizers(obj) if name != _PROTECTION]
        obj["metadata"]["finalizers"] = [*others, _PROTECTION] if protected else others

    def held_by(self, holder: str) -> set[str]:
        return {key for key, its in self.holders.items() if its == holder}

    def address(self, key: str) -> AllocatedIP | None:
        return next((one for one in self.ips if one.allocated_to == key), None)

    def block(self, key: str) -> AllocatedRange | None:
        return next((one for one in self.blocks if one.allocated_to == key), None)

    def release(self, keys: set[str]) -> None:
        """The MAC counter never goes back: a domain that was left on a node still has its MAC."""
        self.ips = [one for one in self.ips if one.allocated_to not in keys]
        self.blocks = [
            one.model_copy(update={"allocated_to": ""}) if one.allocated_to in keys else one
            for one in self.blocks
        ]
        self.holders = {key: its for key, its in self.holders.items() if key not in keys}

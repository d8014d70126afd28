"""Hands out addresses from all pools of a namespace, as they were read at one moment.

An address or a MAC that any pool has given out counts as taken in all of them, so neither two
spellings of a subnet nor two subnets with the same first MAC give one out twice.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address
from itertools import count, islice

from wherry.errors import Permanent
from wherry.resources.ippools import AllocatedIP, AllocatedRange
from wherry.resources.vino import PoolUsage
from wherry.vino.hosts.pool import Pool, ip_number, mac_number, mac_text, numbers, pool_name
from wherry.vino.hosts.spec import Interface, Layout, Network, Vm

# A pool is one object, which a /8 cut into small blocks would outgrow.
_BLOCKS_AT_ONCE = 1024
_NEARLY_FULL = 0.1


@dataclass(frozen=True)
class Need:
    network: Network
    key: str
    """The `allocatedTo`."""
    is_bridge: bool = False
    """A bridge takes a DHCP block as well."""


def interface_key(vm: Vm, interface: Interface) -> str:
    """On each network, the boot interface or else the first one keeps upstream's key."""
    alike = [one for one in vm.set.network_interfaces if one.network == interface.network]
    main = next((one for one in alike if one.name == vm.set.boot_interface_name), alike[0])
    key = f"{vm.host}/{interface.network}"
    return key if interface == main else f"{key}/{interface.name}"


def subject_of(key: str) -> str:
    """The node or the host that an `allocatedTo` is for."""
    return key.partition("/")[0]


def _overlap(one: range, other: range) -> bool:
    return one.start < other.stop and other.start < one.stop


class Ipam:
    def __init__(self, pools: Sequence[Pool], holder: str, prefix: str) -> None:
        self.pools, self._holder, self._prefix = list(pools), holder, prefix

    def find(self, network: Network) -> Pool | None:
        """Upstream may have left several pools for one subnet."""

        def fit(pool: Pool) -> tuple[bool, ...]:
            in_use = any(key.endswith(f"/{network.name}") for key in pool.held_by(self._holder))
            return in_use, pool.subnet == network.subnet, pool.name == pool_name(network.subnet)

        cidr = network.cidr
        alike = [pool for pool in self.pools if pool.cidr == cidr]
        return max(alike, key=fit) if len(alike) > 1 else next(iter(alike), None)

    def pool(self, network: Network) -> Pool:
        if (pool := self.find(network)) is None:
            raise Permanent("PoolNotFound", f"subnet {network.subnet} has no IPPool")
        return pool

    def bridges(self, layout: Layout, node: str) -> list[Need]:
        """Upstream's key is the node alone. Further networks on a subnet add their name."""
        needs: list[Need] = []
        for network in layout.networks:
            own, pool = f"{node}/{network.name}", self.find(network)
            shared = any(one.key == node and self.find(one.network) is pool for one in needs)
            key = own if shared or (pool and own in pool.holders) else node
            needs.append(Need(network, key, is_bridge=True))
        return needs

    def needs(self, layout: Layout, node: str) -> list[Need]:
        """In upstream's order, so that the same spec gives the same addresses."""
        networks = {network.name: network for network in layout.networks}
        return self.bridges(layout, node) + [
            Need(networks[interface.network], interface_key(vm, interface))
            for vm in layout.vms(self._prefix, node)
            for interface in vm.set.network_interfaces
        ]

    def serves(self, layout: Layout, node: str) -> bool:
        return all(
            (pool := self.find(need.network)) and pool.holders.get(need.key) == self._holder
            for need in self.needs(layout, node)
        )

    def add_range(self, network: Network) -> None:
        pool = self.pool(network)
        if network.mac_prefix and mac_number(network.mac_prefix) != pool.first_mac:
            raise Permanent(
                "InvalidSpec",
                "Cannot change immutable field `macPrefix`: "
                f"IPPool {pool.name} begins at {mac_text(pool.first_mac)}",
            )
        if network.static not in pool.ranges:
            pool.ranges.append(network.static)

    def allocate(self, layout: Layout, node: str) -> None:
        """Give the node all that it lacks. If that fails, it is given nothing."""
        before = [pool.copy() for pool in self.pools]
        try:
            for need in self.needs(layout, node):
                self._allocate(need)
        except Permanent:
            self.pools = before
            raise

    def _allocate(self, need: Need) -> None:
        pool, network = self.pool(need.network), need.network
        if (holder := pool.holders.setdefault(need.key, self._holder)) != self._holder:
            raise Permanent("NameTaken", f"{need.key} in IPPool {pool.name} belongs to {holder}")
        if pool.address(need.key) is None:
            if (ip := next(self._free_addresses(network), None)) is None:
                raise Permanent(
                    "PoolExhausted",
                    f"IPAM range [{network.static.start},{network.static.stop}] "
                    f"in subnet {network.subnet} is exhausted",
                )
            pool.ips.append(AllocatedIP(ip=ip, mac=self._take_mac(pool), allocated_to=need.key))
        if need.is_bridge and pool.block(need.key) is None:
            self._take_block(pool, need)

    def _take_mac(self, pool: Pool) -> str:
        taken = {mac_number(one.mac) for other in self.pools for one in other.ips}
        number = next(number for number in count(pool.next_mac) if number not in taken)
        # Past this, the first octet would mark a multicast address.
        if number >> 40 != pool.first_mac >> 40:
            raise Permanent("PoolExhausted", f"IPPool {pool.name} has no MAC left")
        pool.next_mac = number + 1
        return mac_text(number)

    def _take_block(self, pool: Pool, need: Need) -> None:
        block = next(self._free_blocks(pool.blocks), None)
        if block is None:
            pool.blocks += (cut := _uncut_blocks(pool, need.network))
            block = next(self._free_blocks(cut), None)
        if block is None:
            message = f"No free ranges available for host {subject_of(need.key)}"
            raise Permanent("PoolExhausted", f"{message} in subnet {need.network.subnet}")
        pool.blocks[pool.blocks.index(block)] = block.model_copy(update={"allocated_to": need.key})

    def _taken(self) -> tuple[set[int], list[range]]:
        addresses = {ip_number(one.ip) for pool in self.pools for one in pool.ips}
        blocks = [numbers(one) for pool in self.pools for one in pool.blocks if one.allocated_to]
        return addresses, blocks

    def _free_addresses(self, network: Network) -> Iterator[str]:
        (addresses, blocks), static = self._taken(), numbers(network.static)
        blocks = [block for block in blocks if _overlap(block, static)]
        for number in static:
            if number not in addresses and not any(number in block for block in blocks):
                yield str(IPv4Address(number))

    def _free_blocks(self, among: list[AllocatedRange]) -> Iterator[AllocatedRange]:
        addresses, blocks = self._taken()
        for block in among:
            span = numbers(block)
            if block.allocated_to or any(_overlap(span, other) for other in blocks):
                continue
            if not any(number in span for number in addresses):
                yield block

    def usage(self, layout: Layout, network: Network) -> PoolUsage:
        """Nearly full means that less than a tenth is free, or that one more node would not fit."""
        pool, static = self.pool(network), numbers(network.static)
        addresses, blocks = self._taken()
        in_blocks = {n for block in blocks if _overlap(block, static) for n in block}
        free = len(static) - sum(number in static for number in addresses | in_blocks)
        spare = sum(not one.allocated_to for one in pool.blocks + _uncut_blocks(pool, network))
        per_node = sum(need.network == network for need in self.needs(layout, "any"))
        return PoolUsage(
            name=pool.name,
            network=network.name,
            addresses=len(static),
            free_addresses=free,
            free_blocks=spare,
            nearly_full=not spare or free < max(per_node, len(static) * _NEARLY_FULL),
        )


def _uncut_blocks(pool: Pool, network: Network) -> list[AllocatedRange]:
    """The whole blocks of the DHCP range that overlap none that the pool has."""
    span, size = numbers(network.dhcp), 1 << network.instance_subnet_bit_step
    cut = [numbers(block) for block in pool.blocks]
    blocks = (range(start, start + size) for start in range(span.start, span.stop - size + 1, size))
    new = (block for block in blocks if not any(_overlap(block, other) for other in cut))
    return [
        AllocatedRange(start=str(IPv4Address(b[0])), stop=str(IPv4Address(b[-1])), allocated_to="")
        for b in islice(new, _BLOCKS_AT_ONCE)
    ]

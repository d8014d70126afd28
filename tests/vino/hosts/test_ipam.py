"""Which addresses are given out, and which specs are refused."""

import asyncio
import copy
import threading
from ipaddress import IPv4Address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.vino_hosts import network, vm_set
from wherry.contracts.vino import VinoTarget
from wherry.errors import Permanent
from wherry.resources.vino import VinoSpec
from wherry.vino.hosts.ipam import Ipam
from wherry.vino.hosts.marks import Marks
from wherry.vino.hosts.pool import Pool, empty_pool, numbers
from wherry.vino.hosts.pool_store import change_pools
from wherry.vino.hosts.spec import layout_of
from wherry_lab.parts.vino import IP_POOL


def layout(networks, sets=(), **fields):
    spec = {"bmcCredentials": {}, "configuration": {"cpuExclude": "0"}} | fields
    return layout_of(VinoSpec.model_validate(spec | {"networks": networks, "nodes": list(sets)}))


def ipam_for(*layouts):
    pools = {
        one.subnet: Pool.of(empty_pool("any", one)) for each in layouts for one in each.networks
    }
    return Ipam(list(pools.values()), "us", "default-vino")


def test_addresses_follow_upstreams_order_and_a_node_that_does_not_fit_takes_none():
    small = network(
        "192.168",
        staticAllocationStop="192.168.0.24",
        instanceSubnetBitStep=6,
        macPrefix="52:54:00:06:00:00",
    )
    wanted = layout([small], [vm_set(1, "master"), vm_set(4)])
    ipam = ipam_for(wanted)
    for node in "abab":
        ipam.allocate(wanted, node)
    before = copy.deepcopy(ipam.pools)
    with pytest.raises(Permanent, match=r"\[192.168.0.10,192.168.0.24\] in subnet .* is exhausted"):
        ipam.allocate(wanted, "c")
    assert ipam.pools == before

    (pool,) = ipam.pools
    found = {one.allocated_to: (one.ip, one.mac) for one in pool.ips}
    assert found["default-vino-a-master-0/management"] == ("192.168.0.11", "52:54:00:06:00:01")
    assert found["b"] == ("192.168.0.16", "52:54:00:06:00:06")
    assert (pool.block("b").start, pool.block("b").stop) == ("192.168.4.64", "192.168.4.127")
    assert ipam.usage(wanted, wanted.networks[0]).nearly_full


def test_two_networks_on_a_subnet_and_two_interfaces_on_a_network_share_nothing():
    names = {"eth0": "management", "eth1": "management", "eth2": "storage"}
    interfaces = [{"name": name, "network": on} for name, on in names.items()]
    networks = [network("10.0"), network("10.0", "storage")]
    wanted = layout(networks, [vm_set(networkInterfaces=interfaces)])
    (ipam := ipam_for(wanted)).allocate(wanted, "a")
    before = copy.deepcopy(ipam.pools)
    assert len({one.ip for one in before[0].ips}) == 5
    assert sum(bool(one.allocated_to) for one in before[0].blocks) == 2
    ipam.allocate(layout(networks[::-1], [vm_set(networkInterfaces=interfaces)]), "a")
    assert ipam.pools == before


# Two spellings of a subnet, a subnet inside it with the two ranges swapped, and one apart.
_SWAPPED = {
    "staticAllocationStart": "10.0.4.0",
    "staticAllocationStop": "10.0.4.40",
    "dhcpAllocationStart": "10.0.0.0",
    "dhcpAllocationStop": "10.0.0.63",
}
_NETWORKS = [
    network("10.0"),
    network("10.0", subnet="10.0.9.0/16", instanceSubnetBitStep=5),
    network("10.0", subnet="10.0.0.0/20", **_SWAPPED),
    network("10.1"),
]


@given(st.lists(st.tuples(st.integers(0, 3), st.sampled_from("abc"), st.booleans()), min_size=8))
def test_nothing_is_given_out_twice(steps):
    layouts = [layout([one], [vm_set(3)]) for one in _NETWORKS]
    pools = ipam_for(*layouts).pools
    for which, letter, adding in steps:
        ipam, node = Ipam(pools, f"vino-{which}", f"v{which}"), f"{letter}{which}"
        if adding:
            try:
                ipam.allocate(layouts[which], node)
            except Permanent as error:
                # The others' DHCP blocks can cover all of the small static range.
                assert (which, error.reason) == (2, "PoolExhausted")
            pools = ipam.pools
        else:
            keys = {need.key for need in ipam.needs(layouts[which], node)}
            ipam.pool(layouts[which].networks[0]).release(keys)
        ips = [int(IPv4Address(one.ip)) for pool in pools for one in pool.ips]
        ips += [
            n for pool in pools for one in pool.blocks if one.allocated_to for n in numbers(one)
        ]
        macs = [one.mac for pool in pools for one in pool.ips]
        assert len(ips) == len(set(ips)) and len(macs) == len(set(macs))


async def test_writers_that_race_on_different_pools_give_nothing_out_twice(lab, kube, namespace):
    layouts = [layout([one], [vm_set()]) for one in _NETWORKS[:2]]
    for one in layouts:
        lab.api.create(IP_POOL, empty_pool(namespace, one.networks[0]))
    all_have_read = threading.Barrier(len(layouts))

    async def allocate(number, wanted):
        waits = [all_have_read.wait]

        def edit(ipam):
            while waits:
                waits.pop()()
            ipam.allocate(wanted, f"node-{number}")

        await change_pools(
            kube, Marks(VinoTarget(namespace="a", name=f"v{number}"), namespace), edit
        )

    await asyncio.gather(*(allocate(*one) for one in enumerate(layouts)))
    specs = [pool["spec"] for pool in lab.api.list(IP_POOL, namespace)]
    assert [len(spec["allocatedIPs"]) for spec in specs] == [2, 2]
    for field in ("ip", "mac"):
        assert len({one[field] for spec in specs for one in spec["allocatedIPs"]}) == 4


@pytest.mark.parametrize(
    ("of_network", "of_set", "words"),
    [
        ({"staticAllocationStart": "10.0.0"}, {}, "IP address 10.0.0 is invalid"),
        ({"staticAllocationStop": "10.0.0.1"}, {}, "IPAM range [10.0.0.10,10.0.0.1] is invalid"),
        ({"dhcpAllocationStop": "10.9.0.0"}, {}, "is outside subnet 10.0.0.0/16"),
        ({"dhcpAllocationStart": "10.0.0.99"}, {}, "overlap"),
        ({"dhcpAllocationStart": ""}, {}, "dhcpAllocationStart: Field required"),
        ({"subnet": "fd00::/48"}, {}, "not an IPv4 subnet"),
        ({"macPrefix": "52:54"}, {}, "MAC address 52:54 is invalid"),
        ({"bridgeName": "b" * 16}, {}, "at most 15"),
        ({"physicalInterface": "{{ 1 + 1 }}"}, {}, "would run as Jinja"),
        ({"name": "other"}, {}, "Interface management doesn't have a matching network defined"),
        ({}, {"bootInterfaceName": "eth9"}, "eth9 names no interface"),
        ({}, {"rootDeviceName": "/dev/disk/by-id/x"}, "Metal3 admits only"),
        ({}, {"cuont": 2}, "nodes.0.cuont"),
    ],
)
def test_a_bad_spec_is_refused_with_its_cause(of_network, of_set, words):
    with pytest.raises(Permanent) as refused:
        layout([network("10.0") | of_network], [vm_set() | of_set])
    assert words in refused.value.message


def test_a_pools_first_mac_cannot_change():
    ipam = ipam_for(layout([network("10.0")]))
    with pytest.raises(Permanent, match="Cannot change immutable field `macPrefix`"):
        ipam.add_range(layout([network("10.0", macPrefix="06:00:00:00:00:00")]).networks[0])

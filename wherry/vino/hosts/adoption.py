"""Finds the hosts that upstream made for a Vino, and marks them when that Vino is deleted.

A Vino that lives on marks nothing here: each step adopts what it would otherwise create.
"""

from collections.abc import Collection
from contextlib import suppress
from functools import partial

from wherry.errors import Permanent
from wherry.kube.client import Kube
from wherry.resources.external import SECRET
from wherry.resources.objects import Object, dig
from wherry.resources.vino import BARE_METAL_HOST
from wherry.vino.hosts import bare_metal, nodes, secrets
from wherry.vino.hosts.inventory import Inventory
from wherry.vino.hosts.ipam import Ipam, subject_of
from wherry.vino.hosts.marks import Marks
from wherry.vino.hosts.pool_store import change_pools


def unmarked_hosts(seen: Inventory) -> dict[str, str]:
    """The node of each host whose name, BMC address and boot MAC all show it to be this Vino's."""
    found = {}
    for name, host in seen.hosts.items():
        address = dig(host, "spec", "bmc", "address", default="")
        domain = address.rpartition("/")[2]
        node = name.removeprefix(f"{seen.marks.prefix}-").removesuffix(f"-{domain}")
        if (
            seen.marks.may_adopt(host)
            and name == f"{seen.marks.prefix}-{node}-{domain}"
            and nodes.internal_ip(seen.nodes.get(node, {}))
            and address == bare_metal.bmc_address(seen.nodes[node], domain)
            and name in seen.hosts_from_pools
            # There, the BMC address leads to a VM of the other Vino, which Metal3 would wipe.
            and not nodes.other_holder(seen, seen.nodes[node])
        ):
            found[name] = node
    return found


def nodes_with_hosts(seen: Inventory) -> set[str]:
    """Those whose builder must stay. A node that upstream had already given up does not count."""
    left_over = set(unmarked_hosts(seen).values())
    running = {n for n in left_over if seen.marks.selects(seen.nodes[n]) or seen.our_builders(n)}
    return seen.occupied | running


async def adopt(kube: Kube, seen: Inventory) -> None:
    marks, hosts = seen.marks, unmarked_hosts(seen)
    subjects = set(hosts)
    for node in seen.nodes:
        if seen.our_builders(node) and marks.target.owner:
            with suppress(Permanent):  # It is another Vino's.
                await nodes.claim(kube, seen, node)
                subjects.add(node)

    def hold(ipam: Ipam) -> None:
        for pool in ipam.pools:
            for key in (one.allocated_to for one in pool.ips):
                if subject_of(key) in subjects:
                    pool.holders.setdefault(key, marks.holder)

    if seen.ipam.pools:
        await change_pools(kube, marks, hold)
    for name, node in hosts.items():
        await _mark_secret(kube, marks, secrets.credentials_name(name), secrets.LOGIN)
        await _mark_secret(kube, marks, secrets.network_data_name(name), ["networkData"])
        mark, uid = partial(bare_metal.mark, seen, node), seen.hosts[name]["metadata"]["uid"]
        await kube.change(BARE_METAL_HOST, marks.namespace, name, mark, uid=uid)


async def _mark_secret(kube: Kube, marks: Marks, name: str, keys: Collection[str]) -> None:
    def edit(secret: Object) -> None:
        if secrets.is_upstreams(secret, marks, keys):
            marks.put_on(secret)

    await kube.change(SECRET, marks.namespace, name, edit)

"""Claiming a node for one Vino, and telling its builder what to define."""

from functools import partial

import yaml

from wherry.errors import Permanent
from wherry.kube.client import Kube
from wherry.resources.external import NODE
from wherry.resources.objects import Object, annotations, dig, labels
from wherry.resources.vino import BUILDER_LABEL, HOLDER_ANNOTATION, VALUES_ANNOTATION
from wherry.vino.hosts.inventory import Inventory
from wherry.vino.hosts.ipam import interface_key
from wherry.vino.hosts.marks import Marks
from wherry.vino.hosts.spec import BRIDGE_GATEWAY, Vm

# A builder reads its values once. This names the pods that may have read earlier ones.
_STALE_PODS = "wherry.dev/stale-builders"


def internal_ip(node: Object) -> str | None:
    addresses = dig(node, "status", "addresses", default=[])
    return next((one["address"] for one in addresses if one["type"] == "InternalIP"), None)


def other_holder(seen: Inventory, node: Object) -> str | None:
    """Two Vinos on a node would share its annotation, its host ports and its domains' names."""
    notes, name = annotations(node), node["metadata"]["name"]
    if HOLDER_ANNOTATION in notes:
        return None if seen.marks.holds(node) else notes[HOLDER_ANNOTATION]
    # A Node that registers anew has no annotations, but the hosts still lead to its BMCs.
    if name in seen.occupied_by_others and name not in seen.occupied:
        return seen.occupied_by_others[name]
    # Upstream records no holder.
    in_use = VALUES_ANNOTATION in notes and seen.builders(name)
    return "another Vino" if in_use and not seen.our_builders(name) else None


async def claim(kube: Kube, seen: Inventory, name: str) -> None:
    def edit(node: Object) -> None:
        if holder := other_holder(seen, node):
            raise Permanent("NodeTaken", f"it belongs to {holder}")
        node["metadata"]["annotations"] = annotations(node) | {HOLDER_ANNOTATION: seen.marks.holder}

    if not seen.marks.holds(seen.nodes[name]):
        await kube.change(NODE, None, name, edit, seen=seen.nodes[name])


async def annotate(kube: Kube, seen: Inventory, name: str, vnc_password: str) -> None:
    text = yaml.safe_dump(_values(seen, name, vnc_password))

    def edit(node: Object) -> None:
        notes = annotations(node)
        if not seen.marks.holds(node) or notes.get(VALUES_ANNOTATION) == text:
            return
        # A pod that has found no values at all is still waiting for them.
        pods = [
            pod["metadata"]["uid"]
            for pod in seen.our_builders(name)
            if VALUES_ANNOTATION in notes or _STALE_PODS in notes
        ]
        notes |= {VALUES_ANNOTATION: text, _STALE_PODS: " ".join(pods)}

    if annotations(seen.nodes[name]).get(VALUES_ANNOTATION) != text:
        await kube.change(NODE, None, name, edit)


def is_stale(pod: Object, node: Object) -> bool:
    return pod["metadata"]["uid"] in annotations(node).get(_STALE_PODS, "").split()


def is_annotated(seen: Inventory, name: str, vnc_password: str) -> bool:
    text = annotations(seen.nodes[name]).get(VALUES_ANNOTATION)
    return text == yaml.safe_dump(_values(seen, name, vnc_password))


async def start_builder(kube: Kube, seen: Inventory, name: str) -> None:
    def edit(node: Object) -> None:
        # Two Vinos may select a node that neither has claimed, such as one with a taint.
        is_free = BUILDER_LABEL not in labels(node) and not other_holder(seen, node)
        if is_free or seen.marks.holds(node):
            node["metadata"]["labels"] = labels(node) | seen.marks.node_selector

    if not seen.marks.selects(seen.nodes[name]):
        await kube.change(NODE, None, name, edit)


async def stop_builder(kube: Kube, seen: Inventory, name: str) -> None:
    if seen.marks.selects(seen.nodes[name]):
        await kube.change(NODE, None, name, partial(_deselect, seen.marks))


def _deselect(marks: Marks, node: Object) -> None:
    if marks.selects(node):
        del labels(node)[BUILDER_LABEL]


async def release(kube: Kube, marks: Marks, name: str) -> None:
    def edit(node: Object) -> None:
        _deselect(marks, node)
        if marks.holds(node):
            for key in (VALUES_ANNOTATION, _STALE_PODS, HOLDER_ANNOTATION):
                annotations(node).pop(key, None)

    await kube.change(NODE, None, name, edit)


def _values(seen: Inventory, node: str, vnc_password: str) -> Object:
    """Upstream's `nodeCount` is left out: no builder uses it, and each new node would change it."""
    spec = seen.spec
    optional = {
        "pxeBootImageHost": spec.pxe_boot_image_host,
        "pxeBootImageHostPort": spec.pxe_boot_image_host_port,
    }
    return _without_empty(optional) | {
        "configuration": {"cpuExclude": spec.configuration.cpu_exclude},
        "networks": networks_of(seen, node),
        "domains": [domain_of(seen, vm, vnc_password) for vm in seen.vms(node)],
    }


def networks_of(seen: Inventory, node: str) -> list[Object]:
    networks = []
    for need in seen.ipam.bridges(seen.layout, node):
        pool = seen.ipam.pool(need.network)
        bridge, block = pool.address(need.key), pool.block(need.key)
        if bridge is None or block is None:
            raise _edited(pool.name, need.key)
        routes = [_without_empty(route.wire()) for route in need.network.routes]
        for route in routes:
            if route.get("gateway") == BRIDGE_GATEWAY:
                route["gateway"] = bridge.ip
        allocated = {
            "bridgeIP": bridge.ip,
            "bridgeMAC": bridge.mac,
            "range": {"start": block.start, "stop": block.stop},
            "routes": routes,
        }
        networks.append(_without_empty(need.network.wire() | allocated))
    return networks


def domain_of(seen: Inventory, vm: Vm, vnc_password: str = "") -> Object:
    networks = {network.name: network for network in seen.layout.networks}
    interfaces = {}
    for interface in vm.set.network_interfaces:
        network, key = networks[interface.network], interface_key(vm, interface)
        pool = seen.ipam.pool(network)
        if (address := pool.address(key)) is None:
            raise _edited(pool.name, key)
        interfaces[interface.name] = _without_empty(interface.wire()) | {
            "ipAddress": address.ip,
            "macAddress": address.mac,
            "netMask": str(network.cidr.netmask),
        }
    console = {"enableVNC": True, "vncPassword": vnc_password} if vm.set.enable_vnc else {}
    return console | {
        "name": vm.domain,
        "role": vm.set.name,
        "bootMACAddress": interfaces[vm.set.boot_interface_name]["macAddress"],
        "interfaces": list(interfaces.values()),
    }


def _edited(pool: str, key: str) -> Permanent:
    return Permanent("BadPool", f"IPPool {pool} no longer has the allocation of {key}")


def _without_empty(fields: Object) -> Object:
    """The builder's defaults apply only to what is absent."""
    return {name: value for name, value in fields.items() if value}

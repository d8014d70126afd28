"""What a Vino wants now, beside what exists now. Each activity takes one before it acts."""

from dataclasses import dataclass
from functools import cached_property

from wherry.contracts.vino_hosts import SUPERSEDED, HostsInput
from wherry.errors import Permanent
from wherry.kube.client import Kube
from wherry.kube.errors import NotServed
from wherry.resources.external import CONFIG_MAP, CRD, NODE, POD
from wherry.resources.ippools import IP_POOL
from wherry.resources.kind import Kind
from wherry.resources.models import parse
from wherry.resources.objects import Object, annotations, dig, is_deleting, labels
from wherry.resources.vino import BARE_METAL_HOST, CR_NAME_LABEL, CR_NAMESPACE_LABEL, VinoSpec
from wherry.vino import manifests
from wherry.vino.hosts.ipam import Ipam, subject_of
from wherry.vino.hosts.marks import Marks
from wherry.vino.hosts.pool_store import ipam_of
from wherry.vino.hosts.spec import Layout, Vm, layout_of

NODE_ANNOTATION = "wherry.dev/node"
"""On a host: the node that its VM is on."""


@dataclass(frozen=True)
class Inventory:
    marks: Marks
    spec: VinoSpec
    layout: Layout
    removing: bool
    nodes: dict[str, Object]
    hosts: dict[str, Object]
    """All in the runtime namespace, whoever made them."""
    pods: list[Object]
    """The builders of all Vinos."""
    ipam: Ipam

    @cached_property
    def selected(self) -> list[str]:
        """A taint does not count here: a node that is down for a while keeps its hosts."""
        wanted = self.spec.node_selector.match_labels.items()
        matching = (name for name, node in self.nodes.items() if wanted <= labels(node).items())
        return [] if self.removing else sorted(matching)

    @cached_property
    def served(self) -> list[str]:
        """The selected nodes that are ours, and have all their addresses."""
        held = (name for name in self.selected if self.marks.holds(self.nodes[name]))
        named = (name for name in held if not any(map(self.namesake, self.vms(name))))
        return [name for name in named if self.ipam.serves(self.layout, name)]

    def namesake(self, vm: Vm) -> str | None:
        """Another node with a better claim to the host's name, which is the key of its addresses.

        Set `b-c` on node `a` and set `c` on node `a-b` give the same name.
        """
        node = self._node_by_host[vm.host]
        return None if node == vm.node else node

    @cached_property
    def _node_by_host(self) -> dict[str, str]:
        first = {vm.host: node for node in reversed(self.selected) for vm in self.vms(node)}
        noted = ((name, annotations(host)) for name, host in self.our_hosts.items())
        return first | {name: its[NODE_ANNOTATION] for name, its in noted if NODE_ANNOTATION in its}

    def vms(self, node: str) -> list[Vm]:
        return list(self.layout.vms(self.marks.prefix, node))

    @cached_property
    def our_hosts(self) -> dict[str, Object]:
        return {name: host for name, host in self.hosts.items() if self.marks.is_on(host)}

    @cached_property
    def occupied(self) -> set[str]:
        """The nodes on which a host of ours still exists."""
        return {annotations(host).get(NODE_ANNOTATION, "") for host in self.our_hosts.values()}

    @cached_property
    def occupied_by_others(self) -> dict[str, str]:
        """The Vino that has hosts there, by node."""
        return {
            node: f"Vino {labels(host).get(CR_NAMESPACE_LABEL)}/{labels(host).get(CR_NAME_LABEL)}"
            for name, host in self.hosts.items()
            if name not in self.our_hosts and (node := annotations(host).get(NODE_ANNOTATION))
        }

    @cached_property
    def surplus(self) -> dict[str, Object]:
        wanted = {vm.host for node in self.selected for vm in self.vms(node)}
        return {name: host for name, host in self.our_hosts.items() if name not in wanted}

    @cached_property
    def hosts_from_pools(self) -> set[str]:
        """Those whose boot MAC a pool has allocated to their name."""
        allocations = (one for pool in self.ipam.pools for one in pool.ips)
        macs = {(subject_of(one.allocated_to), one.mac.lower()) for one in allocations}
        return {name for name, host in self.hosts.items() if (name, boot_mac(host)) in macs}

    def builders(self, node: str) -> list[Object]:
        """The pods on that node, ours or not."""
        return [pod for pod in self.pods if dig(pod, "spec", "nodeName") == node]

    def our_builders(self, node: str) -> list[Object]:
        ours = self.marks.selector.items()
        return [pod for pod in self.builders(node) if ours <= labels(pod).items()]


def boot_mac(host: Object) -> str:
    return str(dig(host, "spec", "bootMACAddress", default="")).lower()


async def take_inventory(kube: Kube, request: HostsInput) -> Inventory:
    marks, spec = Marks.of(request), await current_spec(kube, request)
    return Inventory(
        marks,
        spec,
        Layout() if request.removing else layout_of(spec),
        request.removing,
        _by_name(await kube.list(NODE)),
        _by_name(await _list_if_installed(kube, BARE_METAL_HOST, marks.namespace)),
        await kube.list(POD, marks.namespace, labels=CR_NAME_LABEL),
        ipam_of(await _list_if_installed(kube, IP_POOL, marks.namespace), marks),
    )


async def current_spec(kube: Kube, request: HostsInput) -> VinoSpec:
    """A history may be stale, and an older spec would make hosts of a newer one look surplus."""
    if request.owner:
        vino = await kube.resolve(request.owner)
        if vino and request.removing and is_deleting(vino):
            return VinoSpec()
        if vino and not is_deleting(vino) and vino["metadata"]["generation"] == request.generation:
            return parse(VinoSpec, vino.get("spec") or {}, "spec")
    # Without a Vino, the ConfigMap says what was asked for last.
    elif record := await kube.get(CONFIG_MAP, request.namespace, request.name):
        if manifests.REMOVING_ANNOTATION in annotations(record):
            if request.removing:
                return VinoSpec()
        elif request.spec and manifests.holds_spec(record, request.spec):
            return request.spec
    elif request.removing:
        return VinoSpec()
    raise Permanent(SUPERSEDED, f"{request.path} was changed or removed")


async def is_installed(kube: Kube, kind: Kind) -> bool:
    """Asks for the CRD, because an API server that is starting does not serve its kind either."""
    return await kube.get(CRD, None, kind.resource) is not None


async def _list_if_installed(kube: Kube, kind: Kind, namespace: str) -> list[Object]:
    try:
        return await kube.list(kind, namespace)
    except NotServed:
        if await is_installed(kube, kind):
            raise
        return []


def _by_name(objects: list[Object]) -> dict[str, Object]:
    return {obj["metadata"]["name"]: obj for obj in objects}

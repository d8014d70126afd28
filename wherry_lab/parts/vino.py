"""The nodes that the examples select, and a stand-in for the builder on each.

Like the real builder it reads its node's annotation once, when its pod starts, and never removes a
domain. It defines the domains only in memory.
"""

import yaml

from wherry_lab.api import Resource
from wherry_lab.base import Object, dig
from wherry_lab.kinds import CONFIG_MAP, NAMESPACE, NODE
from wherry_lab.part import Controller, Host, Part, control
from wherry_lab.parts.kubelet import Kubelet

VINO = Resource("airship.airshipit.org/v1", "Vino", "vinoes")
IP_POOL = Resource("airship.airshipit.org/v1", "IPPool", "ippools")
DAEMON_SET = Resource("apps/v1", "DaemonSet", "daemonsets")
WORKERS = ("worker-1", "worker-2")
RUNTIME_NAMESPACE = "vino-system"
VALUES = "airshipit.org/vino.network-values"

_FLAVORS = ("master", "worker")
_POD = {
    "containers": [
        {"name": name, "image": f"example.com/{name}"}
        for name in ("libvirt", "sushy", "vino-builder")
    ]
}


class VinoNodes(Part):
    name = "vino"
    stories = ("vino",)

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._domains: dict[str, dict[str, Object]] = {}
        self._built: set[str] = set()
        """The UIDs of the pods that have read their values."""

    def start(self) -> None:
        kubelet = self.host.part(Kubelet)
        for number, node in enumerate(WORKERS, 1):
            # A real kubelet still sets the beta label, and upstream's samples select by it.
            labels = {"node-type": "worker", "beta.kubernetes.io/os": "linux"}
            addresses = [{"type": "InternalIP", "address": f"127.0.1.{number}"}]
            kubelet.add_node(node, labels, addresses=addresses)
        self.api.apply(NAMESPACE, {"metadata": {"name": RUNTIME_NAMESPACE}})
        template = yaml.safe_dump(DAEMON_SET.manifest({"spec": {"template": {"spec": _POD}}}))
        metadata = {"namespace": RUNTIME_NAMESPACE, "name": "vino-daemonset-template"}
        self.api.apply(CONFIG_MAP, {"metadata": metadata, "data": {"template": template}})
        kubelet.is_starting = lambda pod: is_builder(pod) and not self._build(pod)
        Controller(self.api, lambda _, node: kubelet.sync(node)).watch(NODE)

    def _build(self, pod: Object) -> bool:
        node, uid = pod["spec"]["nodeName"], pod["metadata"]["uid"]
        if uid not in self._built:
            text = dig(self.api.get(NODE, None, node), "metadata", "annotations", VALUES)
            if not text or not _is_usable(values := yaml.safe_load(text)):
                return False
            defined = {domain["name"]: domain for domain in values["domains"]}
            self._domains[node] = self._domains.get(node, {}) | defined
            self._built.add(uid)
        return True

    @control
    def domains(self, node: str) -> dict[str, Object]:
        """By name, as the builder was last told of them."""
        return self._domains.get(node, {})


def is_builder(pod: Object) -> bool:
    return any(one["name"] == "vino-builder" for one in pod["spec"]["containers"])


def _is_usable(values: Object) -> bool:
    return (
        values.keys() >= {"networks", "domains"}
        and bool(dig(values, "configuration", "cpuExclude"))
        and all(one.keys() >= {"name", "subnet", "bridgeIP", "range"} for one in values["networks"])
        and all(domain["role"] in _FLAVORS for domain in values["domains"])
    )

"""Nodes of a test's own, and Vinos on them."""

import itertools
from contextlib import contextmanager
from ipaddress import IPv4Address

import yaml

from tests.support.objects import assert_holds_now
from tests.support.waiting import eventually
from wherry_lab.base import dig
from wherry_lab.kinds import CONFIG_MAP, NODE, POD
from wherry_lab.parts.vino import DAEMON_SET, VINO

_NUMBERS = itertools.count(1)


def template(image="example.com/libvirt:1", **spec):
    """A DaemonSet for a template ConfigMap."""
    pod = {"containers": [{"name": "libvirt", "image": image}]}
    return {
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "spec": {
            "selector": {"matchLabels": {"app": "libvirt"}},
            "template": {"metadata": {"labels": {"app": "libvirt"}}, "spec": pod},
            **spec,
        },
    }


def from_template(name="template", **options):
    """The part of a spec that names a template."""
    return {"daemonSetOptions": {"namespacedName": {"name": name}, **options}}


@contextmanager
def node_pool(lab, namespace, size=2, kind=None):
    pool = (kind or Pool)(lab, namespace)
    for _ in range(size):
        pool.add_node()
    try:
        yield pool
    finally:
        pool.close()


class Pool:
    def __init__(self, lab, namespace):
        self.lab, self.api, self.namespace, self.nodes = lab, lab.api, namespace, []

    def close(self):
        # An unready Vino would keep a run open, and watch the nodes of later tests.
        for resource in (VINO, DAEMON_SET):
            self.api.call("DELETE", resource.path(self.namespace))
        for node in self.nodes:
            self.api.delete(NODE, None, node)

    def add_node(self, name=None):
        self.nodes.append(name or f"{self.namespace}-{len(self.nodes)}")
        addresses = [
            {"type": "InternalIP", "address": str(IPv4Address("127.1.0.0") + next(_NUMBERS))}
        ]
        self.lab.kubelet.add_node(self.nodes[-1], {"pool": self.namespace}, addresses=addresses)
        return self.nodes[-1]

    def labels(self, node):
        return dig(self.api.get(NODE, None, node), "metadata", "labels", default={})

    def label(self, node, **labels):
        self.api.patch(NODE, None, node, {"metadata": {"labels": labels}})

    def spec(self, **fields):
        return {"nodeSelector": {"matchLabels": {"pool": self.namespace}}, **fields}

    def metadata(self, name, **more):
        return {"metadata": {"namespace": self.namespace, "name": name, **more}}

    def apply(self, name="vino", **fields):
        return self.api.apply(VINO, self.metadata(name) | {"spec": self.spec(**fields)})

    def put_template(self, content, name="template", key="template"):
        text = content if isinstance(content, str) else yaml.safe_dump(content)
        return self.api.apply(CONFIG_MAP, self.metadata(name) | {"data": {key: text}})

    def vino(self, name="vino"):
        return self.api.get(VINO, self.namespace, name)

    def daemon_set(self, name="vino"):
        return self.api.get(DAEMON_SET, self.namespace, name)

    def pod_spec(self, name="vino"):
        return dig(self.daemon_set(name), "spec", "template", "spec")

    def config_map(self, name="vino"):
        return self.api.get(CONFIG_MAP, self.namespace, name)

    def pods(self):
        return {pod["metadata"]["name"]: pod for pod in self.api.list(POD, self.namespace)}

    def reaches(self, state, *words, name="vino"):
        """The Vino, once its current generation is in that state with these words."""

        def check():
            vino = self.vino(name)
            assert_holds_now(vino, state)
            for word in words:
                assert word in vino["status"]["message"]
            return vino

        return eventually(check)

    def ready(self, *words, name="vino"):
        return self.reaches("Ready", *words, name=name)

    def delete(self, name="vino", **options):
        self.api.delete(VINO, self.namespace, name, **options)
        eventually(lambda: self.vino(name) is None)

"""Vinos with BareMetalHosts, on nodes and a subnet of their own, and a judge of the result."""

import base64
import itertools
from functools import partial

import yaml

from tests.support.vino import Pool, node_pool
from tests.support.waiting import eventually
from wherry_lab.base import dig
from wherry_lab.kinds import NODE, POD, SECRET
from wherry_lab.parts.metal3 import BARE_METAL_HOST
from wherry_lab.parts.vino import DAEMON_SET, IP_POOL, RUNTIME_NAMESPACE, VALUES

PASSWORD = "correct-horse"
_SUBNETS = itertools.count(1)


def network(octets, name="management", **fields):
    return {
        "name": name,
        "subnet": f"{octets}.0.0/16",
        "staticAllocationStart": f"{octets}.0.10",
        "staticAllocationStop": f"{octets}.0.99",
        "dhcpAllocationStart": f"{octets}.4.0",
        "dhcpAllocationStop": f"{octets}.4.255",
        **fields,
    }


def vm_set(count=1, name="worker", **fields):
    interfaces = [{"name": "eth0", "network": "management"}]
    return {
        "name": name,
        "count": count,
        "bootInterfaceName": "eth0",
        "networkInterfaces": interfaces,
    } | fields


class Rack(Pool):
    def __init__(self, lab, namespace):
        super().__init__(lab, namespace)
        self.octets = f"10.{100 + next(_SUBNETS) % 150}"

    def close(self):
        for name in self.hosts():
            self.release(name)
        super().close()

    def spec(self, count=1, **fields):
        hosts = {
            "configuration": {"cpuExclude": "0-1"},
            "bmcCredentials": {"username": "admin", "password": PASSWORD},
            "networks": [network(self.octets)],
            "nodes": [vm_set(count)],
        }
        return super().spec(**hosts | fields)

    def put_secret(self, name, **data):
        self.api.apply(SECRET, self.metadata(name) | {"stringData": data})

    def programs_spec(self, **fields):
        self.put_secret("bmc", username="admin", password=PASSWORD)
        return self.spec(bmcCredentials={"secretRef": {"name": "bmc"}}, **fields)

    def _ours(self, resource):
        found = self.api.list(resource, RUNTIME_NAMESPACE)
        named = {obj["metadata"]["name"]: obj for obj in found}
        return {name: obj for name, obj in named.items() if name.startswith(f"{self.namespace}-")}

    def host_name(self, node=0, index=0):
        return f"{self.namespace}-vino-{self.nodes[node]}-worker-{index}"

    def hosts(self):
        return self._ours(BARE_METAL_HOST)

    def secrets(self):
        return self._ours(SECRET)

    def builders(self):
        return self._ours(POD)

    def secret(self, name):
        data = self.api.get(SECRET, RUNTIME_NAMESPACE, name)["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def values(self, node):
        text = dig(self.api.get(NODE, None, node), "metadata", "annotations", VALUES)
        return text and yaml.safe_load(text)

    def pools(self):
        found = self.api.list(IP_POOL, RUNTIME_NAMESPACE)
        return [pool for pool in found if pool["spec"]["subnet"].startswith(f"{self.octets}.")]

    def allocations(self, field="allocatedIPs"):
        items = (one for pool in self.pools() for one in pool["spec"].get(field, []))
        return [one for one in items if one["allocatedTo"].startswith(self.namespace)]

    def use(self, host):
        """As Cluster API takes a host."""
        taken = {
            "online": True,
            "consumerRef": {"kind": "Metal3Machine", "name": "cp-0"},
            "image": {"url": "http://images.example/os.qcow2"},
            "userData": {"name": "theirs"},
        }
        return self.api.patch(BARE_METAL_HOST, RUNTIME_NAMESPACE, host, {"spec": taken})

    def release(self, host):
        freed = {"online": False, "consumerRef": None, "image": None, "userData": None}
        self.api.patch(BARE_METAL_HOST, RUNTIME_NAMESPACE, host, {"spec": freed})

    def harm(self):
        timeline = self.lab.host.timeline(f"{BARE_METAL_HOST.plural}/{self.namespace}-")
        return [(host, what) for host, what, *_ in timeline if what.startswith("harm")]

    def assert_has_hosts(self, count):
        """Metal3 has found each host's domain, and the pools, domains and Secrets agree."""
        eventually(lambda: ["status" in host for host in self.hosts().values()] == [True] * count)
        assert not self.harm()
        everything = self.api.list(IP_POOL, RUNTIME_NAMESPACE)
        for field in ("ip", "mac"):
            given = [one[field] for pool in everything for one in pool["spec"]["allocatedIPs"]]
            assert len(given) == len(set(given))
        by_mac = {one["mac"]: one for one in self.allocations()}
        for name, host in self.hosts().items():
            allocated = by_mac[host["spec"]["bootMACAddress"]]
            assert allocated["allocatedTo"] == f"{name}/management"
            data = yaml.safe_load(self.secret(f"{name}-network-data")["networkData"])
            assert allocated["ip"] in [one["ip_address"] for one in data["networks"]]
        assert len(self.secrets()) == 2 * count + 1

    def assert_nothing_is_left(self):
        eventually(lambda: not (self.builders() or self.secrets()))
        assert not (self.hosts() or self._ours(DAEMON_SET) or self.config_map())
        assert not (self.allocations() or self.allocations("allocatedRanges"))
        assert not any(map(self.values, self.nodes))
        assert not any("wherry.dev/builder" in self.labels(node) for node in self.nodes)
        assert not self.harm()


host_pool = partial(node_pool, kind=Rack)

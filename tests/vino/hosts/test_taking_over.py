"""From objects that are written as the source code of upstream's last revision leaves them."""

import pytest
import yaml

from tests.support.vino_hosts import PASSWORD
from tests.support.waiting import eventually
from wherry_lab.kinds import NODE, SECRET
from wherry_lab.objects import holds
from wherry_lab.parts.metal3 import BARE_METAL_HOST
from wherry_lab.parts.vino import DAEMON_SET, IP_POOL, RUNTIME_NAMESPACE, VALUES, VINO

pytestmark = pytest.mark.slow


def create(rack, resource, name, **fields):
    metadata = {"namespace": RUNTIME_NAMESPACE, "name": name}
    return rack.api.create(resource, {"metadata": metadata, **fields})


def as_upstream_left_it(rack, count):
    """It served the second node first, so no address is the one that wherry would give."""
    octets, ips, blocks, hosts = rack.octets, [], [], {}
    first_mac = f"0a:00:00:00:{int(octets.partition('.')[2]):02x}"

    def allocate(key):
        mac = f"{first_mac}:{len(ips):02x}"
        ips.append({"allocatedTo": key, "ip": f"{octets}.0.{10 + len(ips)}", "mac": mac})
        return mac

    for place, node in reversed(list(enumerate(rack.nodes))):
        allocate(node)
        start = f"{octets}.{4 + place}"
        blocks.append({"allocatedTo": node, "start": f"{start}.0", "stop": f"{start}.15"})
        ip, domains = rack.api.get(NODE, None, node)["status"]["addresses"][0]["address"], []
        for index in range(count):
            name, domain = rack.host_name(place, index), f"worker-{index}"
            mac = allocate(f"{name}/management")
            domains.append({"name": domain, "role": "worker", "interfaces": [{"macAddress": mac}]})
            hosts[name] = f"redfish+http://{ip}:8000/redfish/v1/Systems/{domain}", mac
        values = {"configuration": {"cpuExclude": "0-1"}, "networks": [], "domains": domains}
        notes = {"annotations": {VALUES: yaml.safe_dump(values)}}
        rack.api.patch(NODE, None, node, {"metadata": notes})

    pool = {
        "subnet": f"{octets}.0.0/16",
        "ranges": [{"start": f"{octets}.0.10", "stop": f"{octets}.0.99"}],
        "allocatedIPs": ips,
        "allocatedRanges": blocks,
        "macPrefix": f"{first_mac}:00",
        "nextMAC": f"{first_mac}:{len(ips):02x}",
    }
    create(rack, IP_POOL, f"{rack.namespace}-named-by-hand", spec=pool)
    labels = {
        "vino.airshipit.org/cr-name": "vino",
        "vino.airshipit.org/cr-namespace": rack.namespace,
    }
    containers = [{"name": name, "image": "example.com/old"} for name in ("sushy", "vino-builder")]
    pod = {"nodeSelector": {"pool": rack.namespace}, "containers": containers}
    spec = {
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod},
    }
    create(rack, DAEMON_SET, f"{rack.namespace}-vino", spec=spec)
    eventually(lambda: sum(holds(pod, "Ready") for pod in rack.builders().values()) == 2)
    for name, (address, mac) in hosts.items():
        login = {"username": "admin", "password": "outdated"}
        create(rack, SECRET, f"{name}-credentials", stringData=login)
        create(rack, SECRET, f"{name}-network-data", stringData={"networkData": "links: []"})
        bmc = {"address": address, "credentialsName": f"{name}-credentials"}
        spec = {"online": False, "bmc": bmc, "bootMACAddress": mac}
        create(
            rack, BARE_METAL_HOST, name, spec=spec | {"rootDeviceHints": {"deviceName": "/dev/vda"}}
        )
    eventually(lambda: all("status" in host for host in rack.hosts().values()))


def test_pools_and_hosts_are_taken_over_as_they_are(rack):
    as_upstream_left_it(rack, count=2)
    rack.use(rack.host_name())

    def facts():
        hosts = [(host["metadata"]["uid"], host["spec"]) for host in rack.hosts().values()]
        return hosts, [(pool["metadata"]["name"], pool["spec"]) for pool in rack.pools()]

    before = facts()
    rack.apply(count=1)
    rack.ready("2 of 2 hosts", "hosts that the spec does not ask for: 2")
    assert facts() == before
    assert rack.secret(f"{rack.host_name()}-credentials")["password"] == PASSWORD
    domain = rack.lab.vino.domains(rack.nodes[0])["worker-0"]
    assert domain["bootMACAddress"] == rack.hosts()[rack.host_name()]["spec"]["bootMACAddress"]

    rack.release(rack.host_name())
    rack.delete()
    rack.assert_nothing_is_left()


@pytest.mark.long
def test_a_vino_that_was_deleted_before_the_takeover_spares_its_host_in_use(rack):
    as_upstream_left_it(rack, count=1)
    rack.use(rack.host_name())
    rack.lab.process("starter").kill()
    held = rack.metadata("vino", finalizers=["vino.airshipit.org"])
    rack.api.create(VINO, held | {"spec": rack.spec()})
    rack.api.delete(VINO, rack.namespace, "vino")
    rack.lab.start("starter")
    rack.reaches("Stalled", "is in use")
    assert len(rack.builders()) == 2
    rack.release(rack.host_name())
    eventually(lambda: rack.vino() is None)
    rack.assert_nothing_is_left()


@pytest.mark.long
def test_a_strangers_host_of_the_same_name_is_reported_and_survives(rack):
    name = rack.host_name()
    create(
        rack, BARE_METAL_HOST, name, spec={"online": True, "bootMACAddress": "0e:00:00:00:00:01"}
    )
    eventually(lambda: "status" in rack.hosts()[name])
    before = rack.hosts()[name]
    rack.apply()
    rack.reaches("Stalled", f"{name} has the boot MAC 0e:00:00:00:00:01", "1 of 2 hosts")
    rack.delete()
    assert rack.hosts() == {name: before} and not rack.allocations()


def test_a_host_that_upstream_left_over_keeps_its_bmc_when_its_node_is_dropped(rack):
    as_upstream_left_it(rack, count=2)
    name, (kept, dropped) = rack.host_name(1, 1), rack.nodes
    rack.use(name)
    rack.apply(count=1)
    rack.ready("2 of 2 hosts")
    rack.apply(count=1, nodeSelector={"matchLabels": {"kubernetes.io/hostname": kept}})
    rack.ready("1 of 1 hosts")
    assert rack.values(dropped) and dropped in [one["allocatedTo"] for one in rack.allocations()]
    rack.release(name)
    rack.delete()
    rack.assert_nothing_is_left()


def test_a_left_over_host_is_not_deleted_through_the_bmc_of_another_vinos_vm(rack):
    as_upstream_left_it(rack, count=1)
    name, moved = rack.host_name(1), rack.nodes[1]
    rack.label(moved, pool=None)
    eventually(lambda: len(rack.builders()) == 1)
    rack.apply("other", nodeSelector={"matchLabels": {"kubernetes.io/hostname": moved}})
    rack.ready("1 of 1 hosts", name="other")
    rack.apply()
    rack.ready("1 of 1 hosts")
    rack.delete()
    assert name in rack.hosts() and not rack.harm()
    rack.api.delete(BARE_METAL_HOST, RUNTIME_NAMESPACE, name)


def test_a_new_login_reaches_the_hosts_that_the_spec_no_longer_asks_for(rack):
    as_upstream_left_it(rack, count=3)
    rack.apply(count=2)
    rack.ready("4 of 4 hosts")
    surplus, left_over = rack.host_name(0, 1), rack.host_name(0, 2)
    rack.use(surplus)
    rack.apply(count=1, bmcCredentials={"username": "admin", "password": "new"})
    rack.reaches("Stalled", f"{surplus} is in use")
    for name in (surplus, left_over):
        assert rack.secret(f"{name}-credentials")["password"] == "new"
    rack.release(surplus)
    rack.delete()
    rack.assert_nothing_is_left()

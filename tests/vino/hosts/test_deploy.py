"""What a Vino with hosts makes, and that edits reach it."""

import json

import jsonschema
import pytest
import yaml

from tests.support.files import EXAMPLES
from tests.support.needs import need_upstream, upstream_documents
from tests.support.objects import events, holds
from tests.support.runs import history_bytes, on_run
from tests.support.vino import Pool, from_template, template
from tests.support.vino_hosts import PASSWORD, Rack, host_pool, network, vm_set
from tests.support.waiting import eventually
from wherry_lab.kinds import CONFIG_MAP, NAMESPACE, NODE
from wherry_lab.parts.metal3 import BARE_METAL_HOST
from wherry_lab.parts.vino import IP_POOL, RUNTIME_NAMESPACE, VALUES, VINO, WORKERS

SAMPLES = "migration/vino/2021-07"


def test_each_vm_gets_a_host_and_the_password_stays_in_secrets(rack):
    routes = [{"network": "0.0.0.0", "netmask": "0.0.0.0", "gateway": "$vinobridge"}]
    rack.apply(
        networks=[network(rack.octets, routes=routes)],
        nodes=[vm_set(bmhLabels={"role": "worker"}, enableVNC=True, diskDrives=[{"name": "a"}])],
        nodeLabelKeysToCopy=["pool", "absent"],
    )
    vino = rack.ready("2 of 2 hosts")
    rack.assert_has_hosts(2)
    status, host = vino["status"], rack.hosts()[rack.host_name()]
    assert (status["hosts"], status["ignoredFields"]) == (2, ["nodes.diskDrives"])
    assert holds(vino, "BMHReady") and not holds(vino, "PoolNearlyFull")
    assert host["spec"]["online"] is False
    labels = host["metadata"]["labels"]
    assert (labels["role"], labels["pool"], labels.get("absent")) == (
        "worker",
        rack.namespace,
        None,
    )
    assert rack.secret(f"{rack.host_name()}-credentials")["password"] == PASSWORD

    values = [rack.values(node) for node in rack.nodes]
    gateways = [one["networks"][0]["routes"][0]["gateway"] for one in values]
    assert gateways == [f"{rack.octets}.0.10", f"{rack.octets}.0.12"]
    assert values[0]["domains"][0]["vncPassword"]
    assert PASSWORD not in json.dumps([values, status, rack.builders(), rack.config_map()])
    recorded = history_bytes(rack.lab, status["workflowId"])
    assert b"cpuExclude" in recorded and PASSWORD.encode() not in recorded


@pytest.mark.slow
def test_edits_reach_the_hosts_but_not_the_fields_of_their_consumer(rack):
    rack.apply(nodes=[vm_set(bmhLabels={"old": "label"})])
    rack.ready()
    rack.assert_has_hosts(2)
    name, pods = rack.host_name(), rack.builders().keys()
    taken = rack.use(name)
    eventually(lambda: rack.vino()["status"]["hostsInUse"] == 1)

    edited = vm_set(bmhLabels={"new": "label"}, rootDeviceName="/dev/sda")
    rack.apply(nodes=[edited])
    rack.ready()
    assert rack.builders().keys() == pods
    assert rack.hosts()[name]["metadata"]["labels"].keys() & {"old", "new"} == {"new"}
    assert rack.hosts()[rack.host_name(1)]["spec"]["rootDeviceHints"] == {"deviceName": "/dev/sda"}

    rack.apply(nodes=[edited | {"count": 2}], bmcCredentials={"username": "a", "password": "new"})
    rack.ready("4 of 4 hosts")
    rack.assert_has_hosts(4)
    assert rack.hosts()[name]["spec"] == taken["spec"]
    assert rack.secret(f"{name}-credentials")["password"] == "new"
    metadata = rack.secrets()[f"{name}-credentials"]["metadata"]
    assert metadata["labels"]["environment.metal3.io"] and metadata["ownerReferences"]


@pytest.mark.slow
@pytest.mark.long
def test_a_new_node_is_served_and_what_is_deleted_by_hand_comes_back(rack):
    rack.apply()
    rack.ready()
    pods, values = rack.builders().keys(), rack.values(rack.nodes[0])
    rack.add_node()
    rack.ready("3 of 3 hosts")
    assert pods < rack.builders().keys()
    rack.assert_has_hosts(3)

    before = rack.hosts()[rack.host_name()]
    rack.api.delete(BARE_METAL_HOST, RUNTIME_NAMESPACE, rack.host_name())
    uid = before["metadata"]["uid"]
    eventually(lambda: rack.hosts().get(rack.host_name(), before)["metadata"]["uid"] != uid)
    assert rack.hosts()[rack.host_name()]["spec"] == before["spec"]

    rack.api.patch(NODE, None, rack.nodes[0], {"metadata": {"annotations": {VALUES: "{}"}}})
    eventually(lambda: rack.values(rack.nodes[0]) == values)
    # Its builder may have read the wrong values. The other builders have not.
    eventually(lambda: len(pods & rack.builders().keys()) == 1)
    rack.ready()


@pytest.mark.slow
def test_nodes_that_cannot_be_served_do_not_stop_the_others(rack):
    rack.add_node()
    rack.api.patch(NODE, None, rack.nodes[0], {"status": {"addresses": None}}, "status")
    small = network(rack.octets, staticAllocationStop=f"{rack.octets}.0.12")
    rack.apply(networks=[small])
    words = f"node {rack.nodes[0]}: it has no InternalIP", f"node {rack.nodes[2]}: IPAM range"
    vino = rack.reaches("Stalled", *words, "is exhausted", "1 of 3 hosts")
    rack.assert_has_hosts(1)
    assert len(rack.allocations()) == 2
    assert holds(vino, "PoolNearlyFull") and vino["status"]["pools"][0]["freeAddresses"] == 1
    assert "PoolNearlyFull" in [one["reason"] for one in events(rack.lab, rack.namespace, "vino")]


@pytest.mark.slow
@pytest.mark.long
def test_vinos_that_race_for_one_subnet_get_different_addresses(rack):
    names = [f"vino{number}" for number in range(2)]
    for number, (name, node) in enumerate(zip(names, rack.nodes, strict=True)):
        spelling = network(rack.octets, subnet=f"{rack.octets}.{number}.0/16")
        selector = {"matchLabels": {"kubernetes.io/hostname": node}}
        rack.apply(name, count=3, networks=[spelling], nodeSelector=selector)
    for name in names:
        rack.ready("3 of 3 hosts", name=name)
    given = rack.allocations()
    assert len({one["ip"] for one in given}) == len({one["mac"] for one in given}) == 8
    assert len({one["start"] for one in rack.allocations("allocatedRanges")}) == 2

    values = rack.values(rack.nodes[0])
    rack.apply("third")
    rack.reaches("Stalled", f"belongs to Vino {rack.namespace}/vino0", name="third")
    assert len(rack.builders()) == 2
    rack.delete("third")
    assert (rack.values(rack.nodes[0]), rack.allocations()) == (values, given)


@pytest.mark.slow
@pytest.mark.long
def test_what_is_missing_is_named_and_libvirt_alone_runs_until_it_is_there(rack):
    rack.api.apply(VINO, rack.metadata("vino") | {"spec": Pool.spec(rack)})
    rack.ready()
    rack.put_template(template())
    rack.apply(**from_template())
    rack.reaches("Stalled", "no container named sushy")
    rack.apply(bmcCredentials={"secretRef": {"name": "late"}})
    rack.reaches("Stalled", f"Secret {rack.namespace}/late does not exist")
    assert rack.daemon_set() and not (rack.pools() or rack.secrets())
    rack.put_secret("late", username="admin", password=PASSWORD)
    rack.ready("2 of 2 hosts")
    assert rack.daemon_set() is None


@pytest.mark.slow
def test_an_idle_vino_costs_no_run(rack):
    rack.apply()
    workflow_id = rack.ready()["status"]["workflowId"]
    rack.assert_has_hosts(2)

    def last_run():
        on_run(rack.lab, workflow_id, lambda run: run.result())
        return on_run(rack.lab, workflow_id, lambda run: run.describe()).run_id

    def make_noise():
        """Returns once the starter has passed on a later change of the same kinds."""
        beat = {"status": {"nodeInfo": {"bootID": next(beats)}}}
        rack.api.patch(NODE, None, rack.nodes[0], beat, "status")
        polled = {"status": {"errorMessage": next(beats)}}
        rack.api.patch(BARE_METAL_HOST, RUNTIME_NAMESPACE, rack.host_name(), polled, "status")
        with host_pool(rack.lab, other_namespace(rack), size=1) as other:
            other.apply()
            other.ready()

    beats = map(str, range(10))
    make_noise()
    settled = last_run()
    make_noise()
    assert last_run() == settled


def other_namespace(rack):
    created = rack.api.create(NAMESPACE, {"metadata": {"generateName": "t-"}})
    return created["metadata"]["name"]


@pytest.mark.slow
@pytest.mark.parametrize(("file", "hosts"), [("vino_cr", 2), ("vino_cr_4_workers_1_cp", 10)])
def test_upstreams_samples_apply_unchanged(lab, file, hosts):
    default = Rack(lab, "default")
    default.nodes, default.octets = list(WORKERS), "192.168"
    key = RUNTIME_NAMESPACE, "vino-daemonset-template"
    labs = lab.api.get(CONFIG_MAP, *key)["data"]
    theirs = need_upstream(f"{SAMPLES}/daemonset-template.yaml").read_text()
    lab.api.patch(CONFIG_MAP, *key, {"data": {"template": theirs}})
    paths = (need_upstream(f"{SAMPLES}/{name}.yaml") for name in (file, "network-template-secret"))
    files = [f"--filename={path}" for path in paths]
    try:
        lab.kubectl("apply", *files)
        default.ready(f"{hosts} of {hosts} hosts", name="vino-test-cr")
        default.assert_has_hosts(hosts)
        (pool,), (crd,) = (
            default.pools(),
            upstream_documents(f"{SAMPLES}/airship.airshipit.org_ippools.yaml"),
        )
        assert pool["metadata"]["name"] == "ippool-192-168-2-0-20"
        jsonschema.validate(pool, crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"])
        data = default.secret("default-vino-test-cr-worker-1-master-0-network-data")["networkData"]
        (link,), (address,) = yaml.safe_load(data).values()
        assert "ethernet_mac_address: 52:54:00:06:00:01" in data and link["mtu"] == 1500
        assert (address["ip_address"], address["netmask"]) == ("192.168.2.11", "255.255.240.0")
    finally:
        lab.kubectl("delete", "--timeout=120s", *files)
        lab.api.patch(CONFIG_MAP, *key, {"data": labs})
        lab.api.delete(IP_POOL, RUNTIME_NAMESPACE, "ippool-192-168-2-0-20")
    default.assert_nothing_is_left()


@pytest.mark.slow
def test_the_example_applies_unchanged(lab):
    file = str(EXAMPLES / "vino-hosts.yaml")
    lab.kubectl("apply", "-f", file)
    lab.kubectl("wait", "--for=condition=Ready", "--timeout=120s", "vino/rack")
    assert len(Rack(lab, "default").hosts()) == 6
    lab.kubectl("delete", "--timeout=120s", "-f", file)


@pytest.mark.slow
def test_a_node_without_addresses_does_not_hold_up_an_edit(rack):
    rack.api.patch(NODE, None, rack.nodes[0], {"status": {"addresses": None}}, "status")
    rack.apply()
    rack.reaches("Stalled", "no InternalIP", "1 of 2 hosts")
    rack.apply(count=2)
    rack.reaches("Stalled", "no InternalIP", "2 of 4 hosts")
    rack.assert_has_hosts(2)


@pytest.mark.slow
def test_a_selector_that_matches_nothing_is_named_until_a_node_matches(rack):
    rack.apply(nodeSelector={"matchLabels": {"late": rack.namespace}})
    vino = rack.reaches("Stalled", f"no node matches the selector late={rack.namespace}")
    assert "wherry.dev" not in vino["status"]["message"]
    rack.label(rack.nodes[0], late=rack.namespace)
    rack.ready("1 of 1 hosts")


@pytest.mark.slow
def test_two_vms_whose_hosts_would_have_one_name_do_not_share_an_address(rack):
    first, second = rack.nodes[0], rack.add_node(f"{rack.nodes[0]}-big")
    rack.apply(nodes=[vm_set(), vm_set(name="big-worker")])
    vino = rack.reaches("Stalled")
    domains = [one for node in rack.nodes for one in (rack.values(node) or {}).get("domains", [])]
    assert len({one["bootMACAddress"] for one in domains}) == len(domains) == 4
    assert f"node {second}: " in vino["status"]["message"]
    assert f"of a VM on node {first}" in vino["status"]["message"]

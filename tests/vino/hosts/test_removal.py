"""Hosts go first, and never one that is in use."""

import pytest

from tests.support.vino_hosts import network
from tests.support.waiting import eventually
from wherry_lab.parts.vino import IP_POOL, RUNTIME_NAMESPACE, VINO

pytestmark = pytest.mark.slow


@pytest.fixture
def rack(rack):
    rack.apply()
    rack.ready()
    rack.assert_has_hosts(2)
    return rack


def test_deletion_waits_for_a_host_in_use_and_then_for_metal3(rack):
    name, pods, allocations = rack.host_name(), rack.builders().keys(), rack.allocations()
    rack.use(name)
    rack.api.delete(VINO, rack.namespace, "vino")
    rack.reaches("Stalled", f"{name} is in use by Metal3Machine cp-0")
    eventually(lambda: list(rack.hosts()) == [name])

    rack.lab.metal3.wipe_slowly(RUNTIME_NAMESPACE, name)
    rack.release(name)
    rack.reaches("Reconciling", f"Metal3 to delete {name}")
    assert (rack.builders().keys(), rack.allocations()) == (pods, allocations)
    assert rack.values(rack.nodes[0]) and f"{name}-network-data" in rack.secrets()

    rack.lab.metal3.wipe_slowly(RUNTIME_NAMESPACE, name, False)
    eventually(lambda: rack.vino() is None)
    rack.assert_nothing_is_left()
    assert "finalizers" not in rack.pools()[0]["metadata"]


def test_a_node_that_is_no_longer_selected_keeps_its_bmc_until_its_hosts_are_gone(rack):
    name, (kept, dropped) = rack.host_name(1), rack.nodes
    rack.use(name)
    rack.apply(nodeSelector={"matchLabels": {"kubernetes.io/hostname": kept}})
    rack.reaches("Stalled", f"{name} is in use", "2 of 2 nodes")
    assert rack.values(dropped) and len(rack.allocations()) == 4
    rack.release(name)
    rack.ready("1 of 1 hosts", "1 of 1 nodes")
    rack.assert_has_hosts(1)
    assert not rack.values(dropped) and len(rack.allocations()) == 2


def test_an_orphaning_delete_keeps_the_hosts_and_a_new_vino_finds_them(rack):
    hosts, pods = rack.hosts(), rack.builders().keys()
    rack.delete(propagationPolicy="Orphan")
    rack.apply()
    rack.ready("2 of 2 hosts")
    assert (rack.hosts(), rack.builders().keys()) == (hosts, pods)


def test_no_address_changes_when_the_pool_is_lost_or_the_spec_would_move_a_host(rack):
    values, (pool,) = rack.values(rack.nodes[0]), rack.pools()
    rack.apply(bmcCredentials=None)
    rack.reaches("Stalled", "bmcCredentials is required")
    rack.apply(networks=[network("172.20")])
    rack.reaches("Stalled", "has the boot MAC", "left alone")
    assert rack.values(rack.nodes[0]) == values
    rack.apply()
    rack.ready()

    key = RUNTIME_NAMESPACE, pool["metadata"]["name"]
    rack.api.delete(IP_POOL, *key)
    assert rack.pools(), "its finalizer keeps it"
    rack.api.patch(IP_POOL, *key, {"metadata": {"finalizers": None}})
    rack.reaches("Stalled", "restore the pool")
    assert rack.values(rack.nodes[0]) == values and not rack.pools()
    rack.api.create(
        IP_POOL,
        {"metadata": dict(zip(("namespace", "name"), key, strict=True)), "spec": pool["spec"]},
    )
    rack.ready()
    rack.assert_has_hosts(2)

"""Hosts go first, and never one that is in use."""

import asyncio
from types import SimpleNamespace

import pytest

from activities.vino.removal import delete_hosts
from tests.support.vino_hosts import Rack, network
from tests.support.waiting import eventually
from wherry.contracts.vino_hosts import HostsInput
from wherry.errors import Permanent
from wherry.resources.kind import ObjectRef
from wherry_lab.kinds import NODE
from wherry_lab.lab import Lab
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


def test_a_builder_comes_back_while_a_host_in_use_holds_up_the_deletion(rack):
    name = rack.host_name()
    rack.use(name)
    rack.api.delete(VINO, rack.namespace, "vino")
    rack.reaches("Stalled", f"{name} is in use")
    rack.label(rack.nodes[0], **{"wherry.dev/builder": None})
    eventually(lambda: "wherry.dev/builder" in rack.labels(rack.nodes[0]))
    rack.release(name)
    eventually(lambda: rack.vino() is None)
    rack.assert_nothing_is_left()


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


@pytest.mark.long
def test_an_orphaning_delete_keeps_the_hosts_and_a_new_vino_finds_them(rack):
    hosts, pods = rack.hosts(), rack.builders().keys()
    rack.delete(propagationPolicy="Orphan")
    rack.apply()
    rack.ready("2 of 2 hosts")
    assert (rack.hosts(), rack.builders().keys()) == (hosts, pods)


@pytest.mark.long
def test_no_host_is_harmed_by_a_bad_edit_or_a_lost_pool(rack):
    values, (pool,), hosts = rack.values(rack.nodes[0]), rack.pools(), rack.hosts()
    rack.apply(nodeSelector={"matchLabels": {"pool": "a-typo"}})
    rack.reaches("Stalled", "no node matches")
    rack.api.patch(VINO, rack.namespace, "vino", {"spec": {"bmcCredentials": None}})
    rack.reaches("Stalled", "bmcCredentials is required")
    rack.apply(networks=[network("172.20")])
    rack.reaches("Stalled", "has the boot MAC", "left alone")
    assert rack.values(rack.nodes[0]) == values
    rack.apply()
    rack.ready()
    assert rack.hosts() == hosts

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


async def test_a_step_from_a_stale_history_deletes_nothing(rack, kube):
    earlier = rack.vino()
    rack.apply(count=2)
    await asyncio.to_thread(rack.ready, "4 of 4 hosts")
    target = {"owner": ObjectRef.of(earlier), "namespace": rack.namespace, "name": "vino"}
    for stale in ({"generation": earlier["metadata"]["generation"]}, {"removing": True}):
        with pytest.raises(Permanent, match="was changed or removed"):
            await delete_hosts.function(SimpleNamespace(kube=kube), HostsInput(**target, **stale))
    rack.assert_has_hosts(4)


@pytest.mark.long
def test_without_metal3_nothing_is_made_and_the_vino_can_be_deleted():
    with Lab.temporary("kubelet") as lab:
        rack = Rack(lab, "default")
        rack.add_node()
        rack.apply()
        rack.reaches("Stalled", "install Metal3")
        assert not (rack.pools() or rack.secrets() or rack.builders())
        rack.delete()


def test_a_node_that_loses_its_label_keeps_its_builder_until_its_hosts_are_gone(rack):
    rack.apply(count=2)
    rack.ready("4 of 4 hosts")
    rack.assert_has_hosts(4)
    name, dropped, pods = rack.host_name(1), rack.nodes[1], rack.builders().keys()
    rack.use(name)
    rack.label(dropped, pool=None)
    rack.reaches("Stalled", f"{name} is in use")
    eventually(lambda: rack.host_name(1, 1) not in rack.hosts())
    assert not rack.harm() and rack.builders().keys() == pods
    rack.release(name)
    rack.ready("2 of 2 hosts", "1 of 1 nodes")
    eventually(lambda: len(rack.builders()) == 1)
    assert not rack.harm() and rack.builders().keys() < pods


def test_a_node_that_registers_anew_is_not_given_away_while_a_host_is_on_it(rack):
    name, moved = rack.host_name(1), rack.nodes[1]
    rack.use(name)
    addresses = rack.api.get(NODE, None, moved)["status"]["addresses"]
    rack.api.delete(NODE, None, moved)
    rack.reaches("Stalled", f"{name} is in use")
    rack.lab.kubelet.add_node(moved, {"other": rack.namespace}, addresses=addresses)
    selector = {"matchLabels": {"other": rack.namespace}}
    rack.apply("other", nodeSelector=selector, networks=[network("172.21")])
    rack.reaches("Stalled", f"belongs to Vino {rack.namespace}/vino", name="other")
    assert len(rack.hosts()) == 2


def test_another_vino_does_not_give_out_the_addresses_of_a_lost_pool(rack):
    (pool,), spare = rack.pools(), f"{rack.namespace}-spare"
    key = RUNTIME_NAMESPACE, pool["metadata"]["name"]
    rack.api.delete(IP_POOL, *key)
    rack.api.patch(IP_POOL, *key, {"metadata": {"finalizers": None}})
    rack.reaches("Stalled", "restore the pool")
    rack.label(rack.add_node(spare), pool=spare)
    rack.apply("other", nodeSelector={"matchLabels": {"pool": spare}})
    rack.reaches("Stalled", rack.host_name(), "restore the pool", name="other")
    assert not rack.pools()

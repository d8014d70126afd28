"""What is ours is adopted and removed; the rest is left alone."""

import pytest

from tests.support.objects import events
from tests.support.runs import on_run
from tests.support.vino import from_template, template
from tests.support.waiting import eventually
from wherry_lab.kinds import CONFIG_MAP
from wherry_lab.parts.vino import DAEMON_SET, VINO


def stranger(pool, name="vino", **spec):
    manifest = template(**spec) | pool.metadata(name)
    manifest["spec"]["template"]["spec"]["nodeSelector"] = {"pool": pool.namespace}
    return manifest


def as_upstream_left_it(pool):
    daemon_set = stranger(pool)
    volume = {"name": "vino-spec", "configMap": {"name": "vino"}}
    daemon_set["spec"]["template"]["spec"]["volumes"] = [volume]
    pool.put_template("old: spec", name="vino", key="vino-spec")
    return pool.api.create(DAEMON_SET, daemon_set)


def test_deletion_removes_everything_and_ends_the_run_well(pool):
    pool.apply()
    workflow_id = pool.ready()["status"]["workflowId"]
    pool.delete()
    assert pool.daemon_set() is pool.config_map() is None
    eventually(lambda: not pool.pods())
    assert on_run(pool.lab, workflow_id, lambda run: run.result())["outcome"] == "Removed"
    assert "ReconciliationFailed" not in [
        e["reason"] for e in events(pool.lab, pool.namespace, "vino")
    ]


def test_upstreams_finalizer_goes_though_nothing_was_ever_made(pool):
    held = pool.metadata("vino", finalizers=["vino.airshipit.org"])
    broken = {"daemonSetOptions": {"namespacedName": {"name": "absent"}}}
    pool.api.create(VINO, held | {"spec": broken})
    pool.delete()
    assert pool.config_map() is None


def test_an_orphaning_delete_keeps_libvirt_and_a_new_vino_adopts_it(pool):
    pool.apply()
    pool.ready()
    pods = pool.pods().keys()
    pool.delete(propagationPolicy="Orphan")
    pool.apply()
    pool.ready()
    assert pool.pods().keys() == pods


def test_a_vino_does_not_take_back_what_was_orphaned_from_it(pool):
    """As when the garbage collector cuts the DaemonSet loose in the middle of a pass."""
    pool.apply()
    pool.ready()
    pool.api.patch(DAEMON_SET, pool.namespace, "vino", {"metadata": {"ownerReferences": None}})
    pool.apply(**from_template())
    pool.put_template(template())
    pool.ready()
    assert "ownerReferences" not in pool.daemon_set()["metadata"]


def test_upstreams_objects_are_adopted_in_place(pool):
    before = as_upstream_left_it(pool)
    vino = pool.apply()
    pool.ready()
    for obj in (pool.daemon_set(), pool.config_map()):
        assert obj["metadata"]["ownerReferences"][0]["uid"] == vino["metadata"]["uid"]
    assert pool.daemon_set()["metadata"]["uid"] == before["metadata"]["uid"]
    assert "nodeSelector" in pool.config_map()["data"]["vino-spec"]
    pool.delete()
    assert pool.daemon_set() is pool.config_map() is None


@pytest.mark.slow
def test_taking_over_a_vino_that_upstream_calls_ready_and_one_that_it_cannot_delete(pool):
    pool.lab.process("starter").kill()
    as_upstream_left_it(pool)
    for name in ("vino", "stuck"):
        held = pool.metadata(name, finalizers=["vino.airshipit.org"])
        pool.api.create(VINO, held | {"spec": pool.spec()})
    ready = {"type": "Ready", "status": "True", "observedGeneration": 1}
    pool.api.patch(VINO, pool.namespace, "vino", {"status": {"conditions": [ready]}}, "status")
    pool.put_template("half: deleted", name="stuck", key="vino-spec")
    pool.api.delete(VINO, pool.namespace, "stuck")
    pool.lab.start("starter")
    eventually(lambda: pool.daemon_set()["metadata"].get("ownerReferences"))
    eventually(lambda: pool.vino("stuck") is None)
    assert pool.config_map("stuck") is None


def test_a_strangers_daemon_set_is_reported_and_survives(pool):
    before = pool.api.create(DAEMON_SET, stranger(pool))
    pool.apply()
    pool.reaches("Stalled", f"DaemonSet {pool.namespace}/vino belongs to something else")
    pool.delete()
    assert pool.daemon_set()["spec"] == before["spec"]
    assert pool.config_map() is None


def test_a_template_with_the_vinos_name_is_not_overwritten(pool):
    before = pool.put_template(template(), name="vino")
    pool.apply(**from_template("vino"))
    vino = pool.reaches("Stalled", "Could not reconcile ConfigMap: ", "left alone")
    assert "configMapReady" not in vino["status"]
    assert pool.config_map() == before
    pool.apply()
    pool.api.delete(CONFIG_MAP, pool.namespace, "vino")
    pool.ready()


def test_no_second_libvirt_starts_beside_the_last_revisions(pool):
    rival = stranger(pool, f"{pool.namespace}-vino")
    mark = {"vino.airshipit.org/cr-name": "vino"}
    rival["spec"]["selector"]["matchLabels"] |= mark
    rival["spec"]["template"]["metadata"]["labels"] |= mark
    pool.api.create(DAEMON_SET, rival)
    pool.apply()
    pool.reaches("Stalled", "already runs libvirt", "WHERRY_VINO_NAMESPACE")
    assert pool.daemon_set() is None
    pool.api.delete(DAEMON_SET, pool.namespace, rival["metadata"]["name"])
    pool.ready()


def test_a_name_too_long_for_a_label_works(pool):
    pool.apply("v" * 100)
    pool.ready(name="v" * 100)

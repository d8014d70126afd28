"""The transfer pod: what it may do, and when it exists."""

import base64
import json

import pytest

from tests.support.runs import history_bytes
from tests.support.waiting import eventually
from wherry_lab.kinds import NAMESPACE, POD, PVC, RESOURCE_QUOTA, SECRET, VM

pytestmark = pytest.mark.slow


def test_it_is_restricted_and_holds_nothing_worth_stealing(site):
    level = {"pod-security.kubernetes.io/enforce": "restricted"}
    site.api.patch(NAMESPACE, None, site.namespace, {"metadata": {"labels": level}})
    one = site.start_halfway({"transfer": "Direct"})
    (pod,), (secret,) = one.made(POD), one.made(SECRET)
    kinds = {kind for volume in pod["spec"]["volumes"] for kind in volume.keys() - {"name"}}
    assert kinds == {"secret", "persistentVolumeClaim"}
    within_reach = json.dumps(pod) + "".join(
        base64.b64decode(value).decode() for value in secret["data"].values()
    )
    keys = one.journal["direct"]["keys"]
    for text in (site.secret["stringData"]["password"], keys["worker"]["key"], "TEMPORAL"):
        assert text not in within_reach
    assert not any((site.lab.directory / "spools/worker").glob(f"{one.key}*"))
    one.finish()
    assert b"PRIVATE KEY" not in history_bytes(site.lab, one.workflow_id)


def test_no_vm_is_made_while_it_has_the_volumes(site):
    site.lab.containers.misbehave(site.namespace, "never-detaches")
    one = site.start(site.vm(), transfer="Direct")
    one.says("to leave kubevirt-1")
    assert one.made(VM) == []
    site.lab.containers.misbehave(site.namespace)
    one.succeeds()


@pytest.mark.long
def test_one_that_never_goes_keeps_neither_the_source_off_nor_its_locks(site):
    one = site.start_halfway({"transfer": "Direct", "timeouts": {"transferPodSeconds": 15}})
    site.lab.containers.misbehave(site.namespace, "never-detaches")
    site.lab.vsphere.behave(one.vm.name, hold=[])
    one.fails("TimedOut")
    site.lab.containers.misbehave(site.namespace)
    eventually(lambda: not one.made(PVC))
    one.assert_rolled_back()


def test_one_that_the_cluster_would_refuse_is_found_by_preflight(site):
    metadata = {"namespace": site.namespace, "name": "no-pods"}
    site.api.create(RESOURCE_QUOTA, {"metadata": metadata, "spec": {"hard": {"pods": "0"}}})
    eventually(
        lambda: site.api.get(RESOURCE_QUOTA, site.namespace, "no-pods")["status"].get("used")
    )
    one = site.start(site.vm(), transfer="Direct", dryRun=True)
    one.ends()
    findings = {finding["reason"]: finding["message"] for finding in one.status["findings"]}
    assert "exceeded quota" in findings["TransferPodRefused"]


def test_one_without_an_import_is_swept(site):
    one = site.start_halfway({"transfer": "Direct"})
    (pod,) = one.made(POD)
    one.finish()
    metadata = {key: pod["metadata"][key] for key in ("namespace", "name", "labels")}
    site.api.create(POD, {"metadata": metadata, "spec": pod["spec"]})
    eventually(lambda: not one.made(POD))
    one.assert_same_bytes()

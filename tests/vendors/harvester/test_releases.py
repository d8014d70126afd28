"""What each release of Harvester accepts, and its storage's ways."""

import pytest

from wherry_lab.api import ApiError
from wherry_lab.kinds import IMAGE, PVC, RESOURCE_QUOTA, STORAGE_CLASS
from wherry_lab.parts.harvester.part import SETTING
from wherry_lab.parts.storage import DEFAULT_CLASS

pytestmark = pytest.mark.slow

CONCESSIONS = {"TopologyChanged", "StateNotPersistent", "SerialChanged", "NicConnected"}


@pytest.mark.parametrize(
    ("release", "given_up"),
    [
        ("1.4", {"StateNotPersistent", "SerialChanged", "NicConnected"}),
        ("1.5", {"SerialChanged", "NicConnected"}),
        ("1.6", {"TopologyChanged", "SerialChanged"}),
        ("1.8", {"TopologyChanged"}),
    ],
)
def test_a_vm_gives_up_only_what_the_release_refuses(site, release, given_up):
    site.lab.harvester.install(release)
    vm = site.vm(cpus=4, cores_per_socket=2, firmware="efi", tpm=True, nics=[{"connected": False}])
    one = site.start(vm, storageClass="harvester-longhorn")
    one.succeeds()
    domain = one.domain
    lacks = {
        "TopologyChanged": (domain["cpu"]["sockets"], domain["cpu"]["cores"]) == (1, 4),
        "StateNotPersistent": domain["devices"]["tpm"] == {},
        "SerialChanged": "serial" not in domain["firmware"],
        "NicConnected": "state" not in domain["devices"]["interfaces"][0],
    }
    assert (
        {name for name in lacks if lacks[name]} == one.warnings().keys() & CONCESSIONS == given_up
    )


def test_an_unknown_release_gets_names_that_work_on_all(site):
    site.lab.harvester.install("1.5")
    site.api.patch(SETTING, None, "server-version", {"value": "master-1a2b3c4-head"})
    one = site.start(site.vm())
    one.succeeds()
    assert one.made(PVC)[0]["metadata"]["name"] != one.made(IMAGE)[0]["metadata"]["name"]


def test_on_1_5_a_rollback_can_delete_both_claim_and_image(site):
    site.lab.harvester.install("1.5")
    one = site.start(site.vm(), hold="BeforeStart")
    one.says("to be lifted")
    one.edit(cancelled=True)
    one.fails("Cancelled")
    one.assert_rolled_back()


def test_a_default_class_that_is_not_longhorn_is_honoured(site):
    def make_default(name, is_default):
        notes = {"annotations": {DEFAULT_CLASS: str(is_default).lower()}}
        site.api.patch(STORAGE_CLASS, None, name, {"metadata": notes})

    try:
        make_default("harvester-longhorn", False)
        make_default("ceph-block", True)
        one = site.start(site.vm())
        one.succeeds()
    finally:
        make_default("ceph-block", False)
        make_default("harvester-longhorn", True)
    assert site.api.list(PVC, site.namespace)[0]["spec"]["storageClassName"] == "ceph-block"
    assert "ImageIsTheDisk" in one.warnings()


def test_the_wait_for_replicas_is_not_counted_as_the_boot(site):
    site.lab.harvester.slow_replicas(site.namespace, 25)
    patient = site.start(site.vm(), timeouts={"bootSeconds": 10})
    impatient = site.start(site.vm(), timeouts={"bootSeconds": 10, "volumeSeconds": 8})
    patient.says("waiting for Longhorn to copy")
    assert "to all replicas" in impatient.fails("TimedOut")["message"]
    impatient.assert_rolled_back(volumes=1)
    patient.succeeds()


def set_quota(site, **hard):
    hard = {name.replace("_", "."): amount for name, amount in hard.items()}
    metadata = {"namespace": site.namespace, "name": "tight"}
    site.api.apply(RESOURCE_QUOTA, {"metadata": metadata, "spec": {"hard": hard}})


@pytest.mark.parametrize(
    ("hard", "spec", "words"),
    [
        ({"limits_cpu": "1500m"}, {}, "2 of limits.cpu, and ResourceQuota tight has 1.5 left"),
        ({"limits_memory": "2Gi"}, {}, "2.2 GiB of limits.memory"),
        ({"requests_storage": "7Mi"}, {}, "8.0 MiB of requests.storage"),
        ({"requests_storage": "9Mi"}, {"destination": "KubeVirt"}, "16.0 MiB of requests.storage"),
    ],
)
def test_too_small_a_quota_is_found_before_the_shutdown(site, hard, spec, words):
    set_quota(site, **hard)
    assert words in site.start(site.vm(), **spec).is_refused("QuotaExceeded")["message"]


def test_plain_kubevirt_gets_limits_only_where_a_quota_demands_them(site):
    free = site.start(site.vm(), destination="KubeVirt")
    free.succeeds()
    assert free.domain["resources"] == {}
    set_quota(site, limits_cpu="2", requests_cpu="200m")
    capped = site.start(site.vm(), destination="KubeVirt", dryRun=True)
    vm = capped.ends()["status"]["plan"]["virtualMachine"]
    assert vm["spec"]["template"]["spec"]["domain"]["resources"] == {
        "limits": {"cpu": "2", "memory": "2048Mi"},
        "requests": {"cpu": "200m"},
    }


def test_the_stand_in_for_1_4_knows_no_backend(lab, namespace):
    lab.harvester.install("1.4")
    spec = {"displayName": "a", "sourceType": "upload", "backend": "backingimage"}
    with pytest.raises(ApiError, match=r'unknown field "spec\.backend"'):
        lab.api.create(IMAGE, {"metadata": {"namespace": namespace, "name": "a"}, "spec": spec})

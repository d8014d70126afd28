"""Whole imports from a real OpenStack. Each ends by checking that the project is clean."""

import pytest

from tests.support.files import ROOT
from tests.support.marks import long_cases
from tests.support.openstack import ON_OPENSTACK
from tests.support.waiting import eventually
from wherry.util.units import GIB
from wherry_lab.base import dig
from wherry_lab.kinds import IMPORT

pytestmark = ON_OPENSTACK

MIXED = [{}, {}]


def held(site, count):
    eventually(lambda: site.lab.openstack.traffic()["held"] == count)


def kinds(site):
    return sorted(one["kind"] for one in site.leftovers())


def test_the_example_applies_unchanged(bare_site):
    lab = bare_site.lab
    lab.kubectl("apply", "-f", str(ROOT / "examples/openstack-import.yaml"))
    eventually(
        lambda: (
            dig(lab.api.get(IMPORT, "default", "app-01"), "status", "importStatus")
            == "virtualMachineRunning"
        )
    )
    # The project is tidied after success is reported, and before the finalizer goes.
    eventually(lambda: not dig(lab.api.get(IMPORT, "default", "app-01"), "metadata", "finalizers"))
    assert {"name": "app-01", "status": "SHUTOFF"} in lab.state()["openstack"]["servers"]
    assert lab.openstack.leftovers("default") == []


def test_a_volume_booted_server_keeps_its_hardware(bare_site):
    site = bare_site
    site.secret, _ = site.lab.openstack.manifests(site.namespace, application_credential=True)
    vm = site.connect().vm(
        disks=[{}, {}],
        boot="volume",
        networks=["storage", "private"],
        description="the shop",
        keep_image=False,
        flavor={"vcpus": 4, "ram": 768, "extra_specs": {"hw:cpu_cores": "2"}},
        properties={
            "hw_firmware_type": "uefi",
            "os_secure_boot": "optional",
            "hw_disk_bus": "sata",
            "hw_vif_model": "e1000e",
        },
    )
    mapping = [{"sourceNetwork": n, "destinationNetwork": "vlan"} for n in ("private", "storage")]
    one = site.start(vm, virtualMachineName=vm.id, networkMapping=mapping)
    status = one.succeeds()

    assert one.target["metadata"]["name"] == vm.name
    assert one.target["metadata"]["annotations"]["field.cattle.io/description"] == "the shop"
    domain, macs = one.target["spec"]["template"]["spec"]["domain"], one.source["macs"]
    # The lab's Harvester takes one socket only.
    assert (domain["cpu"]["sockets"], domain["cpu"]["cores"]) == (1, 4)
    assert any("2 sockets" in message for message in one.warnings().values())
    assert domain["resources"]["limits"]["memory"] == "768Mi"
    assert domain["firmware"]["uuid"] == vm.id
    assert domain["firmware"]["bootloader"] == {"efi": {"secureBoot": True, "persistent": True}}
    assert [disk["disk"]["bus"] for disk in domain["devices"]["disks"]] == ["sata", "sata"]
    assert [(nic["macAddress"], nic["model"]) for nic in domain["devices"]["interfaces"]] == [
        (macs["storage"], "e1000e"),
        (macs["private"], "e1000e"),
    ]
    for disk in status["diskImportStatus"]:
        assert (disk["diskSize"], disk["sourceDigest"][:7]) == (GIB, "sha512:")


def test_lost_replies_and_a_killed_worker_make_nothing_twice(site):
    vm, cloud = site.vm(disks=MIXED), site.lab.openstack
    requests = ["os-stop", "createImage", "/snapshots", "snapshot_id", "os-volume_upload_image"]
    cloud.misbehave(lose_replies=requests, downloads=["hold", "hold"])
    one = site.start(vm)
    held(site, 2)
    assert cloud.traffic()["repliesToLose"] == []
    assert kinds(site) == ["image", "image", "snapshot", "volume"]
    images = {found["id"] for found in site.leftovers() if found["kind"] == "image"}
    before = len(cloud.traffic()["downloads"])
    site.lab.kill("worker")
    one.succeeds()
    assert {image for image, _ in cloud.traffic()["downloads"][before:]} == images
    assert one.history() == ["on", "asked to shut down", "off"]


def test_deleting_an_import_starts_the_server_and_clears_the_project(site):
    vm, cloud = site.vm(disks=MIXED), site.lab.openstack
    cloud.stall(vm.name, "snapshot")
    cloud.misbehave(downloads=["hold"])
    one = site.start(vm)
    held(site, 1)
    assert kinds(site) == ["image", "image", "snapshot", "volume"]
    one.delete()
    # Nova is still at the root disk, and refuses to start the server until it has given up.
    eventually(lambda: kinds(site) == ["image", "snapshot", "volume"])
    assert one.source["task"] == "image_pending_upload"
    cloud.reset()
    one.is_gone()
    one.assert_rolled_back()


def test_a_cancel_waits_for_a_slow_guest_and_starts_it_again(site):
    vm = site.vm()
    site.lab.openstack.stall(vm.name, "stopping")
    one = site.start(vm, gracefulShutdownTimeoutSeconds=1)
    eventually(lambda: "asked to shut down" in one.history())
    one.run(lambda run: run.cancel())
    eventually(lambda: "to power off" in one.status["message"])
    site.lab.openstack.reset()
    one.fails("Cancelled")
    one.assert_rolled_back()
    assert one.history() == ["on", "asked to shut down", "off", "on"]


@pytest.mark.parametrize(
    ("policy", "status"),
    [("Rollback", "ACTIVE"), *long_cases(("Keep", "SHUTOFF"))],
)
def test_a_failure_leaves_nothing_in_the_project(site, policy, status):
    vm = site.vm()
    site.lab.openstack.misbehave(downloads=["damage"] * 4)
    one = site.start(vm, onFailure=policy)
    assert "does not match Glance's sha512 digest" in one.fails("ChecksumMismatch")["message"]
    assert one.source["status"] == status
    assert site.leftovers() == []

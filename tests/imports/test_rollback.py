"""Imports that fail, or are stopped."""

import pytest

from tests.support.objects import conditions
from tests.support.waiting import eventually
from wherry_lab.kinds import IMAGE, SECRET, VM, VMWARE_SOURCE


@pytest.mark.parametrize("running", [True, False])
def test_deleting_mid_export_restores_the_power_that_we_found(site, running):
    one = site.start(site.vm(disks=[{}, {}], hold=[0], running=running))
    one.is_held(0)
    one.delete()
    one.is_gone()
    one.assert_rolled_back("poweredOn" if running else "poweredOff")


def test_rollback_works_when_source_and_secret_are_deleted_with_the_import(site):
    one = site.start(site.vm(hold=[0]))
    one.is_held(0)
    site.api.delete(SECRET, site.namespace, "lab-vsphere")
    site.api.delete(VMWARE_SOURCE, site.namespace, "lab")
    one.delete()
    one.is_gone()
    one.assert_rolled_back()


def test_rollback_returns_to_the_old_server_after_a_bad_edit_and_a_terminate(site):
    one = site.start(site.vm(hold=[0]))
    one.is_held(0)
    site.api.apply(SECRET, site.secret | {"stringData": {"username": "other", "password": "other"}})
    site.api.patch(VMWARE_SOURCE, site.namespace, "lab", {"spec": {"endpoint": "elsewhere"}})
    one.edit(gate={"notBefore": "2031-01-01T00:00:00Z", "notAfter": "2030-01-01T00:00:00Z"})
    one.terminate()
    one.delete()
    one.is_gone()
    one.assert_rolled_back()


def test_volumes_that_a_person_ran_the_held_vm_on_are_kept(site):
    one = site.start(site.vm(), hold="BeforeStart")
    one.says("to be lifted")
    for strategy in ("Always", "Halted"):
        site.api.patch(VM, site.namespace, one.vm.name, {"spec": {"runStrategy": strategy}})
    one.run(lambda run: run.cancel())
    one.fails("Cancelled")
    one.assert_rolled_back(volumes=1)


def test_cancelling_in_temporal_removes_the_images(site):
    site.lab.harvester.hold(site.namespace)
    one = site.start(site.vm(disks=[{}, {}]))
    one.reaches("diskImageSubmitted")
    assert len(one.made(IMAGE)) == 2
    one.run(lambda run: run.cancel())
    assert "is running at the source" in one.fails("Cancelled")["message"]
    one.assert_rolled_back()


def test_a_guest_that_is_still_shutting_down_is_not_left_off(site):
    one = site.start(site.vm(shutdown="held"))
    eventually(lambda: one.source["shuttingDown"])
    one.run(lambda run: run.cancel())
    eventually(lambda: conditions(one.obj)["Reconciling"]["reason"] == "RollingBack")
    one.says("to shut down")
    site.lab.vsphere.behave(one.vm.name, shutdown="prompt")
    one.fails("Cancelled")
    assert one.history() == ["on", "asked to shut down", "shut down", "on"]


def test_a_shutdown_that_got_through_late_and_unrecorded_is_still_waited_for(site):
    one = site.start(site.vm(shutdown="held"))
    one.says("to shut down")
    # What a worker leaves that meant to ask long ago, and died just after it got through.
    one.edit_journal(shutdownAskedAt="2020-01-01T00:00:00Z", shutdownSentAt=None)
    one.run(lambda run: run.cancel())
    eventually(lambda: one.reasons().get("RollingBack"))
    one.says("to shut down")
    site.lab.vsphere.behave(one.vm.name, shutdown="prompt")
    one.fails("Cancelled")
    assert one.history() == ["on", "asked to shut down", "shut down", "on"]


def test_a_source_that_was_deleted_meanwhile_does_not_hold_up_the_rollback(site):
    site.lab.harvester.hold(site.namespace)
    one = site.start(site.vm())
    one.reaches("diskImageSubmitted")
    site.lab.vsphere.remove_vm(one.vm.name)
    one.run(lambda run: run.cancel())
    assert "was not switched on" in one.fails("Cancelled")["message"]


def test_a_started_target_is_gone_before_the_source_returns_and_its_volumes_stay(site):
    site.lab.kubevirt.misbehave(site.namespace, "never-ready", "never-stops")
    one = site.start(site.vm(), timeouts={"bootSeconds": 2})
    one.says("the source stays off until then")
    assert one.source["powerState"] == "poweredOff"
    site.lab.kubevirt.misbehave(site.namespace)
    assert "these are kept" in one.fails("TimedOut")["message"]
    one.assert_rolled_back(volumes=1)


def test_an_undo_that_fails_is_reported_and_retried(site):
    one = site.start(site.vm(hold=[0], power_on_fails=True))
    one.is_held(0)
    one.delete()
    one.says("too little memory; retrying")
    site.lab.vsphere.behave(one.vm.name, power_on_fails=False)
    one.is_gone()
    one.assert_rolled_back()


@pytest.mark.slow
def test_keep_leaves_everything_until_the_import_is_deleted(site):
    site.lab.harvester.flip(site.namespace, 1000)
    one = site.start(site.vm(), onFailure="Keep")
    assert "nothing was undone" in one.fails("VolumeFailed")["message"]
    spool = site.lab.directory / "spools/worker" / one.key
    assert list(spool.glob("*/data"))
    assert len(one.made(IMAGE)) == 1
    assert one.source["powerState"] == "poweredOff"
    one.delete()
    eventually(lambda: not spool.exists())


def test_a_vm_that_someone_else_made_meanwhile_is_left_alone(site):
    one = site.start(site.vm(hold=[0]))
    one.is_held(0)
    domain = {"devices": {}, "resources": {"limits": {"memory": "1Gi"}}}
    spec = {"runStrategy": "Halted", "template": {"spec": {"domain": domain}}}
    theirs = site.api.create(
        VM, {"metadata": {"namespace": site.namespace, "name": one.vm.name}, "spec": spec}
    )
    site.lab.vsphere.behave(one.vm.name, hold=[])
    one.fails("NameTaken")
    one.assert_rolled_back()
    assert (
        site.api.get(VM, site.namespace, one.vm.name)["metadata"]["uid"]
        == theirs["metadata"]["uid"]
    )


@pytest.mark.slow
def test_a_stream_that_is_always_damaged_fails_the_import(site):
    one = site.start(site.vm(flip=[0] * 10))
    one.fails("ChecksumMismatch")
    assert conditions(one.obj, "importConditions")["VMExportFailed"]["message"].startswith(
        "error exporting VM: "
    )
    assert one.source["downloads"] == [4]
    one.assert_rolled_back()


def test_a_source_that_someone_switched_on_is_left_running(site):
    site.lab.harvester.hold(site.namespace)
    one = site.start(site.vm())
    one.reaches("diskImageSubmitted")
    site.lab.vsphere.switch(one.vm.name, "poweredOn")
    site.lab.harvester.hold(site.namespace, False)
    one.fails("SourceRestarted")
    one.assert_rolled_back()
    assert one.history() == ["on", "asked to shut down", "shut down", "on"]

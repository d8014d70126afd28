"""Imports that meet trouble and finish anyway."""

import signal

import pytest

from tests.support.objects import conditions, events
from tests.support.runs import extra_service, reconfigured
from tests.support.waiting import eventually
from wherry_lab.kinds import IMAGE


def halfway(site, **traits):
    """An import whose second disk is exported, and whose first is stuck in the middle."""
    one = site.start(site.vm(disks=[{}, {}], hold=[0], **traits))
    one.is_held(0)
    one.has_exported(1)
    return one


def finish(one):
    one.lab.vsphere.behave(one.vm.name, hold=[])
    one.succeeds()
    return one.source["downloads"]


@pytest.mark.parametrize(
    "how", [signal.SIGKILL, pytest.param(signal.SIGTERM, marks=pytest.mark.slow)]
)
def test_a_restarted_worker_redoes_only_the_unfinished_disk(site, how):
    one = halfway(site)
    site.lab.process("worker").kill(how)
    site.lab.start("worker")
    assert finish(one) == [2, 1]
    assert one.history() == ["on", "asked to shut down", "shut down"]


@pytest.mark.slow
@pytest.mark.parametrize("server", ["temporal", "apiserver"])
def test_a_server_restart_costs_no_disk(site, server):
    one = halfway(site)
    site.lab.kill(server)
    assert finish(one) == [1, 1]


def test_an_expired_login_redoes_only_the_unfinished_disk(site):
    one = halfway(site)
    site.lab.vsphere.expire_logins()
    assert finish(one) == [2, 1]


def test_a_terminated_run_is_picked_up_and_still_knows_to_power_on(site):
    one = halfway(site)
    first = one.run(lambda run: run.describe()).run_id
    one.terminate()
    eventually(lambda: one.run(lambda run: run.describe()).run_id != first)
    one.delete()
    one.is_gone()
    one.assert_rolled_back()


@pytest.mark.slow
def test_a_terminated_run_is_picked_up_and_finishes(site):
    one = halfway(site)
    one.terminate()
    assert finish(one) == [1, 1]


def test_a_cut_or_damaged_stream_redoes_that_disk_alone(site):
    one = site.start(site.vm(disks=[{}, {}, {}], cut=[0], flip=[2]))
    assert finish(one) == [2, 1, 2]


@pytest.mark.slow
def test_a_lease_is_kept_alive_through_a_stream_that_outlasts_it(site):
    one = site.start(site.vm(lease_seconds=3, rate=200e3))
    assert finish(one) == [1]


@pytest.mark.slow
def test_a_lost_reply_and_an_outage_are_outlasted(site):
    site.lab.vsphere.lose_replies("ShutdownGuest", "ExportVm")
    one = halfway(site)
    site.lab.vsphere.outage(True)
    site.lab.vsphere.behave(one.vm.name, hold=[])
    one.says("retrying")
    site.lab.vsphere.outage(False)
    assert finish(one)[1] == 1


def test_a_failed_image_is_replaced_without_a_new_export(site):
    site.lab.harvester.flip(site.namespace, 4)
    one = site.start(site.vm())
    assert finish(one) == [1]
    failed = conditions({"status": one.status["diskImportStatus"][0]}, "diskConditions")
    assert "checksum differs" in failed["VirtualMachineImageFailed"]["message"]
    assert len(one.made(IMAGE)) == 1


def test_disks_copied_before_the_source_ran_again_are_not_used(site):
    site.lab.harvester.hold(site.namespace)
    one = site.start(site.vm(disks=[{}, {}]))
    one.reaches("diskImageSubmitted")
    one.vm.raws, files = zip(site.disk(), site.disk(), strict=True)
    site.lab.vsphere.switch(one.vm.name, "poweredOn", [{"file": file} for file in files])
    site.lab.vsphere.switch(one.vm.name, "poweredOff")
    site.lab.harvester.hold(site.namespace, False)
    assert finish(one) == [2, 2]
    assert "StaleCopy" in {event["reason"] for event in events(site.lab, site.namespace, one.name)}


@pytest.mark.slow
def test_another_worker_takes_over_and_the_lost_one_sweeps_its_spool(site):
    with reconfigured(site.lab, "worker", worker_lost_seconds=3):
        one = halfway(site)
        site.lab.process("worker").kill()
        with extra_service(site.lab, "worker-2"):
            site.lab.vsphere.behave(one.vm.name, hold=[])
            one.ends()
        assert (site.lab.directory / "spools/worker" / one.key).exists()
    assert finish(one) == [2, 2]

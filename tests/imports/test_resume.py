"""Imports that meet trouble and finish anyway."""

import signal

import pytest

from tests.support.objects import conditions, events
from tests.support.runs import extra_service, reconfigured
from tests.support.waiting import eventually
from wherry_lab.kinds import IMAGE

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_restarted_worker_redoes_only_the_unfinished_disk(site, how):
    one = site.start_halfway()
    site.lab.process("worker").kill(how)
    site.lab.start("worker")
    assert one.finish() == [2, 1]
    assert one.history() == ["on", "asked to shut down", "shut down"]


@pytest.mark.parametrize("server", ["temporal", "apiserver"])
def test_a_server_restart_costs_no_disk(site, server):
    one = site.start_halfway()
    site.lab.kill(server)
    assert one.finish() == [1, 1]


def test_an_expired_login_redoes_only_the_unfinished_disk(site):
    one = site.start_halfway()
    site.lab.vsphere.expire_logins()
    assert one.finish() == [2, 1]


def test_a_terminated_run_is_picked_up_and_still_knows_to_power_on(site):
    one = site.start_halfway()
    first = one.run(lambda run: run.describe()).run_id
    one.terminate()
    eventually(lambda: one.run(lambda run: run.describe()).run_id != first)
    one.delete()
    one.is_gone()
    one.assert_rolled_back()


def test_a_terminated_run_is_picked_up_and_finishes(site):
    one = site.start_halfway()
    one.terminate()
    assert one.finish() == [1, 1]


def test_a_cut_or_damaged_stream_redoes_that_disk_alone(site):
    one = site.start(site.vm(disks=[{}, {}, {}], cut=[0], flip=[2]))
    assert one.finish() == [2, 1, 2]


def test_a_lease_is_kept_alive_through_a_stream_that_outlasts_it(site):
    one = site.start(site.vm(lease_seconds=3, rate=200e3))
    assert one.finish() == [1]


def test_a_lost_reply_and_an_outage_are_outlasted(site):
    site.lab.vsphere.lose_replies("ShutdownGuest", "ExportVm")
    one = site.start_halfway()
    site.lab.vsphere.outage(True)
    site.lab.vsphere.behave(one.vm.name, hold=[])
    one.says("retrying")
    site.lab.vsphere.outage(False)
    assert one.finish()[1] == 1


def test_a_failed_image_is_replaced_without_a_new_export(site):
    site.lab.harvester.flip(site.namespace, 4)
    one = site.start(site.vm())
    assert one.finish() == [1]
    failed = conditions({"status": one.status["diskImportStatus"][0]}, "diskConditions")
    assert "checksum differs" in failed["VirtualMachineImageFailed"]["message"]
    assert len(one.made(IMAGE)) == 1


def test_disks_copied_before_the_source_ran_again_are_not_used(site):
    site.lab.harvester.hold(site.namespace)
    one = site.start(site.vm(disks=[{}, {}]))
    one.reaches("diskImageSubmitted")
    one.run_source_again()
    site.lab.harvester.hold(site.namespace, False)
    assert one.finish() == [2, 2]
    assert "StaleCopy" in {event["reason"] for event in events(site.lab, site.namespace, one.name)}


def test_another_worker_takes_over_and_the_lost_one_sweeps_its_spool(site):
    with reconfigured(site.lab, "worker", worker_lost_seconds=3):
        one = site.start_halfway()
        site.lab.process("worker").kill()
        with extra_service(site.lab, "worker-2"):
            site.lab.vsphere.behave(one.vm.name, hold=[])
            one.ends()
        assert (site.lab.directory / "spools/worker" / one.key).exists()
    assert one.finish() == [2, 2]

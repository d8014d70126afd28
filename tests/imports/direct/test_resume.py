"""Direct transfers that lose their pod or their worker, and finish anyway."""

import os
import signal

import pytest

from tests.support.runs import extra_service
from tests.support.waiting import eventually
from wherry_lab.base import dig
from wherry_lab.guest import MIB
from wherry_lab.kinds import POD

pytestmark = pytest.mark.slow

DIRECT = {"transfer": "Direct"}


@pytest.mark.parametrize("how", ["killed", "evicted", "deleted"])
def test_a_lost_pod_costs_no_download_though_its_unflushed_writes_are_gone(site, how):
    containers, one = site.lab.containers, site.start_halfway(DIRECT)
    containers.misbehave(site.namespace, "never-flushes")
    site.lab.vsphere.behave(one.vm.name, hold=[])
    eventually(lambda: containers.unflushed(site.namespace))
    if how == "deleted":
        site.api.delete(POD, site.namespace, one.made(POD)[0]["metadata"]["name"])
    else:
        containers.kill(site.namespace, evict=how == "evicted")
    one.reports("TransferPodLost")
    containers.misbehave(site.namespace)
    assert one.finish() == [1, 1]


def test_any_worker_takes_over_and_redoes_only_the_unfinished_disk(site):
    one = site.start_halfway(DIRECT)
    site.lab.process("worker").kill()
    with extra_service(site.lab, "worker-2"):
        assert one.finish() == [2, 1]


@pytest.mark.long
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_file_is_read_on_from_the_last_checkpoint(ova_site, how):
    lab, vm = ova_site.lab, ova_site.vm(size=64 * MIB, data=48 * MIB, rate=2 * MIB)
    one = ova_site.start(vm, **DIRECT)
    one.reaches("sourceReady")
    place = eventually(lambda: dig(one.journal, "direct", "volumes", "0", "checkpoint", "position"))
    lab.process("worker").kill(how)
    earlier = len(lab.ova.starts(one.namespace, vm.name))
    lab.ova.behave(one.namespace, vm.name, rate=None)
    lab.start("worker")
    assert one.succeeds()["diskImportStatus"][0]["sourceDigest"]
    assert any(
        place <= start < 48 * MIB for start in lab.ova.starts(one.namespace, vm.name)[earlier:]
    )


@pytest.mark.long
@pytest.mark.parametrize("lost", ["temporal", "apiserver", "run"])
def test_the_streams_outlive(site, lost):
    one = site.start_halfway(DIRECT)
    one.terminate() if lost == "run" else site.lab.kill(lost)
    assert one.finish() == [1, 1]


def test_a_cut_or_damaged_stream_redoes_that_disk_alone(site):
    one = site.start(site.vm(disks=[{}, {}, {}], cut=[0], flip=[2]), **DIRECT)
    assert one.finish() == [2, 1, 2]


def test_nothing_is_left_of_a_copy_from_before_the_source_ran_again(site):
    one = site.start(site.vm(disks=[{}, {}], data=3 * MIB), hold="BeforeStart", **DIRECT)
    one.reports("HeldBeforeStart")
    one.run_source_again()
    one.edit(hold=None)
    assert one.finish() == [2, 2]


@pytest.mark.long
def test_a_frozen_worker_that_wakes_up_spoils_nothing(site):
    one, frozen = site.start_halfway(DIRECT, data=6 * MIB), site.lab.process("worker").pid
    os.killpg(frozen, signal.SIGSTOP)
    try:
        # What waits in its socket is now stale.
        site.lab.vsphere.behave(one.vm.name, hold=[])
        one.run_source_again()
        site.lab.containers.misbehave(site.namespace, "never-detaches")
        with extra_service(site.lab, "worker-2"):
            one.says("to leave kubevirt-1")
            os.killpg(frozen, signal.SIGCONT)
            site.lab.containers.misbehave(site.namespace)
            one.succeeds()
    finally:
        os.killpg(frozen, signal.SIGCONT)

"""Copying a VM that runs, and each thing that may disturb it. The source runs through all."""

import pytest

from tests.support.marks import long_cases
from tests.support.runs import reconfigured
from tests.support.waiting import eventually
from tests.support.warm import RARELY, start_warm
from wherry_lab.guest import MIB
from wherry_lab.kinds import PVC

slow = pytest.mark.slow


def test_a_guest_that_writes_until_it_is_off_arrives_whole(site):
    vm = site.vm(disks=[{}, {}], size=32 * MIB, data=8 * MIB, writes=4, areas_per_reply=3)
    one = start_warm(site, vm).is_verified()
    assert {"passes", "lagSeconds", "estimatedDowntimeSeconds"} <= one.warm.keys()
    one.assert_source_never_stopped()
    one.approve().succeeds()
    assert one.source["mostSnapshots"] == 1


@slow
def test_a_pass_reads_only_what_has_changed_and_tracking_stays_on(site):
    vm = site.vm(size=32 * MIB, data=8 * MIB, change_tracking=True)
    one = start_warm(site, vm).is_verified()
    one.tracking_was_on, before = True, one.source["nfcBytes"]
    site.lab.vsphere.write(vm.name, offset=20 * MIB, length=MIB)
    one.passes_again()
    assert one.source["nfcBytes"] - before == MIB
    site.lab.vsphere.rename(vm.name, f"{vm.name} (old)")
    one.approve().succeeds()
    assert site.lab.host.timeline(f"tracking/{vm.name}") == []


@pytest.mark.long
@slow
@pytest.mark.parametrize(
    "traits",
    [
        {"nfc_version": 2, "tracking_starts": "removal", "exports_exclude_nfc": True},
        {"nfc_version": 5, "storage": "NFS", "removal_unlists": "first", "area_bytes": 4096},
        {"nfc_version": 9, "storage": "vSAN", "nfc_allocation": "refused", "nfc_tls": "1.3"},
        {"nfc_version": 12, "nfc_allocation": "whole_chunks", "areas_overrun": True},
        {"running": False},
        {"running": False, "tracking_when_off": "after_power_on"},
    ],
    ids=str,
)
def test_without_a_gate_it_cuts_over_by_itself_from_any_host(site, traits):
    start_warm(site, site.vm(size=8 * MIB + 1536, writes=1, **traits), gate=None).succeeds()


@pytest.mark.long
@slow
@pytest.mark.parametrize("server", [{"bare_host": True}, {"version": "9.0.0.0"}], ids=str)
def test_tickets_of_each_shape_are_understood(site, server):
    site.lab.vsphere.pose_as(**server)
    start_warm(site, gate=None).succeeds()


@slow
def test_a_killed_worker_goes_on_from_the_watermark(site):
    vm = site.vm(size=64 * MIB, data=48 * MIB, rate=8 * MIB, hold_nfc_after=36 * MIB)
    one = start_warm(site, vm, RARELY)
    eventually(lambda: one.source["nfcHeld"])
    site.lab.kill("worker")
    one.behave(hold_nfc_after=None, rate=None)
    one.is_verified()
    # Once to copy, once to verify, the cross-check, and what was not yet committed.
    assert one.source["nfcBytes"] < (2 * 48 + 4 + 24) * MIB
    one.approve().succeeds()


@pytest.mark.long
@slow
def test_no_snapshot_outlives_its_limit_however_large_the_disk(site):
    with reconfigured(site.lab, "worker", snapshot_seconds=0.5):
        vm = site.vm(size=32 * MIB, data=16 * MIB, writes=0.5, rate=8 * MIB)
        one = start_warm(site, vm, RARELY).is_verified()
        assert one.source["snapshotsTaken"] >= 5
        one.approve().succeeds()


@slow
def test_a_reset_of_tracking_costs_a_comparison(site):
    one = start_warm(site).is_verified()
    claims = one.claim_uids
    site.lab.vsphere.reset_tracking(one.vm.name)
    assert "compared with its volume again" in one.reports("TrackingReset")
    one.approve().succeeds()
    assert one.claim_uids == claims


@pytest.mark.long
@slow
def test_a_disk_that_grows_gets_a_larger_volume(site):
    one = start_warm(site).is_verified()
    site.lab.vsphere.grow_disk(one.vm.name, 0, 24 * MIB)
    site.lab.vsphere.write(one.vm.name, offset=20 * MIB, length=MIB)
    assert "now has 24" in one.reports("DiskResized")
    one.approve().succeeds()


@pytest.mark.long
@slow
def test_passes_wait_for_a_backups_snapshot_and_leave_it_alone(site):
    one = start_warm(site, warm=RARELY).is_verified()
    site.lab.vsphere.take_snapshot(one.vm.name, "VEEAM BACKUP TEMPORARY SNAPSHOT")
    assert "VEEAM" in one.approve().reports("ForeignSnapshot")
    assert one.source["snapshots"] == ["VEEAM BACKUP TEMPORARY SNAPSHOT"]
    one.assert_source_never_stopped()
    site.lab.vsphere.remove_snapshot(one.vm.name)
    one.succeeds()


@pytest.mark.long
@slow
def test_a_datastore_that_fills_up_ends_the_pass_and_its_snapshot(site):
    vm = site.vm(size=64 * MIB, data=48 * MIB, rate=4 * MIB, free_space=1 << 40)
    one = start_warm(site, vm)
    eventually(lambda: one.source["nfcBytes"] > 5 * MIB)
    one.behave(free_space=100 * MIB)
    assert "a snapshot could fill it" in one.reports("DatastoreLow")
    assert one.source["snapshots"] == []
    one.behave(free_space=1 << 40, rate=None)
    one.approve().succeeds()


@slow
@pytest.mark.parametrize(
    "accident",
    ["cut", *long_cases("snapshot removed", "replies", "login", "revert", "moved", "pod", "claim")],
)
def test_the_first_copy_outlives(site, accident):
    vsphere = site.lab.vsphere
    vm = site.vm(size=32 * MIB, data=16 * MIB, writes=1, hold_nfc_after=12 * MIB)
    one = start_warm(site, vm)
    eventually(lambda: one.source["nfcHeld"])
    {
        "snapshot removed": lambda: vsphere.remove_snapshot(vm.name),
        "cut": lambda: vsphere.cut_nfc(vm.name),
        "login": vsphere.expire_logins,
        "replies": lambda: vsphere.lose_replies("CreateSnapshot_Task", "RemoveSnapshot_Task"),
        "revert": lambda: (vsphere.revert(vm.name), vsphere.switch(vm.name, "poweredOn")),
        "moved": lambda: vsphere.move_to_datastore(vm.name, "ds2"),
        "pod": lambda: site.lab.containers.kill(site.namespace, evict=True),
        "claim": lambda: site.api.delete(PVC, site.namespace, one.made(PVC)[0]["metadata"]["name"]),
    }[accident]()
    one.behave(hold_nfc_after=None)
    one.is_verified().approve().succeeds()


@slow
def test_an_added_disk_stops_the_passes_and_a_cancel_leaves_nothing(site):
    one = start_warm(site).is_verified()
    site.lab.vsphere.add_disk(one.vm.name, site.disk()[1])
    assert "a disk of" in one.reports("SourceChanged")
    one.approve().edit(cancelled=True).fails("Cancelled")
    one.assert_source_never_stopped()
    one.assert_rolled_back()


@pytest.mark.parametrize("served", [0, 5 * MIB], ids=["cross-check", "copy"])
def test_a_delete_in_the_middle_of_a_pass_leaves_the_source_as_it_was(site, served):
    one = start_warm(site, site.vm(data=6 * MIB, writes=1, hold_nfc_after=served))
    eventually(lambda: one.source["nfcHeld"])
    one.delete().is_gone()
    one.assert_source_never_stopped()
    one.assert_rolled_back()


@pytest.mark.long
@slow
@pytest.mark.timeout(600)
def test_the_history_stays_short_and_the_run_stays_reachable(site):
    one = start_warm(site, site.vm()).is_verified()
    first = one.run(lambda run: run.describe()).run_id
    eventually(lambda: one.run(lambda run: run.describe()).run_id != first, pause=1)
    one.passes_again()
    assert one.run(lambda run: run.describe()).history_length < 400
    one.run(lambda run: run.signal("approve"))
    one.succeeds()


@pytest.mark.long
@slow
def test_a_changed_password_strands_no_snapshot(bare_site):
    site, vsphere = bare_site, bare_site.lab.vsphere
    vsphere.set_password(site.namespace, "old")
    site.secret["stringData"] |= {"username": site.namespace, "password": "old"}
    one = start_warm(site.connect(), site.vm(data=6 * MIB, hold_nfc_after=5 * MIB))
    eventually(lambda: one.source["nfcHeld"])
    vsphere.set_password(site.namespace, "new")
    one.behave(hold_nfc_after=None)
    one.reports("LoginFailed")
    assert one.source["snapshots"] == []
    site.secret["stringData"]["password"] = "new"
    site.connect()
    one.approve().succeeds()

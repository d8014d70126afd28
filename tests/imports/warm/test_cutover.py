"""A cutover that cannot be short does not begin, and one that fails costs nothing."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.marks import long_cases
from tests.support.objects import conditions
from tests.support.waiting import eventually
from tests.support.warm import RARELY, start_warm
from wherry_lab.guest import MIB
from wherry_lab.kinds import POD

slow = pytest.mark.slow


def hide_writes(one, offset=0, length=MIB):
    one.lab.vsphere.write(one.vm.name, offset=offset, length=length, hidden=True)


@pytest.mark.long
@slow
def test_a_window_that_has_ended_keeps_the_copy_for_the_next(site):
    now = datetime.now(UTC)
    one = start_warm(site, warm=RARELY, gate={"notBefore": "2999-01-01T00:00:00Z"}).is_verified()
    one.edit(gate={"notBefore": None, "notAfter": now.isoformat()}).says("a new window")
    one.assert_source_never_stopped()
    soon = datetime.now(UTC) + timedelta(seconds=2)
    one.edit(gate={"notBefore": soon.isoformat(), "notAfter": None}).succeeds()


@pytest.mark.long
@slow
def test_a_reset_during_the_shutdown_starts_the_source_again_and_keeps_the_copy(site):
    one = start_warm(site, site.vm(writes=1, shutdown="held"), RARELY, gate=None)
    one.is_shutting_down()
    claims = one.claim_uids
    site.lab.vsphere.reset_tracking(one.vm.name)
    one.behave(shutdown="prompt")
    assert "would have to read a whole disk" in one.goes_back()
    one.is_verified().says("waiting for approval")
    assert one.history().count("shut down") == 1
    one.approve().succeeds()
    assert one.claim_uids == claims


@pytest.mark.long
@slow
def test_a_user_may_choose_to_wait_instead(site):
    vm = site.vm(writes=1, shutdown="held")
    one = start_warm(site, vm, {"onOverrun": "Wait"}, gate=None)
    one.is_shutting_down()
    site.lab.vsphere.reset_tracking(vm.name)
    one.behave(shutdown="prompt")
    assert "failedCutovers" not in one.succeeds()["warm"]


@pytest.mark.long
@slow
def test_a_last_pass_that_hangs_is_given_up(site):
    vm, limits = site.vm(writes=1, hold_nfc_when_off=True), {"overrunSeconds": 0}
    one = start_warm(site, vm, {"maxDowntimeSeconds": 10}, gate=None, timeouts=limits)
    assert "has not ended in 10 s" in one.goes_back()
    one.behave(hold_nfc_when_off=False)
    one.approve().succeeds()


@pytest.mark.long
@slow
def test_what_a_new_vm_wrote_before_it_failed_is_compared_away(site):
    site.lab.kubevirt.misbehave(site.namespace, "never-ready", "writes")
    one = start_warm(site, site.vm(), RARELY, gate=None, timeouts={"bootSeconds": 3})
    one.goes_back()
    site.lab.kubevirt.misbehave(site.namespace)
    one.approve().succeeds()


@slow
def test_a_guest_that_will_not_shut_down_keeps_its_copy(site):
    options = {"onShutdownTimeout": "Fail", "gracefulShutdownTimeoutSeconds": 1}
    one = start_warm(site, site.vm(writes=1, shutdown="ignored"), gate=None, **options)
    one.goes_back()
    one.behave(shutdown="prompt")
    one.approve().succeeds()


@slow
def test_a_source_that_is_started_during_the_last_pass_is_not_left_behind(site):
    one = start_warm(site, site.vm(writes=2, hold_nfc_when_off=True), gate=None)
    eventually(lambda: one.source["nfcHeld"])
    site.lab.vsphere.switch(one.vm.name, "poweredOn")
    site.lab.vsphere.write(one.vm.name, offset=MIB, length=MIB)
    one.behave(hold_nfc_when_off=False)
    assert "someone switched" in one.goes_back()
    one.approve().succeeds()


@slow
def test_a_worker_that_is_killed_in_the_last_pass_is_replaced(site):
    one = start_warm(site, site.vm(writes=2, hold_nfc_when_off=True), gate=None)
    eventually(lambda: one.source["nfcHeld"])
    site.lab.kill("worker")
    one.behave(hold_nfc_when_off=False)
    assert "failedCutovers" not in one.succeeds()["warm"]


@pytest.mark.long
@slow
def test_passes_that_do_not_converge_leave_the_source_running(site):
    vm = site.vm(size=8 * MIB, writes=8, rate=3 * MIB)
    one = start_warm(site, vm, {"maxDowntimeSeconds": 1} | RARELY, gate=None)
    assert "raise warm.maxDowntimeSeconds" in one.reports("NotConverging")
    one.assert_source_never_stopped()
    one.edit(warm={"maxDowntimeSeconds": 60}).succeeds()


@pytest.mark.long
@slow
def test_volumes_that_were_slow_to_attach_are_named_and_a_new_pod_times_them_anew(site):
    one = start_warm(site).is_verified()
    (pod,) = one.made(POD)
    known, name = conditions(pod), pod["metadata"]["name"]
    attached = datetime.fromisoformat(known["PodReadyToStartContainers"]["lastTransitionTime"])
    known["PodScheduled"]["lastTransitionTime"] = (attached - timedelta(minutes=5)).isoformat()
    status = {"status": {"conditions": list(known.values())}}
    site.api.patch(POD, site.namespace, name, status, "status")
    one.passes_again()
    message = one.approve().reports("NotConverging")
    assert "600 s of that" in message
    assert "delete the transfer pod" in message
    one.assert_source_never_stopped()
    site.api.delete(POD, site.namespace, name)
    one.succeeds()


@slow
def test_a_write_that_tracking_hides_is_caught_by_the_verifying_sweep(site):
    vm = site.vm(size=16 * MIB, data=8 * MIB, hold_nfc_after=6 * MIB)
    one = start_warm(site, vm, RARELY, gate=None)
    eventually(lambda: one.source["nfcHeld"])
    hide_writes(one, 15 * MIB, 512)
    one.behave(hold_nfc_after=None)
    assert one.succeeds()["warm"]["repaired"] == 1


@pytest.mark.long
@slow
def test_later_ones_are_caught_by_the_sample_and_then_only_a_full_comparison_will_do(site):
    one = start_warm(site, site.vm(data=8 * MIB, shutdown="held"), RARELY, gate=None)
    one.is_shutting_down()
    hide_writes(one, length=8 * MIB)
    one.behave(shutdown="prompt")
    assert "the source had listed no change" in one.goes_back()
    one.approve().says("warm.fullComparison")
    hide_writes(one, length=512)
    one.edit(warm={"fullComparison": True}).succeeds()


@slow
def test_a_full_comparison_catches_a_single_late_one(site):
    vm = site.vm(size=256 * MIB, shutdown="held")
    one = start_warm(site, vm, {"fullComparison": True}, gate=None)
    one.is_shutting_down()
    hide_writes(one, 200 * MIB, 512)
    one.behave(shutdown="prompt")
    assert one.succeeds()["warm"]["repaired"] == 1


@slow
@pytest.mark.parametrize(
    "before", ["ShutDownSource", *long_cases("WaitForNextStep", "CopyLastPass")]
)
def test_a_run_that_is_reset_to_before_a_failed_cutover_needs_a_new_approval(site, runs, before):
    one = start_warm(site, site.vm(shutdown="held"), RARELY).is_verified()
    one.run(lambda run: run.signal("approve"))
    one.is_shutting_down()
    claims = one.claim_uids
    site.lab.vsphere.reset_tracking(one.vm.name)
    one.behave(shutdown="prompt")
    one.goes_back()
    one.says("waiting for approval")
    reset = runs.reset_to_before(one.workflow_id, before)
    eventually(lambda: runs.describe(one.workflow_id).run_id != reset.run_id)
    assert runs.come_to_rest(lambda: {one.workflow_id: True})
    assert one.history().count("asked to shut down") == 1
    one.approve().succeeds()
    assert one.claim_uids == claims


@pytest.mark.long
@slow
def test_a_first_copy_of_another_vm_holds_up_no_cutover(bare_site):
    site = bare_site.connect(maxConcurrentExports=1)
    one = start_warm(site).is_verified()
    other = start_warm(site, site.vm(data=6 * MIB, hold_nfc_after=5 * MIB))
    eventually(lambda: other.source["nfcHeld"])
    one.says("waiting for a slot for a pass")
    one.approve().succeeds()
    other.delete().is_gone()


@pytest.mark.long
@slow
def test_a_backup_that_begins_in_the_last_pass_before_the_shutdown_is_waited_for(site):
    one = start_warm(site, site.vm(), RARELY).is_verified()
    site.lab.vsphere.write(one.vm.name, offset=0, length=MIB)
    one.behave(hold_nfc_after=0)
    one.approve()
    eventually(lambda: one.source["nfcHeld"])
    site.lab.vsphere.take_snapshot(one.vm.name, "backup")
    one.behave(hold_nfc_after=None)
    one.reports("ForeignSnapshot")
    one.assert_source_never_stopped()
    site.lab.vsphere.remove_snapshot(one.vm.name, "backup")
    one.succeeds()

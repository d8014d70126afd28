"""A warm plan copies ahead, and shuts nothing down before its turn."""

import pytest

from tests.support.plans import Plan, wave
from tests.support.waiting import eventually
from tests.support.warm import GATED, RARELY, WarmImport
from wherry_lab.kinds import PVC

slow = pytest.mark.slow
MAPPING = [{"sourceNetwork": "VM Network", "destinationNetwork": "vlan"}]


def warm_plan(site, *waves, **spec):
    return Plan(site, *waves, defaults={"networkMapping": MAPPING, "warm": RARELY}, **spec)


def import_of(plan, vm):
    return WarmImport(plan.lab, plan.import_of(vm).obj, vm)


@slow
def test_this_wave_and_the_next_are_copied_before_the_approval(site):
    vms = a, b, c = [site.vm(writes=0.5) for _ in range(3)]
    plan = warm_plan(site, wave("a", a), wave("b", b), wave("c", c), gate=GATED)
    for vm in (a, b):
        import_of(plan, vm).is_verified().assert_source_never_stopped()
    assert site.lab.vsphere.vm(c.name)["snapshotsTaken"] == 0
    plan.edit(gate={"approved": True}).ends("Succeeded")
    for vm in vms:
        import_of(plan, vm).succeeds()
    assert plan.moment(a, "started") < plan.moment(b, "off") < plan.moment(c, "off")


@pytest.mark.long
@slow
def test_a_vm_that_is_being_copied_can_be_moved_or_taken_out_but_not_changed(site):
    a, b, c = (site.vm() for _ in range(3))
    plan = warm_plan(site, wave("a", a, b), wave("b", c), gate=GATED)
    first, dropped, last = (import_of(plan, vm).is_verified() for vm in (a, b, c))
    plan.edit(defaults={"storageClass": "ceph-block"}).says("its storageClass cannot change")
    claims, longer = first.claim_uids, {"maxDowntimeSeconds": 90}
    plan.edit(defaults={"storageClass": None, "warm": longer}, waves=[wave("a", c), wave("b", a)])
    dropped.is_gone()
    dropped.assert_rolled_back()
    eventually(lambda: first.obj["spec"]["warm"] == RARELY | longer)
    plan.edit(gate={"approved": True}).ends("Succeeded")
    first.succeeds(), last.succeeds()
    assert first.claim_uids == claims
    assert plan.moment(c, "started") < plan.moment(a, "off")


@pytest.mark.long
@slow
def test_a_failed_cutover_counts_as_a_failure_until_a_retry(site):
    a, b = site.vm(shutdown="held"), site.vm()
    plan = warm_plan(site, wave("a", a), wave("b", b))
    (failing := import_of(plan, a)).is_shutting_down()
    site.lab.vsphere.reset_tracking(a.name)
    failing.behave(shutdown="prompt")
    failing.goes_back()
    (problem,) = plan.says("failureBudget is 0")["problems"]
    assert (problem["vm"], problem["reason"]) == (a.name, "CutoverFailed")
    import_of(plan, b).is_verified().assert_source_never_stopped()
    plan.edit(retries=1).ends("Succeeded")
    failing.succeeds()


@pytest.mark.long
@slow
def test_a_cancel_removes_the_copies_that_were_made_ahead(site):
    plan = warm_plan(site, wave("a", vm := site.vm()), gate=GATED)
    one = import_of(plan, vm).is_verified()
    plan.edit(cancelled=True).ends("Cancelled")
    one.assert_rolled_back()
    assert site.api.list(PVC, site.namespace) == []


@slow
def test_a_wave_waits_for_its_slowest_copy_and_then_all_its_vms_are_shut_down_at_once(site):
    quick, late = site.vm(shutdown="held"), site.vm(shutdown="held", hold_nfc_after=0)
    plan = warm_plan(site, wave("app", quick, late), concurrency=1)
    import_of(plan, quick).is_verified()
    plan.says(f"a verified copy of {late.name}")
    assert plan.moment(quick, "off") is None
    site.lab.vsphere.behave(late.name, hold_nfc_after=None)
    imports = [import_of(plan, vm) for vm in (quick, late)]
    for one in imports:
        one.is_shutting_down()
    for one in imports:
        one.behave(shutdown="prompt")
    plan.ends("Succeeded")
    for one in imports:
        one.succeeds()

"""Approving, holding, pausing and taking back one wave at a time."""

import json

import pytest

from tests.support.plans import Plan, wave
from tests.support.runs import wherry
from tests.support.waiting import eventually
from wherry_lab.kinds import PVC, VM

pytestmark = pytest.mark.slow


def power(site, vm):
    return site.lab.vsphere.vm(vm.name)["powerState"]


def test_waves_are_approved_held_taken_back_and_moved_again_one_by_one(site):
    first, second = site.vm(), site.vm()
    waves = [
        wave("a", first, requireApproval=True, holdAfter=True),
        wave("b", second, requireApproval=True),
    ]
    plan = Plan(site, *waves)
    plan.says("wave a is waiting for approval")
    assert "add --wave a" in plan.command("approve", fails=True).stderr
    assert "has not begun wave b" in plan.command("rollback", "--wave", "b", fails=True).stderr
    plan.command("approve", "--wave", "A")
    assert plan.says("waits until it is released")["wave"] == "a"
    plan.import_of(first).succeeds()
    hint = wherry("rollback", first.name, "-n", site.namespace, env=site.lab.env).stderr
    assert f"that VM belongs to import/{plan.import_of(first).name}" in hint
    plan.edit(waves=waves[1:])
    plan.command("release")
    plan.says("wave b is waiting for approval")
    plan.edit(waves=waves)

    # An approval that comes with the rollback must not let the next wave go down.
    plan.edit(waveControls={"a": {"rollback": True}, "b": {"approvals": 1}})
    assert plan.ends("RolledBack")["total"]["rolledBack"] == 1
    assert power(site, first) == "poweredOn"
    assert not any(
        vm["spec"]["runStrategy"] != "Halted" for vm in site.api.list(VM, site.namespace)
    )

    plan.command("retry")
    assert plan.says(f"approval of {first.name}")["unapproved"] == [first.name, second.name]
    assert (power(site, first), plan.moment(second, "off")) == ("poweredOn", None)
    again = {"approvals": 2, "released": True}
    plan.edit(waveControls={"a": again, "b": again}).ends("Succeeded")
    for vm in (first, second):
        plan.import_of(vm).assert_never_together()
        plan.import_of(vm).assert_same_bytes()
        assert power(site, vm) == "poweredOff"

    rows = json.loads(plan.command("plan", "report", "-o", "json").stdout)
    (earlier,), none = (row["earlierAttempts"] for row in rows)
    assert (earlier["reason"], none) == ("RolledBack", [])
    times = [earlier[name] for name in ("approvalTime", "shutdownTime", "endTime")]
    assert times == sorted(times)
    claims = {one["metadata"]["name"] for one in site.api.list(PVC, site.namespace)}
    (kept,) = claims - {name for vm in (first, second) for name in plan.import_of(vm).claims}
    assert kept in earlier["message"]
    assert times[-1] <= rows[0]["approvalTime"]
    assert "taken back to the source on" in plan.command("plan", "report", "-o", "html").stdout


def test_a_pause_starts_a_half_copied_wave_again_unless_asked_not_to(site):
    copied, later = site.vm(hold=[0]), site.vm()
    plan = Plan(site, wave("db", copied, later, allOrNothing=True), concurrency=1)
    plan.import_of(copied).is_held(0)
    said = plan.command("plan", "pause", "--keep-off").stdout
    assert copied.name in said and "stays off" in said and later.name not in said
    site.lab.vsphere.behave(copied.name, hold=[])
    plan.import_of(copied).says("the hold on")
    assert plan.says("they stay off")["down"] == [copied.name]
    assert power(site, copied) == "poweredOff"

    assert "down" not in plan.edit(onPause=None).says("no VM is down")
    assert (power(site, copied), plan.moment(later, "off")) == ("poweredOn", None)
    plan.command("plan", "resume")
    plan.ends("Succeeded")
    for vm in (copied, later):
        plan.import_of(vm).succeeds()
    rows = json.loads(plan.command("plan", "report", "-o", "json").stdout)
    assert [[one["reason"] for one in row["earlierAttempts"]] for row in rows] == [["Paused"], []]


@pytest.mark.long
def test_a_vm_with_a_hold_of_its_own_holds_up_the_next_wave(site):
    held, later = site.vm(), site.vm()
    waves = {"name": "a", "vms": [{"name": held.name, "hold": "BeforeFinish"}]}, wave("b", later)
    plan = Plan(site, *waves)
    plan.says(f"release of {held.name}")
    assert plan.moment(later, "off") is None
    plan.command("release")
    plan.ends("Succeeded")

    plan.command("rollback")
    plan.ends("RolledBack")
    timeline = site.lab.host.timeline()[::-1]
    last_on = {vm.name: timeline.index([f"vsphere/{vm.name}", "on"]) for vm in (held, later)}
    assert last_on[held.name] < last_on[later.name]
    eventually(lambda: {power(site, vm) for vm in (held, later)} == {"poweredOn"})

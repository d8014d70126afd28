"""Plans against the lab."""

import json
from datetime import UTC, datetime

import pytest

from tests.support.plans import Plan, wave
from tests.support.runs import wherry
from tests.support.waiting import eventually
from wherry_lab.kinds import CONFIG_MAP, VM


def test_a_blocker_stops_all_and_after_a_fix_and_approval_the_waves_run_in_order(site):
    db, app = site.vm(folder=f"{site.namespace}/db"), site.vm(f"{site.namespace}-app", tools=False)
    waves = [
        {"name": "db", "folders": [site.namespace], "allOrNothing": True},
        {"name": "app", "patterns": [f"{site.namespace}-*"]},
    ]
    plan = Plan(site, *waves, gate={"requireApproval": True})
    status = plan.ends("Blocked")
    assert [(one["vm"], one["reason"]) for one in status["problems"]] == [
        (app.name, "ToolsNotRunning")
    ]
    site.lab.vsphere.behave(app.name, tools=True)
    plan.edit(retries=1)
    assert plan.says("waiting for approval")["total"]["bytes"] > 2 << 20
    assert plan.moment(db, "off") is None
    plan.run(lambda run: run.signal("approve"))

    status = plan.ends("Succeeded")
    for vm in (db, app):
        plan.import_of(vm).succeeds()
    assert plan.moment(db, "started") < plan.moment(app, "off")
    assert (status["progress"], len(status["longestDowntimes"])) == ("2/2", 2)
    result = plan.run(lambda run: run.result())
    assert [(one["name"], one["succeeded"]) for one in result["waves"]] == [("db", 1), ("app", 1)]


@pytest.mark.slow
def test_one_failure_rolls_back_a_whole_wave_across_a_terminated_run_and_a_retry_moves_it(site):
    good, bad, later = site.vm(), site.vm(hold=[0]), site.vm()
    plan = Plan(site, wave("db", good, bad, allOrNothing=True), wave("app", later))
    plan.import_of(good).says("the hold on")
    plan.import_of(bad).is_held(0)
    plan.terminate()
    plan.import_of(bad).run(lambda run: run.cancel())

    assert plan.ends("FailureBudgetExceeded")["total"]["failed"] == 2
    for vm in (good, bad):
        plan.import_of(vm).assert_rolled_back()
    assert plan.moment(good, "started") is plan.moment(later, "off") is None

    site.lab.vsphere.behave(bad.name, hold=[])
    plan.edit(retries=1)
    plan.ends("Succeeded")
    for vm in (good, bad, later):
        plan.import_of(vm).succeeds()


@pytest.mark.slow
def test_a_vm_that_does_not_boot_rolls_back_those_that_have_started(site):
    site.lab.kubevirt.misbehave(site.namespace, "never-ready")
    patient, hasty = site.vm(), site.vm()
    vms = [{"name": patient.name}, {"name": hasty.name, "timeouts": {"bootSeconds": 3}}]
    plan = Plan(site, {"name": "db", "vms": vms, "allOrNothing": True}, failureBudget=2)
    status = plan.ends("FinishedWithFailures")
    assert [one["reason"] for one in status["problems"]] == ["TimedOut", "Cancelled"]
    for vm in (patient, hasty):
        plan.import_of(vm).assert_rolled_back(volumes=1)


@pytest.mark.slow
def test_pause_and_the_windows_end_stop_further_shutdowns_and_deletion_rolls_back(site):
    vms = first, second, third = site.vm(hold=[0]), site.vm(hold=[0]), site.vm()
    plan = Plan(site, wave("all", *vms), concurrency=1)
    plan.import_of(first).is_held(0)
    plan.edit(paused=True)
    plan.says("paused")
    site.lab.vsphere.behave(first.name, hold=[])
    eventually(lambda: plan.status["progress"] == "1/3")
    plan.edit(paused=False, gate={"notAfter": datetime.now(UTC).isoformat()})
    plan.ends("WindowClosed")
    assert plan.moment(second, "off") is None

    plan.edit(gate=None)
    (one := plan.import_of(second)).is_held(0)
    plan.delete()
    eventually(lambda: plan.obj is None and not plan.imports())
    one.assert_rolled_back()
    assert plan.moment(third, "off") is None
    assert [vm["metadata"]["name"] for vm in site.api.list(VM, site.namespace)] == [first.name]


def test_a_selection_that_finds_nothing_says_so(site):
    plan = Plan(site, {"name": "db", "folders": ["nowhere"]})
    assert "folder 'nowhere' matches no VM" in plan.ends("BadSelection")["message"]


@pytest.mark.slow
def test_a_plan_that_has_lost_its_roster_still_rolls_back_when_cancelled(site):
    copied, slow = site.vm(), site.vm(hold=[0])
    plan = Plan(site, wave("db", copied, slow, allOrNothing=True))
    plan.import_of(copied).says("the hold on")
    site.lab.process("worker").kill()
    site.api.call("DELETE", CONFIG_MAP.path(site.namespace))
    plan.edit(cancelled=True)
    site.lab.start("worker")
    plan.ends("Cancelled")
    for vm in (copied, slow):
        plan.import_of(vm).assert_rolled_back()


@pytest.mark.slow
def test_a_paused_plan_tells_the_vms_that_are_off_from_those_that_wait(site):
    site.connect(maxConcurrentExports=1)
    vms = [site.vm(hold=[0]) for _ in range(2)]
    plan = Plan(site, wave("all", *vms))
    (off,) = eventually(lambda: [vm for vm in vms if site.lab.vsphere.vm(vm.name)["held"]])
    total = plan.edit(paused=True).says("paused")["total"]
    assert (total["waiting"], total["importing"]) == (1, 1)
    done = wherry("plan", "report", plan.name, "-n", site.namespace, "-o", "json", env=site.lab.env)
    states = {row["vm"] == off.name: row["state"] for row in json.loads(done.stdout)}
    assert states == {True: "Importing", False: "Waiting"}
    plan.edit(cancelled=True).ends("Cancelled")

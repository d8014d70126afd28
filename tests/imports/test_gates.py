"""The gate before shutdown, and holds on the new VM."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.objects import conditions
from tests.support.waiting import eventually
from wherry_lab.kinds import VMI

APPROVAL = {"requireApproval": True}


def in_hours(hours):
    return (datetime.now(UTC) + timedelta(hours=hours)).isoformat()


def is_at(one, reason):
    eventually(lambda: conditions(one.obj).get("Reconciling", {}).get("reason") == reason)


def terminate(one):
    first = one.run(lambda run: run.describe()).run_id
    one.terminate()
    eventually(lambda: one.run(lambda run: run.describe()).run_id != first)


def test_the_source_runs_until_both_approval_and_the_time_have_come(site):
    one = site.start(site.vm(), gate=APPROVAL | {"notBefore": in_hours(1)})
    one.says("waiting for approval and the window that opens")
    one.run(lambda run: run.signal("approve"))
    one.says("waiting for the window that opens")
    assert one.obj["spec"]["gate"]["approved"]
    assert one.history() == ["on"]
    one.edit(gate={"notBefore": in_hours(1 / 3600)})
    one.succeeds()


def test_what_changed_at_the_gate_is_found_before_shutdown(site):
    one = site.start(site.vm(), gate=APPROVAL)
    one.says("waiting for approval")
    site.lab.vsphere.behave(one.vm.name, tools=False)
    one.edit(gate={"approved": True})
    one.is_refused("ToolsNotRunning")


@pytest.mark.slow
def test_the_gate_is_checked_again_after_the_queue(bare_site):
    site = bare_site.connect(maxConcurrentExports=1)
    first = site.start(site.vm(hold=[0]))
    first.is_held(0)
    late, paused = site.start(site.vm(), gate={"notAfter": in_hours(1)}), site.start(site.vm())
    for one, change in ((late, {"gate": {"notAfter": in_hours(0)}}), (paused, {"paused": True})):
        one.says("an export slot")
        one.edit(**change)
    first.delete()
    late.is_refused("WindowClosed")
    late.assert_rolled_back()
    paused.says("spec.paused")
    paused.edit(cancelled=True)
    paused.fails("Cancelled")
    assert paused.history() == ["on"]


@pytest.mark.slow
def test_holds_outlive_terminated_runs_and_still_roll_back(site):
    one = site.start(site.vm(), hold="BeforeStart")
    is_at(one, "HeldBeforeStart")
    terminate(one)
    one.says("the hold on")
    assert one.target["spec"]["runStrategy"] == "Halted"
    assert one.made(VMI) == []
    one.edit(hold="BeforeFinish")
    is_at(one, "HeldBeforeFinish")
    terminate(one)
    one.edit(cancelled=True)
    one.fails("Cancelled")
    one.assert_rolled_back(volumes=1)
    assert one.source["downloads"] == [1]


@pytest.mark.slow
def test_a_hold_is_lifted_by_signal_or_ends_in_rollback(site):
    lifted = site.start(site.vm(), hold="BeforeStart")
    forgotten = site.start(site.vm(), hold="BeforeStart", timeouts={"holdSeconds": 1})
    is_at(lifted, "HeldBeforeStart")
    lifted.run(lambda run: run.signal("release"))
    lifted.succeeds()
    forgotten.fails("TimedOut")
    forgotten.assert_rolled_back()

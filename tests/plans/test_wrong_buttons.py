"""Approvals, holds and rollbacks, in the orders in which people press them."""

import pytest

from tests.support.paper_plan import PaperPlan, wave
from wherry.contracts.base import Failure

APPROVED = {"requireApproval": True, "approved": True}
ROLLBACK = {"waveControls": {"first": {"rollback": True}}}
RETRY = {"waveControls": {"first": {"rollback": None}}, "retries": 1}


def two_waves(first=None, second=None, **spec):
    return PaperPlan(wave("first", "a", **first or {}), wave("second", "b", **second or {}), **spec)


@pytest.mark.parametrize("second", [{}, {"requireApproval": True}])
def test_no_later_wave_overtakes_one_that_came_back(second):
    plan = two_waves({"requireApproval": True, "holdAfter": True}, second)
    plan.edit(waveControls={"first": {"approvals": 1}}).becomes(a="moved")
    plan.edit(**ROLLBACK).becomes(a="back").edit(**RETRY)
    assert plan.edit(waveControls={"second": {"approvals": 1}}).let_go == []
    assert plan.edit(waveControls={"first": {"approvals": 2}}).let_go == ["a"]


def test_a_rollback_ends_although_the_next_wave_had_begun_to_queue():
    plan = two_waves(gate=APPROVED).becomes(a="moved")
    assert plan.let_go == ["b"]
    assert plan.edit(**ROLLBACK).becomes(a="back").decision.state == "Stalled"
    assert plan.edit(**RETRY).let_go == []
    assert plan.edit(approvals=1).let_go == ["a"]


def test_a_wave_that_was_taken_back_while_it_moved_needs_a_new_approval():
    plan = two_waves(gate=APPROVED).becomes(a="off").edit(**ROLLBACK).becomes(a="cancelled")
    assert plan.decision.reason == "RolledBack"
    assert plan.edit(**RETRY).let_go == []


def test_a_retry_in_the_middle_of_a_rollback_waits_for_its_end():
    plan = two_waves(gate=APPROVED, failureBudget=2).becomes(a="moved").edit(**ROLLBACK)
    assert plan.edit(**RETRY).let_go == []
    assert plan.becomes(a="back").let_go == []
    assert plan.edit(approvals=1).let_go == ["a"]


@pytest.mark.parametrize("end", ["moved", "failed", "back"])
def test_a_hold_stands_however_its_wave_has_ended(end):
    plan = two_waves({"holdAfter": True}, failureBudget=1).becomes(a=end)
    assert (plan.decision.reason, plan.let_go) == ("HeldAfterWave", [])
    assert plan.edit(waveControls={"first": {"released": True}}).let_go == ["b"]


def test_a_wave_keeps_its_hold_and_its_vms_under_a_new_name():
    plan = two_waves({"holdAfter": True}).becomes(a="moved")
    assert plan.edit(waves=[wave("pilot", "a", holdAfter=True), wave("second", "b")]).let_go == []
    plan.edit(waveControls={"pilot": {"rollback": True}})
    assert plan.import_of("a")["spec"]["rollback"]


def test_an_old_manifest_approves_no_newcomer():
    plan = PaperPlan(wave("first", "a"), gate=APPROVED, approvals=1)
    assert plan.edit(waves=[wave("first", "a", "new")]).edit(approvals=0).let_go == ["a"]
    assert plan.edit(approvals=1).let_go == ["a", "new"]


def test_a_rollback_that_leaves_a_vm_off_or_unknown_is_no_success():
    plan = PaperPlan(wave("first", "a", "b"), defaults={"onFailure": "Keep"})
    del plan.becomes(a="failed", b="moved").imports[plan.import_of("b")["metadata"]["name"]]
    decision = plan.edit(rollback=True).decision
    assert decision.reason == "RollbackFailed"
    assert "a may be off" in decision.message and "b may have moved" in decision.message


def test_a_rollback_that_the_cluster_refuses_says_why():
    plan = PaperPlan(wave("first", "a")).becomes(a="moved")
    plan.problem = Failure(reason="Rejected", message="a webhook denied the request")
    decision = plan.edit(rollback=True).decision
    assert (decision.reason, decision.message) == ("RollbackFailed", plan.problem.message)


def test_a_vm_that_a_failed_rollback_left_halted_is_named_as_down():
    plan = PaperPlan(wave("first", "a")).becomes(a="halted by a rollback")
    assert [member.entry.name for member in plan.snapshot.down] == ["a"]


def test_a_hold_stands_when_its_wave_is_taken_out_of_the_plan():
    plan = two_waves({"holdAfter": True}).becomes(a="moved")
    assert plan.edit(waves=[wave("second", "b")]).let_go == []
    assert plan.edit(waveControls={"first": {"released": True}}).let_go == ["b"]


def test_a_warm_wave_waits_for_its_last_copy_and_then_cuts_over_at_once():
    plan = PaperPlan(wave("first", *"abc"), defaults={"warm": {}}, concurrency=1)
    assert plan.becomes(a="verified", b="verified").let_go == []
    assert plan.decision.message == "wave first is waiting for a verified copy of c"
    assert plan.becomes(c="verified").let_go == ["a", "b", "c"]


def test_a_warm_wave_at_its_gate_says_whether_it_is_ready():
    plan = PaperPlan(wave("first", "a", requireApproval=True), defaults={"warm": {}})
    assert plan.decision.message.endswith("approval; its warm VMs are still being copied")
    assert plan.becomes(a="verified").decision.message.endswith("its warm copies are verified")


def test_a_rollback_does_not_count_a_vm_that_was_never_shut_down():
    plan = two_waves().becomes(a="moved").edit(rollback=True).becomes(a="back", b="cancelled")
    assert "1 VM is back at the source" in plan.decision.message
    assert [one.tally.rolled_back for one in plan.snapshot.waves.values()] == [1, 0]

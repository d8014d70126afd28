"""The safety rules hold for every combination of facts that a rollback can see."""

from dataclasses import replace
from itertools import product

from wherry.imports.rollback.decide import Facts, Obstacle, Turn, decide
from wherry.imports.safety import SourceState, VmState

SOURCES = (SourceState.RUNNING, SourceState.OFF, SourceState.GONE, SourceState.UNREACHABLE)
FLAGS = [name for name in Facts.__dataclass_fields__ if name not in ("source", "target")]
ALL = [
    facts
    for source, target, *flags in product(SOURCES, VmState, *[(False, True)] * len(FLAGS))
    if (facts := Facts(source=source, target=target, **dict(zip(FLAGS, flags, strict=True))))
    and facts.target_is_to_run <= facts.target_is_marked <= (target is not VmState.ABSENT)
]


def leading_to(decision):
    found = [facts for facts in ALL if decide(facts) == decision]
    assert found
    return found


def test_one_side_starts_only_when_the_other_is_seen_off():
    for facts in leading_to("StartSource"):
        assert not (facts.target.may_run or facts.rival_runs or facts.source_lacks_disks)
        assert facts.source_is_to_run
    for facts in leading_to("RestartTarget"):
        assert facts.source in (SourceState.OFF, SourceState.GONE)
        assert not facts.rival_runs


def test_the_new_vm_is_given_up_only_for_a_whole_source():
    for facts in leading_to("HaltTarget") + leading_to("DeleteTarget"):
        assert facts.source in (SourceState.RUNNING, SourceState.OFF)
        assert not facts.source_lacks_disks
    for facts in leading_to("DeleteTarget"):
        assert not facts.target.may_run
        is_replaced = facts.source is SourceState.RUNNING or not facts.source_is_to_run
        assert is_replaced or facts.target is VmState.ABSENT


def test_it_never_ends_with_a_vm_off_that_it_halted_unless_another_runs():
    for facts in leading_to("ReportRollback"):
        if facts.target_is_to_run and facts.target in (VmState.HALTED, VmState.STOPPING):
            assert facts.lock_lost or facts.rival_runs or facts.source is SourceState.RUNNING


def test_a_lost_claim_changes_nothing():
    decisions = {decide(facts) for facts in ALL if facts.lock_lost}
    assert decisions == {Obstacle.CLAIM_LOST, "ReportRollback"}


def test_the_same_facts_never_lead_back_and_forth():
    for facts in leading_to(Turn.FORGET_FAILURE):
        assert not isinstance(decide(replace(facts, has_failed=False)), Obstacle)

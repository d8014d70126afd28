"""The safety rules hold for every combination of facts that `decide` can be given."""

import itertools
from dataclasses import replace

import pytest

from wherry.imports.safety import (
    MINDING_OTHER_COPIES,
    UNDOING,
    Facts,
    GuardedAction,
    JournalState,
    Refusal,
    SourceState,
    Verdict,
    VmState,
    decide,
)

_BOTH = (False, True)
ALL = [
    Facts(*values)
    for values in itertools.product(
        JournalState, _BOTH, _BOTH, _BOTH, SourceState, VmState, VmState, _BOTH
    )
]
WHOLE = (SourceState.RUNNING, SourceState.OFF, SourceState.RAN_SINCE_COPY)


def allowed(action):
    found = [facts for facts in ALL if decide(action, facts) is Verdict.GO]
    assert found
    return found


def test_the_last_copy_is_never_destroyed():
    for facts in allowed(GuardedAction.REMOVE_TARGET):
        assert facts.source in WHOLE or facts.target is VmState.ABSENT
    for facts in allowed(GuardedAction.DELETE_VOLUMES):
        assert facts.source in WHOLE and facts.target is VmState.ABSENT
    for facts in allowed(GuardedAction.DELETE_SPOOL):
        assert facts.source in WHOLE or facts.volumes_ready


@pytest.mark.parametrize("action", [GuardedAction.DELETE_VOLUMES, GuardedAction.REPLACE_VOLUME])
def test_volumes_that_a_guest_may_have_written_to_stay(action):
    assert not any(one.target_was_started or one.target.may_run for one in allowed(action))


def test_one_side_starts_only_when_the_other_is_seen_off_or_gone():
    for facts in allowed(GuardedAction.POWER_ON_SOURCE):
        assert not (facts.target.may_run or facts.other_copy.may_run)
    for facts in allowed(GuardedAction.START_TARGET):
        if facts.target not in (VmState.STARTING, VmState.READY):
            assert facts.source in (SourceState.OFF, SourceState.GONE)
            assert not facts.other_copy.may_run


@pytest.mark.parametrize("action", GuardedAction)
def test_other_copies_are_sought_for_each_action_that_they_bear_on(action):
    alone = {"other_copy": VmState.ABSENT}
    matter = any(decide(action, one) != decide(action, replace(one, **alone)) for one in ALL)
    assert matter == (action in MINDING_OTHER_COPIES)
    for one in (one for one in ALL if one.source is SourceState.UNSEEN):
        assert decide(action, replace(one, **alone)) in (
            Verdict.LOOK_AT_SOURCE,
            decide(action, one),
        )


def test_a_source_is_shut_down_once_and_not_if_it_is_here_already():
    for facts in allowed(GuardedAction.SHUT_DOWN_SOURCE):
        if facts.source_was_stopped:
            assert facts.source is not SourceState.RUNNING
        else:
            assert facts.other_copy is VmState.ABSENT


def test_success_is_an_observation():
    for facts in allowed(GuardedAction.REPORT_RUNNING):
        assert facts.target is VmState.READY
        assert facts.source not in (SourceState.RUNNING, SourceState.UNSEEN)
    for facts in allowed(GuardedAction.REPORT_HALTED):
        current = facts.source in (SourceState.OFF, SourceState.GONE)
        assert facts.target is VmState.READY or (facts.target is VmState.HALTED and current)


@pytest.mark.parametrize("action", GuardedAction)
def test_nothing_is_done_without_the_journal_and_the_claim(action):
    for facts in allowed(action):
        assert facts.journal is not JournalState.GONE and not facts.lock_lost
        assert facts.journal is JournalState.OPEN or action in UNDOING


@pytest.mark.parametrize("action", GuardedAction)
def test_an_outage_is_never_read_as_gone_and_one_look_is_enough(action):
    for facts in ALL:
        decision = decide(action, facts)
        if facts.source is SourceState.UNREACHABLE:
            assert decision not in (Refusal.SOURCE_GONE, Refusal.LAST_COPY)
        assert decision is not Verdict.LOOK_AT_SOURCE or facts.source is SourceState.UNSEEN


def test_an_ordinary_import_and_its_rollback_are_allowed():
    facts = Facts(
        JournalState.OPEN,
        False,
        False,
        False,
        SourceState.RUNNING,
        VmState.ABSENT,
        VmState.ABSENT,
        False,
    )
    for action, change in [
        (GuardedAction.SHUT_DOWN_SOURCE, {"source": SourceState.OFF, "source_was_stopped": True}),
        (GuardedAction.EXPORT, {}),
        (GuardedAction.CREATE_TARGET, {"target": VmState.HALTED}),
        (GuardedAction.START_TARGET, {"target": VmState.READY, "target_was_started": True}),
        (GuardedAction.REPORT_RUNNING, {"journal": JournalState.FAILED}),
        (GuardedAction.REMOVE_TARGET, {"target": VmState.ABSENT}),
        (GuardedAction.POWER_ON_SOURCE, {}),
    ]:
        assert decide(action, facts) is Verdict.GO
        facts = replace(facts, **change)

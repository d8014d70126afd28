"""A seeded search for sequences of accidents that break a safety rule."""

import sys

import pytest

from tests.interference.games import Action
from tests.interference.games.imports import ImportGame
from tests.interference.search import generate, lab_of_two_workers, play, sequence, shrink
from tests.support.marks import long_cases
from tests.support.waiting import eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(0)]

AT_ONCE = 20
SEEDS_FOR_A_LAB = 10


@pytest.fixture(scope="module")
def careless_lab():
    with lab_of_two_workers([sys.executable, "-m", "tests.interference.careless_worker"]) as lab:
        yield lab


def search(seeds):
    with lab_of_two_workers() as lab:
        for seed in seeds:
            failed = play(lab, list(generate(seed, AT_ONCE)))
            print(
                f"seed {seed}: {len(failed)} of {AT_ONCE} broke a rule",
                *failed,
                sep="\n",
                flush=True,
            )
            assert not failed, f"seed {seed}, shrunk:\n{shrink(lab, failed[0])}"


def test_no_sequence_breaks_a_rule():
    search([2])


@pytest.mark.long
@pytest.mark.parametrize("first", range(0, 1000 // AT_ONCE, SEEDS_FOR_A_LAB))
def test_none_of_a_thousand_sequences_breaks_a_rule(first):
    search(range(first, first + SEEDS_FOR_A_LAB))


@pytest.mark.parametrize(
    ("actions", "rule"),
    [
        *long_cases(([("advance", 7), ("reset_run", (0, 50))], "a finished import's VM was")),
        ([("advance", 4), ("remove_source",), ("cancel_run", 0)], "the last copy was deleted"),
    ],
)
def test_without_the_guard_on_undoing_the_judge_finds_a_lost_vm(careless_lab, actions, rule):
    needed = (Action("begin", "running"), *(Action(*one) for one in actions))
    padded = sequence(ImportGame, *needed, Action("apply_source"))
    # On a busy machine a run may seem at rest too early, and an action then misses its moment.
    (failed,) = eventually(
        lambda: [one for one in play(careless_lab, [padded]) if rule in one.error]
    )
    eventually(lambda: shrink(careless_lab, failed).actions == needed)

"""A seeded search for sequences of accidents that break a safety rule."""

import pytest

from tests.interference.search import generate, lab_of_two_workers, play, shrink

pytestmark = [pytest.mark.slow, pytest.mark.timeout(0)]

AT_ONCE = 20
SEEDS_FOR_A_LAB = 10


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
    search([2, 3])


@pytest.mark.long
@pytest.mark.parametrize("first", range(0, 1000 // AT_ONCE, SEEDS_FOR_A_LAB))
def test_none_of_a_thousand_sequences_breaks_a_rule(first):
    search(range(first, first + SEEDS_FOR_A_LAB))

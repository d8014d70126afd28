"""A fault at every step of every lifecycle. WHERRY_CRASH=long adds the cases that take an hour."""

import os

import pytest

from tests.crash.harness import SCENARIOS, Stage, faulty_worker, play_all
from worker.main import all_steps

pytestmark = [pytest.mark.slow, pytest.mark.timeout(0)]

LONG = os.environ.get("WHERRY_CRASH") == "long"
STEPS = {implementation.step.name for implementation in all_steps()}


def struck(stages, fault):
    return {step for stage in stages for step in stage.steps(fault)}


def test_every_step_may_die_or_be_cancelled(lab, tmp_path):
    def at_each_step(kind, moment):
        return [
            Stage(lab, tmp_path, scenario, {"kind": kind, "step": step, "moment": moment})
            for step, scenario in sorted(scenario_for.items())
        ]

    with faulty_worker(lab, tmp_path):
        dying = play_all([Stage(lab, tmp_path, name, {"kind": "die"}) for name in SCENARIOS])
        # A new step fails here until a scenario reaches it.
        assert struck(dying, "die before") == struck(dying, "die after") == STEPS

        shortest_last = sorted(dying, key=lambda stage: -len(stage.steps()))
        scenario_for = {step: stage.scenario for stage in shortest_last for step in stage.steps()}
        faults = [("cancel", "after")]
        if LONG:
            faults += [("cancel", "before"), ("terminate", "before"), ("terminate", "after")]
        for kind, moment in faults:
            assert struck(play_all(at_each_step(kind, moment)), f"{kind} {moment}") == STEPS
    print(
        f"{len(STEPS)} steps, {len(SCENARIOS)} scenarios, {len(STEPS) * (2 + len(faults))} faults"
    )


def test_the_judge_notices_a_broken_guard(lab, tmp_path):
    rule = {"kind": "die", "step": "ShutDownSource", "moment": "after", "sabotage": True}
    with faulty_worker(lab, tmp_path):
        stage = Stage(lab, tmp_path, "an_import_deleted_halfway", rule).play()
    assert isinstance(stage.error, AssertionError)
    assert "poweredOff" in str(stage.error)

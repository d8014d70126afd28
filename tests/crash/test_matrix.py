"""A fault at every step of every lifecycle. WHERRY_CRASH=long adds more kinds of fault."""

import os

import pytest

from tests.crash.harness import SCENARIOS, Stage, faulty_worker, play_all
from tests.support.openstack import ON_OPENSTACK
from tests.support.waiting import eventually
from wherry.contracts.plans import PlanAction
from worker.main import all_activities

pytestmark = [pytest.mark.slow, pytest.mark.timeout(0)]

LONG = os.environ.get("WHERRY_CRASH") == "long"
STEPS = {implementation.definition.name for implementation in all_activities()}


def struck(stages, fault):
    return {step for stage in stages for step in stage.steps(fault)}


def strike_each_step(lab, directory, survey, kind, moment):
    """One playing for each step, of the shortest scenario that gets there."""
    shortest_first = sorted(survey, key=lambda stage: len(stage.steps()))
    untried = {
        step: [stage.scenario for stage in shortest_first if step in stage.steps()]
        for step in sorted(STEPS)
    }
    while untried:
        assert all(untried.values()), f"{kind} never struck {moment} all of {set(untried)}"
        stages = [
            Stage(lab, directory, names.pop(0), {"kind": kind, "step": step, "moment": moment})
            for step, names in untried.items()
        ]
        for step in struck(play_all(stages), f"{kind} {moment}"):
            del untried[step]


@pytest.fixture
def no_login_leaks(lab):
    # Those that earlier tests left by killing a worker.
    lab.vsphere.expire_logins()
    yield
    eventually(lambda: lab.vsphere.logins()["open"] == 0)


@pytest.mark.usefixtures("no_login_leaks")
def test_every_step_may_die_or_be_cancelled(lab, tmp_path):
    faults = [("cancel", "after")]
    if LONG:
        faults += [("cancel", "before"), ("terminate", "before"), ("terminate", "after")]
    with faulty_worker(lab, tmp_path):
        dying = play_all([Stage(lab, tmp_path, name, {"kind": "die"}) for name in SCENARIOS])
        # A new step fails here until a scenario reaches it.
        assert struck(dying, "die before") == struck(dying, "die after") == STEPS
        for kind, moment in faults:
            strike_each_step(lab, tmp_path, dying, kind, moment)
    print(f"{len(STEPS)} steps, {len(STEPS) * (2 + len(faults))} faults")


@pytest.mark.long
@pytest.mark.usefixtures("no_login_leaks")
def test_a_step_may_die_after_any_of_its_effects(lab, tmp_path):
    with faulty_worker(lab, tmp_path):
        played = play_all([Stage(lab, tmp_path, one, {"kind": "die-inside"}) for one in SCENARIOS])
    deaths = [step for stage in played for step in stage.steps("die-inside")]
    assert {"ShutDownSource", "ExportDisk", "CreateVm", "DestroyVm"} <= set(deaths)
    assert "WriteDisks" in struck(played, "die-inside write in the transfer pod")
    print(f"{len(deaths)} deaths inside {len(set(deaths))} steps")


@pytest.mark.long
def test_a_plans_pause_and_rollback_may_die_or_be_terminated_at_each_move(lab, tmp_path):
    rules = [{"kind": "die"}] + [
        {"action": action} | fault
        for action in (PlanAction.SET_ASIDE, PlanAction.CHECK, PlanAction.GO_BACK)
        for fault in ({"kind": "die-inside"}, {"kind": "terminate"})
    ]
    with faulty_worker(lab, tmp_path):
        scenario = "a_plan_that_is_paused_and_taken_back"
        played = play_all([Stage(lab, tmp_path, scenario, rule) for rule in rules])
    assert all("AdvancePlan" in stage.steps(stage.rule["kind"]) for stage in played)


@pytest.mark.parametrize(
    "kind",
    [pytest.param(kind, marks=ON_OPENSTACK) for kind in ("die", "die-inside")],
)
def test_an_import_from_openstack_may_die_at_every_step(lab, tmp_path, kind):
    with faulty_worker(lab, tmp_path):
        played = play_all([Stage(lab, tmp_path, "an_import_from_openstack", {"kind": kind})])
    assert "ExportDisk" in struck(played, kind)


def test_the_judge_notices_a_broken_guard(lab, tmp_path):
    rule = {"kind": "die", "step": "ShutDownSource", "moment": "after", "sabotage": True}
    with faulty_worker(lab, tmp_path):
        stage = Stage(lab, tmp_path, "an_import_deleted_halfway", rule).play()
    assert isinstance(stage.error, AssertionError)
    assert "poweredOff" in str(stage.error)

"""Selection and decisions, which are pure, at sizes and in corners that the lab is too slow for."""

import json
import re
from dataclasses import replace
from datetime import UTC, datetime

import pytest
import yaml

from tests.support.files import ROOT
from tests.support.paper_plan import PaperPlan
from tests.support.paper_plan import wave as paper_wave
from wherry.contracts.plans import PlanAction
from wherry.contracts.sources import ListedVm
from wherry.errors import Permanent
from wherry.plans import approvals
from wherry.plans.decide import decide
from wherry.plans.members import Member, MemberState
from wherry.plans.roster import Roster
from wherry.plans.selection import select
from wherry.plans.snapshot import PlanSnapshot
from wherry.plans.summary import status_fields
from wherry.plans.waves import WaveMembers
from wherry.resources.findings import Finding
from wherry.resources.imports import ImportSpec
from wherry.resources.models import parse
from wherry.resources.plans import PlanSpec

PAST = {"notAfter": "2020-01-01T00:00:00Z"}
HOLDS = {"Importing": "BeforeStart", "Copied": "BeforeStart", "Started": "BeforeFinish"}


def spec_of(*waves, **more):
    source = {"kind": "VmwareSource", "name": "lab"}
    return parse(PlanSpec, {"sourceCluster": source, "waves": waves} | more, "spec")


def inventory(*paths):
    return [ListedVm(folder=p.rpartition("/")[0], name=p.rpartition("/")[2]) for p in paths]


def snapshot(states, *, bound=True, cancelled=False, wave=None, **more):
    spec = spec_of({"name": "w", "patterns": ["*"], "allOrNothing": bound} | (wave or {}), **more)
    roster = select(spec, inventory(*(f"vm-{n:04}" for n in range(len(states)))), Roster())
    members = []
    for entry, state in zip(roster.entries, states, strict=True):
        held = {"hold": HOLDS[state]} if bound and state in HOLDS else {}
        obj = {
            "metadata": {},
            "spec": held | {"gate": more.get("gate")},
            "status": {"downtimeSeconds": 60},
        }
        obj["status"] |= {"importStatus": "sourceReady"} if state == "Copied" else {}
        text, message = json.dumps(obj), "long words " * 400
        members.append(Member(entry, entry.name, MemberState(state), text, "Why", message))
    return PlanSnapshot(spec, roster, one_wave(members), datetime.now(UTC), cancelled)


def one_wave(members):
    return {"w": WaveMembers(members, all_or_nothing=False)}


def test_the_manuals_plan_selects_by_name_folder_and_pattern():
    page = (ROOT / "docs/plans.md").read_text()
    spec = parse(PlanSpec, yaml.safe_load(re.search(r"```yaml(.*?)```", page, re.S)[1])["spec"], "")
    listed = inventory(
        *("prod/apps/db-01", "Billing DB", "prod/apps/eu/crm", "prod/apps-old/erp"),
        *("web-1", "web-test", "mail"),
    )
    template = ListedVm(name="web-golden", findings=[Finding.error("Template", "")])
    agent = ListedVm(name="vCLS (1)", folder="prod/apps")
    roster = select(spec, [*listed, template, agent], Roster())
    assert [(entry.wave, entry.path) for entry in roster.entries] == [
        ("databases", "prod/apps/db-01"),
        ("databases", "Billing DB"),
        ("apps", "prod/apps/eu/crm"),
        ("apps", "web-1"),
    ]
    billing = roster.import_spec(roster.entries[1])
    assert (billing["storageClass"], len(billing["networkMapping"])) == ("fast", 1)


@pytest.mark.parametrize(
    ("wave", "words"),
    [
        ({"vms": [{"name": "db"}]}, "set its folder to 'a' or 'b'"),
        ({"patterns": ["d?"]}, "a/db and b/db would both become db"),
        ({"vms": [{"name": "x"}, {"name": "x"}]}, "listed twice"),
        ({"vms": [{"name": "x", "onFailure": "Keep"}], "allOrNothing": True}, "cannot be Keep"),
        ({"vms": [{"name": "x", "warm": {}}], "allOrNothing": True}, "cannot be warm"),
        ({}, "needs vms, folders or patterns"),
    ],
)
def test_an_unclear_selection_is_refused(wave, words):
    with pytest.raises(Permanent, match=words):
        select(spec_of({"name": "w"} | wave), inventory("a/db", "b/db"), Roster())


def test_an_edit_renews_only_what_has_not_begun_and_a_retry_only_what_failed():
    now = snapshot(["Succeeded", "Importing", "Failed", "Blocked", "Ready"], bound=False)

    def renewed(**edit):
        spec = spec_of({"name": "w", "patterns": ["*"]}, **edit)
        listed = inventory(*(entry.name for entry in now.roster.entries))
        roster = now.reselected(spec, listed)
        revisions = {entry.name: entry.revision for entry in roster.entries}
        return [m.state for m in now.members if revisions[m.entry.name] != m.entry.revision]

    assert renewed(defaults={"forcePowerOff": True}) == ["Blocked", "Ready"]
    assert renewed(retries=1) == ["Failed", "Blocked"]
    assert renewed(exclude=["vm-0000", "vm-0001"]) == []


@pytest.mark.parametrize(
    ("states", "more", "action", "count"),
    [
        (["Ready", "Checking"], {}, None, 0),
        (["Copied", "Importing"], {}, None, 0),
        (["Copied", "Copied", "Ready", "Ready"], {"concurrency": 1}, PlanAction.BEGIN, 1),
        (["Copied", "Ready"], {"paused": True}, PlanAction.SET_ASIDE, 1),
        (["Copied", "Ready"], {"paused": True, "onPause": "Keep"}, None, 0),
        (["Copied", "Copied"], {"paused": True}, PlanAction.START_TARGETS, 2),
        (["Started", "Started"], {"rollback": True}, PlanAction.GO_BACK, 2),
        (["Succeeded", "Started"], {"rollback": True}, PlanAction.COMMIT, 1),
        (["Succeeded", "Returning"] * 3, {"rollback": True}, PlanAction.GO_BACK, 1),
        (["Succeeded", "Ready"], {"rollback": True, "cancelled": True}, PlanAction.GO_BACK, 1),
        (["Succeeded", "Started"], {"bound": False, "rollback": True}, PlanAction.GO_BACK, 1),
        (["RolledBack", "Ready"], {"bound": False}, None, 0),
        (["Importing", "Ready"], {"paused": True}, PlanAction.STEER, 1),
        (["Copied", "Copied"], {"gate": PAST}, PlanAction.START_TARGETS, 2),
        (["Copied", "Started"], {}, PlanAction.START_TARGETS, 1),
        (["Started", "Started"], {}, PlanAction.COMMIT, 2),
        (["Succeeded", "Started"], {"cancelled": True}, PlanAction.COMMIT, 1),
        (["Started", "Started"], {"cancelled": True}, PlanAction.ROLL_BACK, 2),
        (["Copied", "Importing", "RollingBack"], {"failureBudget": 9}, PlanAction.ROLL_BACK, 2),
        (["Copied", "Ready"], {"gate": PAST}, PlanAction.ROLL_BACK, 1),
        (["Failed", "Ready"], {"bound": False}, None, 0),
        (["Failed", "Ready"], {"bound": False, "failureBudget": 1}, PlanAction.BEGIN, 1),
        (["Importing", "Ready"], {"bound": False, "cancelled": True}, PlanAction.ROLL_BACK, 1),
    ],
)
def test_the_next_move(states, more, action, count):
    decision = decide(snapshot(states, **more))
    assert (decision.action, len(decision.members)) == (action, count)


def test_status_and_roster_stay_small_at_a_thousand_vms():
    now = snapshot(["Failed", "Succeeded"] * 500, bound=False)
    status = status_fields(now, decide(now))
    assert (status["progress"], status["total"]["failed"]) == ("500/1000", 500)
    assert len(json.dumps(status)) < 10_000
    assert len(now.roster.model_dump_json()) < 200_000


def test_a_plan_past_the_limit_is_refused_before_anything_moves():
    with pytest.raises(Permanent, match="may have 10,000 VMs, and this has 10,001"):
        snapshot(["Ready"] * 10_001)


@pytest.mark.parametrize(("bound", "begun"), [(False, 1), (True, 0)])
def test_a_newcomer_waits_and_so_does_its_all_or_nothing_wave(bound, begun):
    now = snapshot(["Ready"] * 2, bound=bound, gate={"requireApproval": True, "approved": True})
    roster = approvals.recorded(now.roster, now.spec, {"metadata": {}}, ())
    members = [replace(now.members[0], entry=roster.entries[0]), now.members[1]]
    decision = decide(replace(now, roster=roster, waves=one_wave(members)))
    assert decision.members == members[:begun]
    assert bound == ("approval of vm-0001" in decision.message)


def approved(now, **edit):
    """`now` after an edit, once the plan has recorded the approvals in it."""
    spec = spec_of(now.spec.waves[0].as_written(), **edit)
    roster = approvals.recorded(now.roster, spec, {"metadata": {}}, now.past_gate())
    pairs = zip(now.members, roster.entries, strict=True)
    return PlanSnapshot(spec, roster, one_wave([replace(m, entry=e) for m, e in pairs]), now.now)


def to_begin(now):
    return len(decide(now).members) if decide(now).action is PlanAction.BEGIN else 0


def test_a_wave_that_needs_its_own_approval_takes_no_other():
    now = snapshot(["Ready"] * 2, wave={"requireApproval": True})
    assert to_begin(approved(now, gate={"requireApproval": True, "approved": True})) == 0
    twice = approved(now, waveControls={"w": {"approvals": 2}})
    assert to_begin(twice) == 2
    assert to_begin(approved(twice)) == 0
    assert to_begin(approved(twice, waveControls={"w": {"approvals": 1}})) == 0


def test_an_approval_has_the_name_of_whoever_gave_it_and_the_next_does_not():
    now = snapshot(["Ready"], gate={"requireApproval": True, "approved": True})
    noted = json.dumps({"number": 0, "time": "2027-01-01T00:00:00Z", "by": "ops"})
    plan = {"metadata": {"annotations": {"wherry.dev/approval": noted}}}
    first = approvals.recorded(now.roster, now.spec, plan, ())
    withdrawn = approvals.recorded(first, spec_of({"name": "w", "patterns": ["*"]}), plan, ())
    second = approvals.recorded(withdrawn, now.spec, plan, ())
    assert [one.approval_of(one.entries[0]).by for one in (first, second)] == ["ops", None]


def test_a_rollback_of_a_misspelt_wave_stops_the_plan():
    decision = decide(snapshot(["Ready"], waveControls={"x": {"rollback": True}}))
    assert (decision.state, decision.action) == ("Stalled", None)


def test_a_vms_own_storage_class_goes_before_the_shared_mapping():
    mapping = [{"sourceDatastore": "ds1", "storageClass": "slow"}]
    vms = [{"name": "db", "storageClass": "fast"}, {"name": "web"}]
    spec = spec_of({"name": "w", "vms": vms}, defaults={"storageMapping": mapping})
    roster = select(spec, inventory("db", "web"), Roster())
    specs = [parse(ImportSpec, roster.import_spec(entry), "") for entry in roster.entries]
    assert [one.volume_options(0, "ds1").storage_class for one in specs] == ["fast", "slow"]


def test_a_sheet_whose_folders_are_all_wrong_stops_before_any_preflight():
    wave = {"name": "w", "vms": [{"name": f"vm{n}", "folder": "/DC1/prod"} for n in range(30)]}
    listed = inventory(*(f"prod/vm{n}" for n in range(30)))
    with pytest.raises(Permanent, match=r"30 VMs are not where .* DC1/prod/vm0; .* is 'prod'"):
        select(spec_of(wave), listed, Roster())
    assert len(select(spec_of(wave, failureBudget=30), listed, Roster()).entries) == 30


def test_only_a_wave_that_has_changed_is_worked_out_again():
    plan = PaperPlan(paper_wave("a", "x", "y"), paper_wave("b", "z"))
    before = plan.snapshot.waves
    after = plan.becomes(x="moved").snapshot.waves
    assert (after["a"].tally.succeeded, before["a"].tally.succeeded) == (1, 0)
    assert after["b"] is before["b"]
    assert after["a"].members[1] is before["a"].members[1]

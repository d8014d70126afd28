"""`wherry plan check`, and the report of the plan that it has checked."""

import csv
import io
import json
import os
import signal
import subprocess
import sys

import pytest

from tests.support.members import SATURDAY, member, stamp
from tests.support.plans import Plan, wave
from tests.support.runs import assert_one_line_error, wherry
from tests.support.waiting import eventually
from wherry.contracts.sources import ListedVm
from wherry.errors import Permanent
from wherry.plans.check.edition import NextEdition, next_edition
from wherry.plans.check.manifest import copy_to_check, read_manifest
from wherry.plans.check.verdict import sort_out
from wherry.plans.members import Member, MemberState
from wherry.plans.roster import Roster
from wherry.plans.selection import select
from wherry.plans.snapshot import PlanSnapshot
from wherry.plans.waves import WaveMembers
from wherry.resources.plans import PlanSpec
from wherry_lab.kinds import IMPORT, PLAN

MANIFEST = """\
apiVersion: wherry.dev/v1alpha1
kind: ImportPlan
metadata: {name: estate, uid: old, finalizers: [theirs]}
spec:
  sourceCluster: {kind: VmwareSource, name: lab}
  dryRun: false
  rollback: true
  gate: {requireApproval: true, approved: true}
  waveControls: {w: {approvals: 1}}
  waves: [{name: w, patterns: ["*"], window: {notAfter: 2027-01-10T04:00:00+01:00}}]
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_copy_is_an_unapproved_dry_run_whatever_the_file_says(encoding):
    text = f"kind: Secret\n---\n{MANIFEST}---\n".replace("\n", "\r\n")
    copy = copy_to_check(read_manifest(text.encode(encoding)), "mine", "abc")
    window = {"notAfter": "2027-01-10T04:00:00+01:00"}
    assert copy == {
        "metadata": {
            "namespace": "mine",
            "name": "estate-check-abc",
            "labels": {"wherry.dev/check-of": "estate"},
        },
        "spec": {
            "sourceCluster": {"kind": "VmwareSource", "name": "lab"},
            "dryRun": True,
            "gate": {"requireApproval": True},
            "waves": [{"name": "w", "patterns": ["*"], "window": window}],
        },
    }


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "no ImportPlan"),
        ("VM,Wave\nweb,1\n", "from-csv"),
        ("kind: [Secret]\n---\n- 1", "no ImportPlan, only ['Secret']"),
        ("a: b\n\tc: d", "not YAML: line 2"),
        ("a: 2027-13-45", "not YAML"),
        ("a: !!timestamp x", "not YAML"),
        ("a: !!bool x", "not YAML"),
        ("PK\x03\x04\x00", "not YAML"),
        (f"{MANIFEST}---\n{MANIFEST}", "2 ImportPlans"),
        (MANIFEST.replace("v1alpha1", "v1"), "apiVersion"),
        (MANIFEST.replace("name: estate", "name: 7"), "metadata.name"),
        (MANIFEST.replace("dryRun", "dryrun"), "dryrun"),
        (MANIFEST.partition("spec:")[0], "spec"),
    ],
)
def test_a_bad_manifest_is_refused_with_its_cause(text, words):
    with pytest.raises(Permanent) as refusal:
        read_manifest(text.encode())
    assert words in refusal.value.message


def test_vms_share_a_finding_that_differs_only_in_their_names():
    def checked(name, severity):
        finding = {"severity": severity, "reason": "Why", "message": f"{name} has a db-lock"}
        outline = {"bytesToCopy": 5, "storageClass": "", "disks": [{"capacity": 8}]}
        status = {"findings": [finding], "plan": outline if severity == "Warning" else None}
        return member(
            name, "Ready" if status["plan"] else "Blocked", {"spec": {}, "status": status}
        )

    members = [checked("app", "Warning"), checked("db", "Error"), checked("web", "Error")]
    found = sort_out(members, NextEdition([]))
    assert ([vm.name for vm in found.workloads], found.blocked) == (["app"], ["db", "web"])
    assert [(one.severity, one.message, one.vms) for one in found.findings] == [
        ("Error", "the VM has a db-lock", ["db", "web"]),
        ("Warning", "the VM has a db-lock", ["app"]),
    ]


def test_the_next_edition_of_a_plan_that_has_begun_is_selected_as_that_plan_would():
    def spec_with(*waves, **more):
        source = {"kind": "VmwareSource", "name": "lab"}
        return PlanSpec.model_validate({"sourceCluster": source, "waves": waves} | more)

    pilot = {"name": "pilot", "folders": ["pilot"]}
    rest = {"name": "rest", "patterns": ["*"], "vms": [{"name": "warm", "warm": {}}]}
    states = {"moved": "Succeeded", "warm": "Syncing", "db": "Failed", "off": "Importing"}
    listed = [ListedVm(name=name, folder="pilot" * (name == "moved")) for name in states]
    roster = select(spec_with(pilot, rest), listed, Roster(frozen=True))
    members = [Member(one, "", MemberState(states[one.name])) for one in roster.entries]
    live = PlanSnapshot(None, roster, {"": WaveMembers(members, all_or_nothing=False)}, SATURDAY)

    added = [{"name": "new"}, {"name": "db", "storageClass": "fast"}]
    edition = next_edition(spec_with(pilot, rest | {"vms": rest["vms"] + added}), live)
    assert (edition.moved, edition.under_way) == (["pilot/moved"], ["off"])
    assert [own.entry.name for own, _ in edition.syncing] == ["warm"]
    assert [wave["vms"] for wave in edition.waves_to_check] == [
        [{"name": "new"}, {"name": "db", "folder": "/", "storageClass": "fast"}]
    ]
    with pytest.raises(Permanent, match="warm is being copied, so its storageClass cannot change"):
        next_edition(spec_with(pilot, rest, defaults={"storageClass": "slow"}), live)


def manifest_of(site, name, *waves, source="lab"):
    spec = {"sourceCluster": {"kind": "VmwareSource", "name": source}, "waves": waves}
    metadata = {"name": name, "namespace": site.namespace}
    typed = {"apiVersion": PLAN.api_version, "kind": "ImportPlan"}
    return json.dumps(typed | {"metadata": metadata, "spec": spec})


@pytest.mark.slow
def test_a_plan_is_reported_and_its_next_edition_checked_without_a_shutdown(site):
    first, second, mute = site.vm(), site.vm(), site.vm(tools=False)
    plan = Plan(site, wave("pilot", first))
    plan.ends("Succeeded")

    done = wherry("plan", "report", plan.name, "-n", site.namespace, "-o", "csv", env=site.lab.env)
    (row,) = csv.DictReader(io.StringIO(done.stdout))
    target = plan.import_of(first).target["metadata"]
    assert (row["Target namespace"], row["Target name"]) == (target["namespace"], target["name"])
    assert target["creationTimestamp"] <= row["Ended at"]
    assert "" < row["Started at"] <= row["Shut down at"] <= target["creationTimestamp"]
    assert row["Verified"] == "source digest; image checksum; instance ready"

    late = wave("rest", second, mute, window={"notAfter": "2020-01-01T00:00:00Z"})
    text = manifest_of(site, plan.name, wave("pilot", first), late)
    done = wherry("plan", "check", "-", "-o", "json", input=text, env=site.lab.env)
    assert done.returncode == 1
    assert done.stderr.endswith("wherry: 1 of 3 VMs is blocked; wave rest does not fit\n")
    verdict = json.loads(done.stdout)
    assert (verdict["moved"], verdict["blocked"]) == ([first.name], [mute.name])
    assert verdict["findings"][0]["reason"] == "ToolsNotRunning"
    assert verdict["rates"]["fixedSeconds"]["origin"] == "measured"
    (rest,) = verdict["waves"]
    assert sum(rest["volumeBytes"].values()) == second.raws[0].stat().st_size

    text = manifest_of(site, plan.name, wave("pilot", first), wave("rest", second))
    done = wherry("plan", "check", "-", "--rate", "2M", input=text, env=site.lab.env)
    assert done.returncode == 0, done.stderr
    assert "2.0 MB/s for each VM at most: given with --rate" in done.stdout
    eventually(lambda: len(site.api.list(IMPORT, site.namespace)) == 1)
    assert [one["metadata"]["name"] for one in site.api.list(PLAN, site.namespace)] == [plan.name]
    assert plan.moment(second, "off") is None


@pytest.mark.slow
@pytest.mark.long
def test_a_check_that_is_interrupted_or_killed_leaves_nothing_for_long(site, tmp_path):
    def copies():
        return site.api.list(PLAN, site.namespace)

    def interrupt(ending):
        command = [sys.executable, "-m", "starter.cli", "plan", "check", file]
        with subprocess.Popen(
            command, env=os.environ | site.lab.env, stderr=subprocess.PIPE
        ) as cli:
            eventually(copies)
            cli.send_signal(ending)
            assert b"Traceback" not in cli.communicate()[1]

    vm, file = site.vm(), tmp_path / "plan.json"
    file.write_text(manifest_of(site, "estate", wave("all", vm), source="lap"))
    assert_one_line_error(wherry("plan", "check", file, env=site.lab.env), "no VmwareSource")
    file.write_text(manifest_of(site, "estate", wave("all", vm)))
    # A shell's background job ignores SIGINT, and so would its children.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    site.lab.process("starter").kill()
    for ending in (signal.SIGINT, signal.SIGTERM):
        interrupt(ending)
        assert copies() == []
    interrupt(signal.SIGKILL)
    site.lab.start("starter")

    def has_ended(copy):
        return "status" in copy and not copy["metadata"].get("finalizers")

    (left,) = eventually(lambda: list(filter(has_ended, copies())))
    for condition in left["status"]["conditions"]:
        condition["lastTransitionTime"] = stamp(-(10**9))
    site.api.call("PUT", f"{PLAN.path(site.namespace, left['metadata']['name'])}/status", left)
    assert wherry("plan", "check", file, env=site.lab.env).returncode == 0
    eventually(lambda: not copies() and not site.api.list(IMPORT, site.namespace))
    assert [f"vsphere/{vm.name}", "asked to shut down"] not in site.lab.host.timeline()

"""What a sheet's further columns, and the flags of `from-csv`, put into a plan."""

import json

import pytest

from starter.cli.actions import sheet_plan
from tests.support.files import SAMPLES
from tests.support.runs import wherry
from wherry.errors import Permanent
from wherry.plans.spreadsheet import Choices, read_sheet
from wherry.resources.plans import MOST_VMS

SURVEY = """\
VM,Wave,Target namespace,Host,Can go warm,Already moved,Blockers,Owner,label:example.com/tier,Notes
web,1,shop,esxi-1,yes,unknown,,Zoë Müller,front,call first
old,2,,esxi-1,no,no,,-,,
fixed,2,,esxi-1,no,no,Hard disk 1 is an RDM,ops,,
quorum,,,esxi-1,no,no,Hard disk 1 is an RDM,,,
gone,1,,esxi-1,yes,yes,,,,
"""


def notes(text, **choices):
    return read_sheet(text.encode(), Choices(**choices)).notes


def manifest(count, fields=None, **spec):
    vms = [{"name": f"vm-{number}", **(fields or {})} for number in range(count)]
    source = {"kind": "VmwareSource", "name": "lab"}
    spec = {"sourceCluster": source, "waves": [{"name": "all", "vms": vms}], **spec}
    return {"metadata": {"name": "estate"}, "spec": spec}


def test_a_filled_in_survey_and_the_flags_become_a_plan():
    flags = """--source lab -o json --label-column Owner --label moved-by=wherry
        --datastore fast=ssd --destination kubevirt --target-namespace rest
        --approve-each-wave --hold-after 1 --dry-run --warm --or-cold"""
    done = wherry("plan", "from-csv", "-", *flags.split(), input=SURVEY)
    labels = {"example.com/tier": "front", "owner": "Zoe-Muller"}
    web = {"name": "web", "targetNamespace": "shop", "labels": labels, "warm": {}}
    cold = [{"name": "old"}, {"name": "fixed", "labels": {"owner": "ops"}}]
    assert json.loads(done.stdout)["spec"] == {
        "sourceCluster": {"kind": "VmwareSource", "name": "lab"},
        "defaults": {
            "storageMapping": [{"sourceDatastore": "fast", "storageClass": "ssd"}],
            "destination": "KubeVirt",
            "targetNamespace": "rest",
            "labels": {"moved-by": "wherry"},
        },
        "targetNamespaces": ["rest", "shop"],
        "dryRun": True,
        "waves": [
            {"name": "wave-1", "vms": [web], "holdAfter": True, "requireApproval": True},
            {"name": "wave-2", "vms": cold, "requireApproval": True},
        ],
    }
    assert done.stderr.splitlines() == [
        "Note: these columns are not used: 'Notes'; --label-column makes a label of one",
        "Note: left out the VMs that have already moved: 'gone'",
        "Note: left out the VMs that have blockers and no wave: 'quorum'",
        "Note: these VMs cannot move until their blockers are gone: 'fixed'",
        "Note: rewrote the values that a label cannot hold, such as 'Zoë Müller' as 'Zoe-Muller'",
        "Note: these VMs move cold, and are off for their whole copy: 'old', 'fixed'",
    ]


def test_an_empty_wave_column_gives_one_wave():
    sheet = read_sheet(b"VM,Wave\na,\nb,\n", Choices())
    assert sheet.waves == [{"name": "all", "vms": [{"name": "a"}, {"name": "b"}]}]
    assert sheet.notes == ["no VM has a wave, so all are in one wave, named all"]


def test_only_columns_that_a_person_added_get_a_note():
    assert notes("VM,Target namespce,Empty\na,b,\n") == [
        "these columns are not used: 'Target namespce'; "
        "by 'Target namespce', did you mean 'Target namespace'?"
    ]
    assert "did you mean" not in notes("VM,Folder,Holder\na,b,c\n")[0]
    assert "did you mean 'Wave'" in notes("VM,Wave,Wavee\na,,1\n")[0]
    assert "'Wave 2'" in notes("VM,Wave,Blockers,Wave 2\na,,,1\n")[0]
    assert "left out the folders" in notes("VM,Powerstate,Folder\na,poweredOn,prod\n")[0]
    assert "'Host'" in notes("VM,Host\na,b\n")[0]
    (note,) = notes("VM,Powerstate,Host,Network #2,Owner\na,poweredOn,b,c,d\n")
    assert note.startswith("these columns are not used: 'Owner';")
    rvtools = read_sheet((SAMPLES / "rvtools-xlsx.xlsx").read_bytes(), Choices())
    assert not [note for note in rvtools.notes if "not used" in note]
    with pytest.raises(Permanent, match="no column is headed Onwer; did you mean 'Owner'"):
        notes("VM,Owner\na,b\n", label_columns=["Onwer"])


@pytest.mark.parametrize(
    ("gate", "warns"),
    [
        ({}, True),
        ({"notBefore": "2001-01-01T00:00:00Z"}, True),
        ({"notBefore": "2999-01-01T00:00:00Z"}, False),
        ({"requireApproval": True}, False),
    ],
)
def test_a_plan_that_waits_for_nothing_gets_a_note(gate, warns):
    assert ("without asking" in "".join(sheet_plan.review(manifest(1, gate=gate)))) == warns


def test_a_label_that_preflight_would_refuse_is_refused_at_once():
    with pytest.raises(Permanent, match="'cost centre' is not a label's key"):
        list(sheet_plan.review(manifest(1, {"labels": {"cost centre": "1"}})))
    with pytest.raises(Permanent, match="cannot have the value 'a b'"):
        list(sheet_plan.review(manifest(1, defaults={"labels": {"owner": "a b"}})))


def test_the_limits_of_a_plan_of_an_annotation_and_of_etcd_are_named(tmp_path):
    (file := tmp_path / "vms.csv").write_text("\n".join(["VM", *map(str, range(MOST_VMS + 1))]))
    with pytest.raises(Permanent, match="room for 10,000 VMs, and this has 10,001"):
        sheet_plan.read(file, Choices())
    long = {"folder": "f" * 1000}
    assert not list(sheet_plan.review(manifest(200, long, dryRun=True)))
    assert "--server-side" in next(sheet_plan.review(manifest(260, long)))
    with pytest.raises(Permanent, match="more than Kubernetes stores"):
        next(sheet_plan.review(manifest(1500, long)))


@pytest.mark.parametrize(
    ("text", "choices"),
    [
        ("VM,Datacenter,Wave\na,A,1\nb,B,\n", {"datacenter": "B"}),
        ("VM,Template,Wave\na,yes,1\nb,no,\n", {}),
        ("VM,Batch\nb,\n", {"wave_column": "Batch"}),
    ],
)
def test_where_waves_are_meant_a_vm_without_one_is_not_moved(text, choices):
    with pytest.raises(Permanent, match="b has no wave"):
        notes(text, **choices)


def test_blockers_and_moves_may_be_written_in_a_persons_words():
    text = b"VM,Blockers,Already moved\na,none,\nb,-,no\nc,,done\nd,the DBA,\n"
    assert read_sheet(text, Choices()).waves[0]["vms"] == [{"name": "a"}, {"name": "b"}]


def test_a_plan_that_could_not_be_applied_or_selected_does_not_go_unremarked():
    flags = ("plan", "from-csv", "-", "--source", "lab", "--force-power-off")
    done = wherry(*flags, input="VM,Folder\nweb,prod\nweb,test\nDB,\ndb,\napp,\n")
    assert "several VMs would become 'web', 'db';" in done.stderr
    assert "forcePowerOff: true" in done.stdout
    assert "'My Plan' may hold only" in wherry(*flags, "--name", "My Plan", input="VM\na\n").stderr


def test_the_same_command_still_works_once_a_wave_has_moved():
    sheet = "VM,Wave,Already moved\na,1,yes\nb,2,no\n"
    done = wherry("plan", "from-csv", "-", "--source", "lab", "--hold-after", "1", input=sheet)
    assert (done.returncode, "wave-1" in done.stdout) == (0, False)

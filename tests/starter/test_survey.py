"""`wherry vms`: its filters and totals, and the way from its sheet to VMs that have moved."""

import json

import pytest
import yaml

from starter.cli.survey.filters import Filters
from starter.cli.survey.output import print_summary, print_vms
from starter.cli.survey.rows import Row
from tests.support.job import Job
from tests.support.runs import assert_one_line_error, wherry
from wherry.contracts.sources import SurveyedDisk, SurveyedVm
from wherry.errors import Permanent
from wherry.plans.spreadsheet import Choices, read_sheet
from wherry.resources.findings import Finding
from wherry.util.units import GIB
from wherry_lab import accounts
from wherry_lab.api import Resource
from wherry_lab.kinds import PLAN, SERVICE_ACCOUNT, VM

RBAC = "rbac.authorization.k8s.io"
ROLE = Resource(f"{RBAC}/v1", "Role", "roles")
BINDING = Resource(f"{RBAC}/v1", "RoleBinding", "rolebindings")


def row(name, folder, *datastores, moved=False, **facts):
    disks = [SurveyedDisk(capacity=4 * GIB, used=GIB, datastore=one) for one in datastores]
    facts = {"warm_findings": [], "running": True, "networks": ["LAN"]} | facts
    return Row(SurveyedVm(name=name, folder=folder, disks=disks, **facts), moved)


ROWS = [
    row("=web [1]", "prod/web", "slow", guest_os="Ubuntu Linux", host="a", moved=None),
    row("007", "prod", "slow", "fast", "fast", networks=["LAN", "DMZ"], warm_findings=None),
    row("done", "", "slow", guest_os="Microsoft Windows", moved=True),
    row("rdm", "production", "slow", running=False, findings=[Finding.error("Rdm", "an RDM")]),
]


@pytest.mark.parametrize(
    ("filters", "names"),
    [
        (Filters(folders=["/prod/"]), ["=web [1]", "007"]),
        (Filters(names=["*[1]", "r?m"]), ["=web [1]", "rdm"]),
        (Filters(systems=["windows"]), ["done"]),
        (Filters(networks=["DMZ"], datastores=["slow"]), ["007"]),
        (Filters(hosts=["a"], running=False), []),
        (Filters(warm=False), ["007", "rdm"]),
        (Filters(moved=False, blocked=False), ["=web [1]", "007"]),
    ],
)
def test_filters(filters, names):
    assert [one.vm.name for one in filters.apply(ROWS)] == names


def test_a_misspelt_filter_is_an_error():
    with pytest.raises(Permanent, match="no VM has the network 'dmz'; did you mean 'DMZ'"):
        Filters(networks=["dmz"]).apply(ROWS)


def test_the_summary_counts_vms_once_and_disks_where_they_are(capsys):
    print_summary(ROWS, "table")
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lines[0] == "VMs: 4 (3 on, 1 blocked, 2 able to go warm, at least 1 moved)"
    assert {"LAN 4", "DMZ 1", "slow 4 16.0 GiB 4.0 GiB", "fast 1 8.0 GiB 2.0 GiB"} < set(lines)


def test_the_sheet_reads_back_as_it_is(capsys):
    print_vms(ROWS, "csv")
    text = capsys.readouterr().out
    assert '"\'=web [1]"' in text
    sheet = read_sheet(text.encode(), Choices())
    vms = [{"name": "=web [1]", "folder": "prod/web"}, {"name": "007", "folder": "prod"}]
    assert (sheet.waves, sheet.cold) == ([{"name": "all", "vms": vms}], vms[1:])
    assert not [note for note in sheet.notes if "not used" in note]
    print_vms([*ROWS, row("web ", "")], "csv")
    assert "would read these names changed: 'web ';" in capsys.readouterr().err


def reader_of_own_namespace(site):
    """The environment of a user who may read everything there, and nothing elsewhere."""
    meta = {"namespace": site.namespace, "name": "reader"}
    rule = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}
    site.api.create(SERVICE_ACCOUNT, {"metadata": meta})
    site.api.create(ROLE, {"metadata": meta, "rules": [rule]})
    role = {"apiGroup": RBAC, "kind": "Role", "name": "reader"}
    subjects = [{"kind": "ServiceAccount"} | meta]
    site.api.create(BINDING, {"metadata": meta, "roleRef": role, "subjects": subjects})
    file = site.directory / "kubeconfig"
    accounts.write_kubeconfig_of(site.api, meta, site.lab.directory, file)
    return site.lab.env | {"KUBECONFIG": str(file)}


@pytest.mark.slow
def test_a_surveys_sheet_moves_its_vms_and_the_next_survey_says_so(site):
    lab, top = site.lab, site.namespace
    lab.vsphere.add_estate(vms=6, folder=top, prefix=f"{top}-")
    reader = reader_of_own_namespace(site)

    def survey(*flags, env=lab.env):
        done = wherry("vms", "lab", "-n", top, "--folder", top, *flags, env=env)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def moved(env):
        found = json.loads(survey("-o", "json", env=env))
        return {vm["name"].removeprefix(f"{top}-"): vm.get("movedTo", vm["moved"]) for vm in found}

    sheet = survey("--name", "*-pg-01", "--name", "*-golden-*", "--name", "*-quorum", "-o", "csv")
    networks = ("--network", "Prod VLAN 100=vlan", "--network", "Backup=vlan")
    done = wherry("plan", "from-csv", "-", "--source", "lab", "-n", top, *networks, input=sheet)
    Job(lab, PLAN, "plan", site.api.create(PLAN, yaml.safe_load(done.stdout))).ends()
    assert [vm["metadata"]["name"] for vm in site.api.list(VM, top)] == [f"{top}-pg-01"]

    others = ["shop-01", "Billing DB", "golden-image", "build-01", "quorum"]
    gone = f"{top}/{top}-pg-01"
    assert moved(lab.env) == dict.fromkeys(others, False) | {"pg-01": gone}
    assert moved(reader) == dict.fromkeys(others) | {"pg-01": gone}
    assert_one_line_error(wherry("vms", "labb", "-n", top, env=lab.env), "did you mean 'lab'?")

"""Spreadsheets as people save them, and reports as spreadsheets open them."""

import csv
import io
import zipfile
from pathlib import Path

import openpyxl
import pytest
import yaml

from tests.support.files import EXAMPLES, SAMPLES
from tests.support.runs import assert_one_line_error, wherry
from wherry.errors import Permanent
from wherry.plans.spreadsheet import Choices, read_sheet
from wherry.plans.tables import MOST_ROWS, write_table

ESTATE = EXAMPLES / "estate.csv"
TEXT = ESTATE.read_text()
TWO_VCENTERS = (SAMPLES / "rvtools-two-vcenters.csv").read_text()
WAVES = [
    {
        "name": "wave-1",
        "vms": [{"name": "db-01"}, {"name": "Billing DB", "targetName": "billing-db"}],
    },
    {"name": "wave-2", "vms": [{"name": "web-01"}, {"name": "web-02"}]},
    {"name": "wave-10", "vms": [{"name": "Büro-Drucker"}]},
]


def waves(data, **choices):
    data = data.encode() if isinstance(data, str) else data
    return read_sheet(data, Choices(**choices)).waves


def workbook(**sheets):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for title, text in sheets.items():
        sheet = book.create_sheet(title)
        for row in csv.reader(io.StringIO(text)):
            sheet.append([int(cell) if cell.isdigit() else cell or None for cell in row])
    book.save(saved)
    return saved.getvalue()


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(workbook(Notes="Name\nMove of January", Estate="\n\n" + TEXT), id="xlsx"),
        pytest.param(workbook(vDisk="VM,Wave,Folder,Template\nx,1", vInfo=TEXT), id="rvtools"),
        pytest.param(TEXT + ("," * 89 + "\n") * 2 * MOST_ROWS, id="empty rows"),
        TEXT.replace(",", ";").replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.replace(",", "\t").encode("utf-16"),
        "sep=;\n" + TEXT.replace(",", ";").replace("\n", "\r"),
        "Name,Move of January\n,,\n" + TEXT,
        TEXT.replace("VM,Wave,Target name", " vm_name , WAVE ,TARGETNAME"),
        TEXT.replace("\nweb-01", "\n\n,,\nVM,Wave,Target name\nweb-01") + ",,\n\n",
        TEXT + "Total,16,\n",
        TEXT.replace(",1,", ",Wave 1,", 1).replace(",2,", ",2.0,"),
    ],
)
def test_the_same_sheet_saved_otherwise_gives_the_same_waves(data):
    assert waves(data) == WAVES


def test_rvtools_folders_lose_their_datacenter_and_templates_are_left_out():
    vms = [
        {"name": "db-01", "folder": "prod/db"},
        {"name": "web-01", "folder": "/"},
        {"name": "old"},
    ]
    data = (Path(__file__).parent / "samples/vinfo.csv").read_bytes()
    assert waves(data) == [{"name": "all", "vms": vms}]


@pytest.mark.parametrize(
    ("data", "words", "answer"),
    [
        ("VM,Name\na,b\n", "'VM' and 'Name' could each be the name", {"name_column": "vm"}),
        ("Server\na\n", "no column is headed VM", {"name_column": "Server"}),
        ("VM,Wave\na,app\nb,db\nc,app\n", "order is unclear", {"waves": ["db", "app"]}),
        ("VM,Wave\na,1\nb,\n", "line 3: b has no wave", {"waves": ["1"]}),
        ("VM,Wave\na,db\nb,#N/A\n", "line 3: b has no wave", {"waves": ["db"]}),
        ("VM,Wave\na,later\nb,1\n", "only some waves", {"waves": ["1", "later"]}),
        ("VM,Datacenter\na,x\nb,y\n", "--datacenter", {"datacenter": "X"}),
        (TEXT.encode("cp1252"), "line 6 is not UTF-8", {"encoding": "cp1252"}),
        ("VM\na\n\na\n", "line 4: a is on line 2 too", None),
        ("VM,Wave\na,b,1\n", "line 2 has more cells", None),
        ('VM\n"a\nb\n', "line 2: .*quotes", None),
        ("VM\n1.23E+11\n", "format it as text", None),
        ("VM,Template\na,maybe\n", "write true or false", None),
        ("VM\n", "lists no VM", None),
        ("VM,Wave\na,TBD\n", "line 2: a has no wave", None),
        ("VM,Already moved\na,yes\n", "every VM has moved", None),
        ("VM,Target namespace\na,Team A\n", "line 2: target namespace 'Team A'", None),
        ("VM,label:owner\na,李\n", "line 2: the label owner cannot hold '李'", None),
        ("VM,label:a,Label: a\nx,1,2\n", "two columns give the label a", None),
        (b"PK\x03\x04", "no readable .xlsx workbook", None),
        (b"\xd0\xcf\x11\xe0", "save it as .xlsx or CSV", None),
        (
            TWO_VCENTERS,
            "vc1.example.com, vc2.example.com.*--vcenter",
            {"vcenter": "VC2.example.com"},
        ),
    ],
)
def test_what_is_unclear_gets_a_message_and_an_option_settles_it(data, words, answer):
    with pytest.raises(Permanent, match=words):
        waves(data)
    assert answer is None or waves(data, **answer)


def test_rvtools_own_workbook_is_read():
    (wave,) = waves((SAMPLES / "rvtools-xlsx.xlsx").read_bytes())
    assert [vm["name"] for vm in wave["vms"]] == ["web-01", "db-01"]


def test_vspheres_cluster_agents_are_left_out_with_a_note():
    data = (SAMPLES / "rvtools-vcls.csv").read_bytes().rstrip() + b"\nvCLS (2)\nvCLS-monitor\n"
    sheet = read_sheet(data, Choices())
    assert [vm["name"] for vm in sheet.waves[0]["vms"]] == ["web-01", "vCLS-monitor"]
    assert sheet.notes == ["left out 2 vCLS VMs, which are vSphere's own cluster agents"]


def test_the_limits_on_rows_and_on_a_workbooks_size_are_named():
    with pytest.raises(Permanent, match="more than 100,000 rows"):
        waves("VM\n" + "".join(f"vm-{number}\n" for number in range(MOST_ROWS + 1)))
    book = io.BytesIO(workbook(vInfo=TEXT))
    with zipfile.ZipFile(book, "a") as archive:
        archive.writestr("xl/worksheets/sheet9.xml", "<row>" + "<c/>" * 20_000 + "</row>")
    with pytest.raises(Permanent, match="more than 16,384 cells"):
        waves(book.getvalue())
    with zipfile.ZipFile(book, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for number in range(16):
            archive.writestr(f"xl/media/{number}", bytes(32 << 20))
    with pytest.raises(Permanent, match=r"unpacks to over 512\.0 MiB"):
        waves(book.getvalue())


def test_text_in_a_report_stays_text_and_reads_back():
    names = ["=1+1", "+x", "-x", "@SUM(A1)", "007", "1e5", "3-4", "MAR1", "TRUE", "'q"]
    text = write_table([["VM", "Bytes"], *([name, 5] for name in [*names, "web-01"])])
    rows = list(csv.reader(io.StringIO(text), quoting=csv.QUOTE_NONNUMERIC))
    assert rows[1:] == [*([f"'{name}", 5] for name in names), ["web-01", 5]]
    assert [vm["name"] for vm in waves(text)[0]["vms"]] == [*names, "web-01"]


def test_the_command_prints_a_plan_without_a_cluster():
    command = ["plan", "from-csv", ESTATE, "--source", "lab", "--all-or-nothing"]
    env = {"KUBECONFIG": "absent"}
    plan = yaml.safe_load(wherry(*command, "1", "--network", "VM Network=vlan1", env=env).stdout)
    assert (plan["kind"], plan["metadata"]) == ("ImportPlan", {"name": "estate"})
    assert plan["spec"]["waves"] == [WAVES[0] | {"allOrNothing": True}, *WAVES[1:]]
    assert_one_line_error(wherry(*command, "3", env=env), "no wave wave-3")
    assert_one_line_error(wherry(*command, "1", "--not-after", "2027-01-09 22:00", env=env), "zone")


def test_names_that_go_would_read_as_something_else_are_quoted():
    odd = ["y", "N", "1e3", "0o17", "-1E+3", "0b11", "1_0.5"]
    rows = "\n".join(["VM", *odd])
    done = wherry("plan", "from-csv", "-", "--source", "lab", input=rows)
    assert all(f"name: '{name}'" in done.stdout for name in odd)

"""A plan's report, from made-up imports. test_check.py has one from the lab."""

import base64
import hashlib
import re
from datetime import timedelta
from html.parser import HTMLParser

import pytest

from tests.support.members import SATURDAY, member, moved, stamp
from wherry.plans.report.axis import Axis
from wherry.plans.report.page import render
from wherry.plans.report.totals import report_of
from wherry.plans.roster import Approval, Attempt, Roster
from wherry.util.wording import human_duration

WEEK = 7 * 86400


def at(seconds):
    return SATURDAY + timedelta(seconds=seconds)


class Page(HTMLParser):
    def __init__(self, members, roster=None, text="plan"):
        super().__init__()
        self.tags, self.texts = [], []
        plan = {
            "metadata": {"name": "estate", "namespace": "default"},
            "spec": {"sourceCluster": {"kind": text, "name": text}},
            "status": {"message": text},
        }
        self.html = render(report_of(roster or Roster(), members, "default"), plan, at(3 * WEEK))
        self.feed(self.html)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data)


def test_a_row_keeps_the_first_releases_fields_and_adds_the_record():
    obj = moved(at=60, importedVirtualMachineName="db", spec={"targetNamespace": "finance"})
    roster = Roster(approvals=[Approval(time=at(-599.5), by="ops")])
    members = [member("DB", "Succeeded", obj, folder="prod", approved_by=0, attempt=1)]
    (row,) = report_of(roster, members, "default").rows
    assert list(row.model_dump(mode="json").items()) == [
        *{"wave": "w", "vm": "DB", "folder": "prod", "state": "Succeeded", "bytes": 10**9}.items(),
        *{"downtimeSeconds": 60, "target": "db", "import": "plan-import"}.items(),
        *{"reason": "", "message": "", "targetNamespace": "finance", "warm": False}.items(),
        *{"approvalTime": stamp(-600), "approvedBy": "ops", "startTime": stamp(57)}.items(),
        *{"shutdownTime": stamp(60), "completionTime": stamp(120), "rollbackTime": None}.items(),
        ("verified", ["source digest", "image checksum", "instance ready"]),
        *{"attempt": 2, "earlierAttempts": [], "down": False, "warnings": []}.items(),
    ]


def test_an_import_of_the_first_release_shows_what_its_conditions_know():
    obj = moved(diskImportStatus=[{"sourceDigest": "sha256:1"}, {}])
    for newer in ("startTime", "shutdownTime", "completionTime", "bytesToCopy", "proved"):
        del obj["status"][newer]
    (row,) = report_of(Roster(), [member("a", "Succeeded", obj, bytes=7)], "default").rows
    assert (row.start_time, row.shutdown_time, row.completion_time) == (None, at(0), at(60))
    assert (row.bytes, row.approval_time, row.verified) == (7, None, [])


def test_totals_add_up_and_a_wave_ends_only_when_all_have_had_their_turn():
    failed = moved(at=10, copy=900, downtimeSeconds=None)
    members = [
        *(member(f"a{n}", "Succeeded", moved(copy=n), wave="one") for n in (10, 40, 400)),
        member("b", "Failed", failed, wave="one", reason="TimedOut"),
        member("c", "RolledBack", moved(at=WEEK), wave="two"),
        member("d", "Ready", {"spec": {"dryRun": True}}, wave="two"),
    ]
    report = report_of(Roster(), members, "default")
    one, two = (wave.totals for wave in report.waves)
    assert (one.moved, one.failed, one.seconds, one.bytes_moved) == (3, 1, 930, 3 * 10**9)
    assert (one.typical_downtime_seconds, one.longest_downtime_seconds) == (60, 420)
    assert (two.moved, two.failed, two.rolled_back, two.remaining) == (0, 0, 1, 1)
    assert two.completion_time is report.totals.completion_time is None
    assert [(row.state, row.standing, row.verified) for row in report.rows[3::2]] == [
        ("Failed", "Failed", []),
        ("Ready", "Not moved yet", []),
    ]


def test_users_text_stays_text_and_the_page_needs_nothing_else():
    def page_with(text):
        obj = moved(importedVirtualMachineName=text, proved=[text])
        names = {"folder": text, "wave": text, "approved_by": 0}
        members = [
            member(text, "Succeeded", obj, **names),
            member(text, "Failed", moved(), reason=text, message=text, **names),
        ]
        return Page(members, Roster(approvals=[Approval(time=at(0), by=text)]), text)

    text = "\"'></style></title><script>{{ 7 * 7 }}</script><img src=x> &amp; Büro"
    page = page_with(text)
    assert page.tags == page_with("harmless").tags
    assert text in page.texts
    assert not {tag for tag, _ in page.tags} & {"script", "link", "img"}
    assert all(one["href"].startswith("#") for _, one in page.tags if "href" in one)
    assert not any("style" in one for _, one in page.tags)
    style = re.search(r"<style>(.*?)</style>", page.html, re.S)[1]
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    (policy,) = (one["content"] for _, one in page.tags if "http-equiv" in one)
    assert policy.startswith(f"default-src 'none'; style-src 'sha256-{digest}';")


@pytest.mark.parametrize("state", [None, "Unchecked", "Deleted"])
def test_a_plan_that_has_not_begun_has_a_page_with_no_bar(state):
    page = Page([member("a", state)] if state else [])
    assert not [one for tag, one in page.tags if tag == "rect" and "class" in one]


@pytest.mark.parametrize(
    ("state", "more"), [("Importing", {}), ("Failed", {"completionTime": stamp(3 * WEEK - 80)})]
)
def test_a_vm_that_is_off_now_has_an_open_bar(state, more):
    status = {"importStatus": "sourceReady", "shutdownTime": stamp(3 * WEEK - 90)} | more
    page = Page([member("a", state, {"spec": {"onFailure": "Keep"}, "status": status})])
    assert any(
        one.get("class") in ("open", "lost") and one["width"] == "100.00%"
        for _, one in page.tags[-40:]
    )
    assert {"so far", "1 min 30 s"} <= set(page.texts)


def test_an_earlier_attempt_has_a_bar_in_both_timelines_and_its_text_stays_text():
    attempt = Attempt(reason="TimedOut", message="<i>", shutdown_time=at(0), end_time=at(60))
    page = Page([member("a", "Succeeded", moved(at=120), earlier_attempts=(attempt,))])
    bars = [one["class"] for tag, one in page.tags if tag == "rect" and one.get("y") == "4"]
    assert sorted(bars) == ["lost", "lost", "moved", "moved"]
    assert "<i>" in page.texts


def test_waves_that_are_weeks_apart_keep_their_proportions_and_their_dates():
    short, long = (at(0), at(3600)), (at(3 * WEEK), at(3 * WEEK + 7200))
    axis = Axis([long, short], labels=5)
    first, second = axis.box(short), axis.box(long)
    assert first.width > 30
    assert second.width == pytest.approx(2 * first.width)
    assert second.x + second.width == pytest.approx(100)
    assert [tick.label for tick in axis.ticks()] == ["9 Jan 22:00", "30 Jan 22:00", "23:00"]


def test_an_axis_of_very_many_pauses_cuts_only_the_longest():
    periods = [(at(n * n * 700), at(n * n * 700)) for n in range(400)]
    axis = Axis(periods, labels=4)
    assert len(axis.cuts) == 50
    places = [axis.box(period).x for period in periods]
    assert places == sorted(places) and places[-1] <= 100


def test_durations_round_to_two_units():
    seconds = [0, 59.6, 3599, 3600, 7199, 86399, 90000]
    words = ["0 s", "1 min", "59 min 59 s", "1 h", "2 h", "1 d", "1 d 1 h"]
    assert list(map(human_duration, seconds)) == words

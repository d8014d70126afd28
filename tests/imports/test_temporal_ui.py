"""What an operator sees in the real Temporal UI. WHERRY_SCREENSHOT names a file to save it in."""

import os
from urllib.parse import quote

import pytest
from playwright.sync_api import Error, sync_playwright

from tests.support.needs import need_program
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

# Nothing but the lab is reachable.
LOOPBACK_ONLY = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


def address(one):
    run = one.run(lambda run: run.describe()).run_id
    return f"{one.lab.ui}/namespaces/default/workflows/{quote(one.workflow_id, safe='')}/{run}"


def shows(page, url, *phrases):
    def check():
        # The UI renders Markdown in frames of its own, and replaces them as it loads.
        try:
            text = " ".join(frame.locator(":root").text_content() for frame in page.frames)
        except Error:
            return False
        assert [phrase for phrase in phrases if phrase not in text] == []
        return True

    page.goto(url)
    eventually(check)


def test_steps_progress_and_the_cause_of_a_failure_are_readable(site):
    good = site.start(site.vm("billing-db", disks=[{}, {}], shutdown_seconds=2, rate=300e3))
    failed = site.start(site.vm(flip=[0] * 10))
    good.succeeds()
    failed.fails("ChecksumMismatch")

    good_url, failed_url = address(good), address(failed)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=need_program("chromium"), args=LOOPBACK_ONLY
        )
        page = browser.new_page(viewport={"width": 1400, "height": 1640})
        shows(
            page,
            f"{good_url}/timeline",
            "Shut down billing-db",
            "Export disk 1 (8.0 MiB)",
            "Start billing-db",
        )
        if picture := os.environ.get("WHERRY_SCREENSHOT"):
            page.screenshot(path=picture, clip={"x": 220, "y": 715, "width": 1160, "height": 905})
        shows(
            page,
            f"{good_url}/user-metadata",
            "Import billing-db from lab",
            "disk 1, 8.0 MiB: ready",
        )
        shows(
            page,
            f"{failed_url}/timeline",
            "differ from the lease's manifest",
            f"Power {failed.vm.name} on",
        )

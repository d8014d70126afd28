"""What an operator sees in the real Temporal UI. WHERRY_SCREENSHOT names a file to save it in."""

import html
import os
import re
import subprocess
from urllib.parse import quote

import pytest

from tests.support.needs import need_program

pytestmark = pytest.mark.slow


def browse(one, tab, directory, *options):
    run = one.run(lambda run: run.describe()).run_id
    url = f"{one.lab.ui}/namespaces/default/workflows/{quote(one.workflow_id, safe='')}/{run}/{tab}"
    command = [
        need_program("chromium"),
        *("--headless", "--no-sandbox", "--disable-gpu", f"--user-data-dir={directory}/browser"),
        # Nothing but the lab is reachable.
        *("--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
        *("--window-size=1400,1500", "--virtual-time-budget=20000", "--dump-dom", *options, url),
    ]
    page = subprocess.run(command, capture_output=True, text=True, check=True, timeout=200).stdout
    return html.unescape(" ".join(re.sub(r"<[^>]+>", " ", page).split()))


def test_steps_progress_and_the_cause_of_a_failure_are_readable(site, tmp_path):
    good = site.start(site.vm("billing-db", disks=[{}, {}], shutdown_seconds=2, rate=300e3))
    failed = site.start(site.vm(flip=[0] * 10))
    good.succeeds()
    failed.fails("ChecksumMismatch")

    picture = os.environ.get("WHERRY_SCREENSHOT")
    text = browse(good, "timeline", tmp_path, *([f"--screenshot={picture}"] if picture else []))
    for words in (
        "Completed",
        "Shut down billing-db",
        "Export disk 1 (8.0 MiB)",
        "Start billing-db",
    ):
        assert words in text
    text = browse(good, "user-metadata", tmp_path)
    for words in ("Import billing-db from lab", "disk 1, 8.0 MiB: ready"):
        assert words in text
    text = browse(failed, "timeline", tmp_path)
    for words in ("differ from the lease's manifest", f"Power {failed.vm.name} on"):
        assert words in text

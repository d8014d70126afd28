"""What an operator sees in the real Temporal UI. WHERRY_SCREENSHOT names a file to save it in."""

import os

import pytest

from tests.support.temporal_ui import address, browser_page, shows

pytestmark = pytest.mark.slow


def failed_activities(one):
    events = one.run(lambda run: run.fetch_history()).events
    scheduled = {e.event_id: e.activity_task_scheduled_event_attributes for e in events}
    failures = (e.activity_task_failed_event_attributes.scheduled_event_id for e in events)
    return [scheduled[id].activity_type.name for id in failures if id]


@pytest.mark.long
def test_steps_progress_and_the_cause_of_a_failure_are_readable(site):
    good = site.start(site.vm("billing-db", disks=[{}, {}], shutdown_seconds=2, rate=300e3))
    failed = site.start(site.vm(flip=[0] * 10))
    refused = site.start(site.vm(), storageClass="longhorn")
    findings = refused.is_refused("StorageClassNotFound")["findings"]
    assert findings[0]["remedy"] == "did you mean 'harvester-longhorn'?"
    assert failed_activities(refused) == ["Preflight"]
    good.succeeds()
    failed.fails("ChecksumMismatch")

    good_url, failed_url = address(good), address(failed)
    with browser_page() as page:
        shows(
            page,
            f"{good_url}/timeline",
            "Shut down billing-db",
            "Export disk 1 (8.0 MiB)",
            "Start billing-db",
            "the source VM was shut down, and is kept",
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

"""A plan's page in the real Temporal UI. WHERRY_SCREENSHOT names a file to save it in."""

import os

import pytest

from tests.support.plans import Plan, wave
from tests.support.temporal_ui import address, browser_page, shows
from tests.support.waiting import eventually

pytestmark = [pytest.mark.slow, pytest.mark.long]


def test_the_page_shows_the_waves_and_leads_to_their_imports(site):
    moved, stuck = site.vm(), site.vm(f"![{site.namespace}](x) *b*", hold=[0])
    plan = Plan(site, wave("pilot", moved), wave("apps", stuck), wave("rest", site.vm()))
    plan.import_of(stuck).is_held(0)

    def details():
        return plan.run(lambda run: run.query("__temporal_workflow_metadata")).current_details

    eventually(lambda: "1 down" in details())
    url = address(plan)
    with browser_page() as page:
        shows(page, f"{url}/timeline", f"Import {moved.name}", "importing wave apps")
        shows(page, f"{url}/user-metadata", "1 of 3 VMs moved, 1 down", stuck.name)
        link = page.frame_locator("iframe[src*='Wave']").get_by_role("link", name="pilot")
        link.wait_for()
        if picture := os.environ.get("WHERRY_SCREENSHOT"):
            page.screenshot(path=picture)
        with page.context.expect_page() as opened:
            link.click()
        opened.value.get_by_text(plan.import_of(moved).name).first.wait_for()
        assert plan.import_of(stuck).name not in opened.value.content()
    plan.edit(cancelled=True).ends("Cancelled")

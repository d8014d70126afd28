"""A plan's page in the real Temporal UI. WHERRY_SCREENSHOT names a file to save it in."""

import os

import pytest

from tests.support.plans import Plan, wave
from tests.support.temporal_ui import address, browser_page, shows

pytestmark = [pytest.mark.slow, pytest.mark.long]


def test_the_page_shows_the_waves_and_leads_to_their_imports(site):
    moved, stuck = site.vm(), site.vm(f"![{site.namespace}](x) *b*", hold=[0])
    plan = Plan(site, wave("pilot", moved), wave("apps", stuck), wave("rest", site.vm()))
    plan.import_of(stuck).is_held(0)
    url = address(plan)
    with browser_page() as page:
        shows(page, f"{url}/timeline", f"Import {moved.name}", "importing wave apps")
        if picture := os.environ.get("WHERRY_SCREENSHOT"):
            page.screenshot(path=f"{picture}.timeline.png")
        shows(page, f"{url}/user-metadata", "1 of 3 VMs moved", stuck.name)
        if picture:
            page.screenshot(path=picture)
        (link,) = [
            one for frame in page.frames for one in frame.get_by_role("link", name="pilot").all()
        ]
        shows(page, link.evaluate("link => link.href"), plan.import_of(moved).workflow_id)
        assert plan.import_of(stuck).workflow_id not in page.content()
    plan.edit(cancelled=True).ends("Cancelled")

"""Looking at the real Temporal UI in a real browser."""

from contextlib import contextmanager
from urllib.parse import quote

from playwright.sync_api import Error, sync_playwright

from tests.support.needs import need_program
from tests.support.waiting import eventually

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


@contextmanager
def browser_page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=need_program("chromium"), args=LOOPBACK_ONLY
        )
        yield browser.new_page(viewport={"width": 1400, "height": 1640})

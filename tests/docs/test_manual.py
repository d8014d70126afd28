"""The manual's `sh` examples run unchanged against the lab, and its links lead somewhere."""

import os
import re
import signal
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from tests.support.files import ROOT
from wherry_lab.lab import Lab

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# Each page needs a fresh lab, so CI runs these, and `make test-long` the others.
FIRST_READ = {"README.md", "guide.md"}
LAB_UP = 'wherry lab up\neval "$(wherry lab env)"\n'
# These would point an example at the user's own cluster, or change what it does.
NOT_INHERITED = ("WHERRY_", "TEMPORAL_", "KUBE")


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def script_of(page):
    return "".join(one.content for one in tokens(page) if one.type == "fence" and one.info == "sh")


def links_of(page):
    inline = [child for one in tokens(page) for child in one.children or []]
    return filter(None, (one.attrGet("href") or one.attrGet("src") for one in inline))


def anchors_of(page):
    """As GitHub makes them."""
    parsed, seen = tokens(page), Counter()
    for index, one in enumerate(parsed):
        if one.type == "heading_open":
            text = "".join(child.content for child in parsed[index + 1].children)
            slug = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
            yield f"{slug}-{seen[slug]}" if seen[slug] else slug
            seen[slug] += 1


def untracked_files():
    command = ["git", "ls-files", "--others", "--exclude-standard"]
    return set(subprocess.check_output(command, cwd=ROOT, text=True).splitlines())


@pytest.fixture
def lab_directory(tmp_path):
    lab = Lab(tmp_path / "lab")
    yield lab.directory
    lab.down()


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=[] if page.name in FIRST_READ else pytest.mark.long)
        for page in filter(script_of, PAGES)
    ],
    ids=lambda page: page.name,
)
def test_the_shell_examples_run_in_a_fresh_lab(page, lab_directory, tmp_path):
    script, before = script_of(page), untracked_files()
    if not re.search(r"^\s*wherry lab up\b", script, re.M):
        script = LAB_UP + script
    env = {name: value for name, value in os.environ.items() if not name.startswith(NOT_INHERITED)}
    env |= {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}",
        "PYTHONPATH": str(ROOT),
        "WHERRY_LAB_DIR": str(lab_directory),
        "WHERRY_UPSTREAM_DIR": os.environ.get("WHERRY_UPSTREAM_DIR", ""),
        "KUBECONFIG": str(lab_directory / "kubeconfig"),
        "KUBECACHEDIR": str(tmp_path / "kube-cache"),
    }
    # The output is inherited, so pytest shows it after a failure and after a timeout alike.
    command = ["bash", "-euxo", "pipefail", "-c", script]
    shell = subprocess.Popen(
        command,
        cwd=ROOT,
        env=env,
        stdin=subprocess.DEVNULL,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    try:
        assert shell.wait() == 0, f"an example in {page.name} failed; see the captured output"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
        shell.wait()
    assert not untracked_files() - before


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_resolves(page):
    def resolves(link):
        url = urlsplit(link)
        if url.scheme or url.netloc:
            return True
        target = page.parent / unquote(url.path) if url.path else page
        if target.is_file() and target.suffix == ".md" and url.fragment:
            return unquote(url.fragment) in anchors_of(target)
        return target.exists()

    assert [link for link in links_of(page) if not resolves(link)] == []

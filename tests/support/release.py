"""The last release, installed beside this checkout."""

import os
import site
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager

from tests.support.files import ROOT
from tests.support.needs import need_commit
from tests.support.runs import reconfigured
from wherry.util.names import digest
from wherry_lab.base import cache_dir
from wherry_lab.programs import made_once

RELEASE = "c8aa88e"


def released_python():
    """A Python with the release's own wheel, and with this environment's dependencies."""
    packages = site.getsitepackages()[0]

    def install(folder):
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
        with tempfile.TemporaryDirectory() as scratch:
            source = f"{scratch}/wherry.tar"
            archive = ["git", "archive", "--prefix=wherry/", "-o", source, need_commit(RELEASE)]
            subprocess.run(archive, cwd=ROOT, check=True)
            pip = [sys.executable, "-m", "pip", "--quiet", "--python", folder / "bin/python"]
            subprocess.run([*pip, "install", "--no-deps", source], check=True)
        (own,) = folder.glob("lib/*/site-packages")
        (own / "dependencies.pth").write_text(packages)

    folder = cache_dir() / f"release-{RELEASE}-{digest(packages)}"
    return made_once(folder, install) / "bin/python"


def released_command(*args):
    """With -I, neither the current folder nor PYTHONPATH can lead back to this checkout."""
    return [released_python(), "-I", *map(str, args)]


def run_released(lab, *args):
    return subprocess.check_output(released_command(*args), env=os.environ | lab.env, text=True)


def run_current(lab, *args):
    return subprocess.check_output([sys.executable, *args], env=os.environ | lab.env, text=True)


@contextmanager
def released(lab, *services):
    """The lab's worker or starter is the release's for a while."""
    with ExitStack() as stack:
        for name in services:
            stack.enter_context(reconfigured(lab, name, released_command("-m", name)))
        yield

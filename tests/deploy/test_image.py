"""The Dockerfile's Python part, without a container."""

import re
import shutil
import site
import subprocess
import sys

import pytest

from tests.support.files import ROOT

LOAD_ALL = """
import importlib.util, sys
sys.modules["rattler"] = None
import starter.cli.doctor, starter.main, worker.main, wherry.settings
assert not importlib.util.find_spec("wherry_lab")
assert worker.main.all_activities() and worker.main.all_workflows()
assert starter.main.enabled_triggers(wherry.settings.Settings())
sys.argv = ["wherry", "--help"]
import starter.cli
starter.cli.main()
"""


@pytest.mark.slow
def test_what_the_image_copies_installs_and_loads_without_the_lab(tmp_path):
    source, target = tmp_path / "source", tmp_path / "installed"
    source.mkdir()
    for line in re.findall(r"^COPY (?!--from)(.*) \S+$", (ROOT / "Dockerfile").read_text(), re.M):
        for name in line.split():
            (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    pip = [sys.executable, "-m", "pip", "--quiet", "install", "--no-deps"]
    subprocess.run([*pip, "--target", target, source], check=True)

    # -S: the dependencies come from this environment, and its link to the source tree does not.
    env = {"PYTHONPATH": f"{target}:{site.getsitepackages()[0]}", "HOME": str(tmp_path)}
    command = [sys.executable, "-S", "-c", LOAD_ALL]
    commands = subprocess.check_output(command, env=env, cwd=tmp_path, text=True)
    assert re.search(r"^ +worker ", commands, re.M)
    assert not re.search(r"^ +(lab|demo) ", commands, re.M)

"""What is shipped: the wheel, and the compose file."""

import json
import os
import shutil
import site
import subprocess
import sys

import pytest

from tests.support.files import ROOT
from wherry_lab.programs import install

pytestmark = pytest.mark.slow


def test_the_demo_runs_from_a_wheel_in_another_folder(tmp_path):
    copy = shutil.copytree(ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "build"))
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "-w", tmp_path, copy], check=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    python = tmp_path / "env/bin/python"
    subprocess.run(
        [*pip, "--python", python, "install", "--no-deps", *tmp_path.glob("*.whl")], check=True
    )
    # The dependencies come from this environment; its link to the source tree does not.
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    (packages / "dependencies.pth").write_text(site.getsitepackages()[0])
    shutil.rmtree(copy)
    assert {"page.html", "page.css"} <= {one.name for one in packages.glob("wherry/plans/report/*")}

    env = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("WHERRY_", "PYTHON"))
    }
    demo = subprocess.run(
        [python.with_name("wherry"), "demo"],
        cwd=tmp_path,
        env=env,
        capture_output=True,
        text=True,
        check=False,
    )
    assert demo.returncode == 0, demo.stdout + demo.stderr
    assert "SIGKILL" in demo.stdout
    assert demo.stdout.count("holds the source's bytes") == 2


def test_the_compose_file_is_valid_pinned_and_on_loopback():
    compose = next(install("docker-compose").rglob("docker-compose"))
    command = [compose, "-f", ROOT / "docker-compose.temporal.yml", "config", "--format", "json"]
    services = json.loads(subprocess.check_output(command))["services"]
    assert set(services) == {"postgresql", "temporal", "ui"}
    for service in services.values():
        assert service["image"].rpartition(":")[2][0].isdigit()
        assert service["healthcheck"]["test"]
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))

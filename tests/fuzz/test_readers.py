"""Damaged files give a clear error or the right disk, in bounded memory and time."""

import json
import subprocess
import sys

import pytest

from tests.support.files import ROOT
from tests.support.needs import need_program

LONG = [pytest.mark.slow, pytest.mark.long, pytest.mark.timeout(1800)]


@pytest.mark.parametrize("rounds", [400, pytest.param(20_000, marks=LONG)])
@pytest.mark.parametrize(
    ("reader", "accepted"),
    [("vmdk", "unchanged"), ("qcow2", "as qemu-img"), ("tar", "unchanged"), ("ovf", "read")],
)
def test_a_reader_withstands_damage(reader, accepted, rounds):
    need_program("qemu-img")
    command = [sys.executable, "-m", "tests.fuzz.readers", reader, "1", str(rounds)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-3000:]
    assert json.loads(done.stdout).keys() >= {"refused", accepted}

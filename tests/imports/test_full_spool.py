"""A spool whose filesystem really fills up."""

import json
import sys
from pathlib import Path

import pytest

from tests.support.needs import need_private_mounts
from tests.support.runs import reconfigured

_ON_A_SMALL_SPOOL = 'mount -t tmpfs -o size=64m tmpfs "$WHERRY_SPOOL_DIR" && exec "$0" -m worker'


pytestmark = pytest.mark.slow


@pytest.fixture
def spool(site):
    command = [*need_private_mounts(), "sh", "-c", _ON_A_SMALL_SPOOL, sys.executable]
    with reconfigured(site.lab, "worker", command):
        worker = site.lab.process("worker")
        yield Path(f"/proc/{worker.pid}/root{worker.recipe[1]['WHERRY_SPOOL_DIR']}")


def fills_up_midway(site, spool, **spec):
    one = site.start(site.vm(hold=[0]), **spec)
    one.is_held(0)
    with pytest.raises(OSError, match="No space left"):
        (spool / "someone-elses").write_bytes(bytes(64 << 20))
    site.lab.vsphere.behave(one.vm.name, hold=[])
    assert "no space is left for" in one.fails("SpoolFull")["message"]
    return one


def test_a_spool_that_fills_up_midway_is_named_and_the_source_returns(site, spool):
    fills_up_midway(site, spool).assert_rolled_back()
    assert sorted(path.name for path in spool.iterdir()) == ["someone-elses", "worker-id"]


def test_a_full_spool_can_be_kept_for_inspection(site, spool):
    one = fills_up_midway(site, spool, onFailure="Keep")
    assert json.loads((spool / one.key / "reservation.json").read_text())["kept"]

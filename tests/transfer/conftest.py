import pytest

from tests.support.transfer_pod import LocalPod
from wherry.util.units import MIB


@pytest.fixture
def volume(tmp_path):
    return tmp_path / "disk.img"


@pytest.fixture
def pod(tmp_path, volume):
    with LocalPod(tmp_path, ("Filesystem", 96 * MIB, volume)) as running:
        yield running

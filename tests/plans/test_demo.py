import pytest

from tests.support.runs import wherry


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.long
def test_forty_vms_move_in_three_waves():
    demo = wherry("demo", "plan")
    assert demo.returncode == 0, demo.stdout + demo.stderr
    assert "SIGKILL" in demo.stdout
    assert "ok: 39 VMs run in the cluster" in demo.stdout

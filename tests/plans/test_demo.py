import pytest

from tests.support.runs import play_demo


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.long
def test_forty_vms_move_in_three_waves():
    printed = play_demo("plan")
    assert "SIGKILL" in printed
    assert "ok: 39 VMs run in the cluster" in printed

import pytest

from tests.support.runs import play_demo


@pytest.mark.long
@pytest.mark.slow
def test_the_demo_kills_the_worker():
    assert "SIGKILL" in play_demo("machines")


@pytest.mark.long
@pytest.mark.slow
def test_the_proxmox_demo_goes_from_a_url_to_running_machines():
    assert "the image was downloaded once" in play_demo("proxmox")

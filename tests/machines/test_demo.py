import pytest

from tests.support.runs import play_demo


@pytest.mark.slow
def test_the_demo_kills_the_worker():
    assert "SIGKILL" in play_demo("machines")

import pytest

from tests.support.runs import play_demo


@pytest.mark.long
@pytest.mark.slow
@pytest.mark.timeout(600)
def test_the_demo_holds_through_two_kills():
    printed = play_demo("warm")
    assert printed.count("Killing the worker") == 2
    assert "ok: the volume holds the source's last bytes" in printed

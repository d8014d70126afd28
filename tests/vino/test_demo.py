import pytest

from tests.support.runs import play_demo


@pytest.mark.long
@pytest.mark.slow
def test_the_demo_shows_why_a_node_is_not_ready():
    assert "ImagePullBackOff" in play_demo("vino")

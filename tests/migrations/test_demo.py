import pytest

from tests.support.needs import need_program
from tests.support.runs import play_demo


@pytest.mark.long
@pytest.mark.slow
def test_the_demo_shows_a_counter_without_a_gap():
    need_program("qemu-system-x86_64")
    printed = play_demo("migrate")
    assert "Killing the worker" in printed
    assert "with no gap and no repeat" in printed

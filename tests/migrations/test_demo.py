import pytest

from tests.support.needs import need_program
from tests.support.runs import wherry


@pytest.mark.slow
def test_the_demo_shows_a_counter_without_a_gap():
    need_program("qemu-system-x86_64")
    done = wherry("demo", "migrate")

    assert done.returncode == 0, done.stdout + done.stderr
    assert "Killing the worker" in done.stdout
    assert "with no gap and no repeat" in done.stdout

import pytest

from tests.support.ova_bench import Bench
from wherry_lab.web import Server


@pytest.fixture(scope="module")
def server():
    with Server(None) as server:
        yield server


@pytest.fixture
def bench(tmp_path, server):
    return Bench(tmp_path, server)

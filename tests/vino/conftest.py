import pytest

from tests.support.vino import node_pool
from tests.support.vino_hosts import host_pool


@pytest.fixture
def pool(lab, namespace):
    with node_pool(lab, namespace) as pool:
        yield pool


@pytest.fixture
def rack(lab, namespace):
    with host_pool(lab, namespace) as rack:
        yield rack

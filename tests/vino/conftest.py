import pytest

from tests.support.vino import node_pool


@pytest.fixture
def pool(lab, namespace):
    with node_pool(lab, namespace) as pool:
        yield pool

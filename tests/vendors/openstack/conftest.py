import pytest

from tests.support.openstack import OpenstackSite


@pytest.fixture
def bare_site(lab, namespace, tmp_path):
    return OpenstackSite(lab, namespace, tmp_path)

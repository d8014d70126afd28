"""Limits on the rate at which imports read from their source."""

import pytest

from wherry.util import rate
from wherry_lab.guest import MIB
from wherry_lab.kinds import VMWARE_SOURCE


def test_readers_share_a_limit_and_cannot_save_it_up(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(rate.time, "monotonic", lambda: now[0])
    limit = rate.RateLimit(1000)
    assert limit.portion(MIB) == 250
    assert [limit.spend(500), limit.spend(500)] == [0.5, 1]
    now[0] = 3600
    assert [limit.spend(250), limit.spend(1000)] == [0, 1]


@pytest.mark.slow
@pytest.mark.parametrize("transfer", ["Image", "Direct"])
def test_an_imports_limit_holds_back_that_import_alone(site, transfer):
    # Minutes at this rate.
    limited = site.start(
        site.vm(size=32 * MIB, data=32 * MIB), transfer=transfer, bandwidthLimit="64Ki"
    )
    limited.reaches("sourceReady")
    site.start(site.vm(size=32 * MIB, data=32 * MIB), transfer=transfer).succeeds()
    assert limited.source["openLeases"] == 1
    limited.delete().is_gone()
    limited.assert_rolled_back()


@pytest.mark.slow
def test_a_sources_limit_can_be_lifted_during_a_copy(site, ova_site):
    site.connect(bandwidthLimit="64Ki")
    limited = site.start(site.vm(size=32 * MIB, data=32 * MIB), transfer="Direct")
    limited.reaches("sourceReady")
    ova_site.start(ova_site.vm(size=32 * MIB, data=32 * MIB), transfer="Direct").succeeds()
    assert limited.source["openLeases"] == 1
    site.api.patch(VMWARE_SOURCE, site.namespace, "lab", {"spec": {"bandwidthLimit": None}})
    assert limited.finish() == [1]

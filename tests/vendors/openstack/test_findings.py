"""Findings on what the lab's OpenStack cannot have: SR-IOV, trunks, Arm, and Glance's quotas."""

from types import SimpleNamespace

from openstack.network.v2.port import Port

from wherry.contracts.sources import SourceDisk
from wherry.util.units import GIB, TIB
from wherry.vendors.openstack.findings import architecture_findings, port_findings
from wherry.vendors.openstack.quotas import glance_findings


def outline(findings):
    return [(finding.severity, finding.reason) for finding in findings]


def test_a_direct_port_and_a_trunks_subports_are_named():
    trunk = {"sub_ports": [{"segmentation_id": 101}, {"segmentation_id": 102}]}
    port = Port(**{"binding:vnic_type": "direct", "trunk_details": trunk})
    changed, dropped = port_findings(port)
    assert "of type direct" in changed.message
    assert "VLANs 101, 102" in dropped.message
    assert outline(port_findings(Port(**{"binding:vnic_type": "normal"}))) == []


def test_only_a_guest_for_x86_is_taken():
    arm = architecture_findings("a", {"hw_architecture": "aarch64"})
    assert outline(arm) == [("Error", "ForeignArchitecture")]
    assert outline(architecture_findings("a", {"architecture": "i686"})) == []


def test_glances_size_cap_and_quotas_are_checked():
    def findings(capacity, **usage):
        answer = SimpleNamespace(ok=True, json=lambda: {"usage": usage})
        cloud = SimpleNamespace(glance=SimpleNamespace(get=lambda _: answer))
        return outline(
            glance_findings(cloud, [SourceDisk(id="a", name="a", capacity=capacity, used=0)])
        )

    assert findings(TIB) == []
    assert findings(TIB + GIB) == [("Warning", "ImageTooLarge")]
    assert findings(GIB, image_count_total={"limit": 5, "usage": 5}) == [("Error", "QuotaExceeded")]
    assert findings(GIB, image_size_total={"limit": 1000, "usage": 0}) == [
        ("Warning", "QuotaExceeded")
    ]
    assert findings(GIB, image_size_total={"limit": 1024, "usage": 0}) == []

"""What every pair of a source and a destination must do.

A source is a fixture that gives a connected `Site`. To add one, add a line to SOURCES.
"""

from dataclasses import dataclass

import pytest

from tests.support.openstack import ON_OPENSTACK, OpenstackSite
from tests.support.waiting import eventually
from wherry_lab.kinds import DATA_VOLUME, IMAGE, PVC, VM
from wherry_lab.releases import HARVESTER_RELEASES, NEWEST_HARVESTER


@pytest.fixture
def openstack_site(lab, namespace, tmp_path):
    return OpenstackSite(lab, namespace, tmp_path).connect()


SOURCES = {"vsphere": "site", "ova": "ova_site", "openstack": "openstack_site"}


@dataclass(frozen=True)
class Destination:
    spec: dict
    images: bool
    data_volumes: bool
    harvester: str = NEWEST_HARVESTER

    def fetcher(self, lab):
        return lab.cdi if self.data_volumes else lab.harvester

    def spoil_downloads(self, lab, namespace):
        (lab.cdi.crash if self.data_volumes else lab.harvester.flip)(namespace, 1000)


DESTINATIONS = {
    "kubevirt": Destination(
        {"destination": "KubeVirt", "storageClass": "hostpath"}, images=False, data_volumes=True
    ),
}
DIRECT = {
    "direct-harvester": Destination({"transfer": "Direct"}, images=False, data_volumes=False),
    "direct-harvester-1.4": Destination({"transfer": "Direct"}, False, False, "1.4"),
    "direct-harvester-1.5": Destination({"transfer": "Direct"}, False, False, "1.5"),
    "direct-kubevirt": Destination(
        DESTINATIONS["kubevirt"].spec | {"transfer": "Direct"}, images=False, data_volumes=False
    ),
}
for release in HARVESTER_RELEASES:
    DESTINATIONS[f"harvester-{release}"] = Destination({}, True, False, release)
    if release != "1.4":  # It has no CDI.
        on_ceph = Destination({"storageClass": "ceph-block"}, release != "1.5", True, release)
        DESTINATIONS[f"harvester-{release}-cdi"] = on_ceph


def pairs(destinations=DESTINATIONS):
    """CI has time for the older Harvesters with one source. The long form has the others."""

    def marks(source, destination):
        if source == "openstack":
            return ON_OPENSTACK
        older = destination.harvester != NEWEST_HARVESTER
        return [pytest.mark.slow, *[pytest.mark.long] * (source != "vsphere")] * older

    return pytest.mark.parametrize(
        ("origin", "destination"),
        [
            pytest.param(fixture, one, id=f"{source}-{name}", marks=marks(source, one))
            for source, fixture in SOURCES.items()
            for name, one in destinations.items()
        ],
        indirect=True,
    )


@pytest.fixture
def origin(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def destination(lab, request):
    lab.harvester.install(request.param.harvester)
    return request.param


@pairs(destinations=DESTINATIONS | DIRECT)
def test_the_vm_arrives_with_the_same_bytes_and_outlives_its_import(origin, destination):
    run, api = origin.start(origin.vm(disks=[{}, {}]), **destination.spec), origin.api
    run.succeeds()
    assert len(api.list(IMAGE, run.namespace)) == 2 * destination.images
    assert len(api.list(DATA_VOLUME, run.namespace)) == 2 * destination.data_volumes
    # The API server judges it, by KubeVirt's own schema where that is at hand.
    copy = {"metadata": {"name": "copy"}, "spec": run.target["spec"], "kind": VM.kind}
    for card in copy["spec"]["template"]["spec"]["domain"]["devices"]["interfaces"]:
        card.pop("macAddress", None)
    copy["metadata"]["labels"] = run.target["metadata"]["labels"]
    copy["apiVersion"] = VM.api_version
    api.call("POST", VM.path(run.namespace), copy, fieldValidation="Strict", dryRun="All")
    run.delete()
    run.is_gone()
    run.assert_same_bytes()


@pytest.mark.slow
@pairs()
def test_a_cancel_during_delivery_leaves_nothing(origin, destination):
    destination.fetcher(origin.lab).hold(origin.namespace)
    run = origin.start(origin.vm(), **destination.spec)
    run.reaches("diskImageSubmitted")
    eventually(lambda: origin.api.list(DATA_VOLUME, run.namespace) or not destination.data_volumes)
    run.delete()
    run.is_gone()
    run.assert_rolled_back()
    assert_no_storage(run)


@pytest.mark.slow
@pairs()
def test_a_destination_that_cannot_fetch_is_given_up_and_rolled_back(origin, destination):
    destination.spoil_downloads(origin.lab, origin.namespace)
    run = origin.start(origin.vm(), **destination.spec)
    message = run.fails("VolumeFailed")["message"]
    assert ("restarted" if destination.data_volumes else "checksum") in message
    assert "/disks/" not in message
    run.assert_rolled_back()
    assert_no_storage(run)


def assert_no_storage(run):
    for kind in (IMAGE, DATA_VOLUME, PVC):
        assert run.api.list(kind, run.namespace) == []
    eventually(lambda: not any(run.namespace in claim for claim in run.lab.state()["volumes"]))

"""What is particular to CDI, and the choice of a destination."""

from pathlib import Path

import pytest
import yaml

from tests.support.files import ROOT
from tests.support.imports import SourceVm
from tests.support.ova import OvaImport, OvaSite
from tests.support.waiting import eventually
from wherry_lab.base import dig
from wherry_lab.guest import MIB
from wherry_lab.images import blocks
from wherry_lab.kinds import DATA_VOLUME, IMPORT, PVC, VM
from wherry_lab.lab import Lab
from wherry_lab.parts.cdi import PROFILE
from wherry_lab.parts.storage import quantity

EXAMPLES = ROOT / "examples"


def test_a_class_that_cdi_does_not_know_gets_modes_and_room_for_its_filesystem(site):
    raw, vmdk = site.disk(size=8 * MIB + 512)
    site.lab.vsphere.add_vm(name := site.namespace, disks=[{"file": vmdk}])
    vm = SourceVm(name, [raw])
    run = site.start(vm, destination="KubeVirt", storageClass="unheard-of", imageFormat="raw")
    run.reaches("virtualMachineRunning")
    assert "claimPropertySets" not in site.api.get(PROFILE, None, "unheard-of")["status"]
    (claim,) = run.made(PVC)
    assert claim["spec"]["volumeMode"] == "Filesystem"
    assert quantity(claim["spec"]["resources"]["requests"]["storage"]) > 9 * MIB
    volume = Path(site.lab.state()["volumes"][f"{run.namespace}/{claim['metadata']['name']}"])
    assert list(blocks(volume)) == list(blocks(raw))


def test_an_importer_that_crashes_a_little_is_left_to_finish(site):
    site.lab.cdi.crash(site.namespace, 2)
    run = site.start(site.vm(), destination="KubeVirt")
    run.succeeds()
    (volume,) = run.made(DATA_VOLUME)
    assert volume["status"]["restartCount"] == 2
    assert volume["spec"]["storage"]["storageClassName"] == "harvester-longhorn"


@pytest.mark.slow
@pytest.mark.parametrize("example", ["ova-import.yaml", "kubevirt-import.yaml"])
def test_the_examples_apply_unchanged(lab, example):
    lab.kubectl("apply", "-f", str(EXAMPLES / example))
    name = yaml.safe_load((EXAMPLES / example).read_text())["metadata"]["name"]
    run = OvaImport(lab, lab.api.get(IMPORT, "default", name), None)
    run.reaches("virtualMachineRunning")
    assert len(lab.api.get(VM, "default", name)["spec"]["template"]["spec"]["volumes"]) == 2
    run.delete()
    lab.api.delete(VM, "default", name)


@pytest.mark.slow
def test_a_cluster_without_harvester_gets_data_volumes(tmp_path, monkeypatch):
    # Without the real schemas, so that a DataVolume may have a checksum, as with a recent CDI.
    monkeypatch.delenv("WHERRY_UPSTREAM_DIR", raising=False)
    with Lab.temporary("ova", "cdi", "kubevirt", "storage") as lab:
        site = OvaSite(lab, "default", tmp_path)
        run = site.start(site.vm(), storageClass="ceph-block")
        named = site.start(site.vm(), destination="Harvester")
        classless = site.start(site.vm())
        checksum = run.succeeds()["diskImportStatus"][0]["checksum"]
        assert run.made(DATA_VOLUME)[0]["spec"]["source"]["http"]["checksum"] == checksum
        assert "virtualmachineimages" in named.is_refused("NoDestination")["message"]
        assert "set storageClass" in classless.is_refused("VolumeRefused")["message"]


@pytest.mark.slow
def test_a_killed_worker_makes_no_second_data_volume(lab, namespace, tmp_path):
    site = OvaSite(lab, namespace, tmp_path)
    lab.cdi.hold(namespace)
    specs = ({"destination": "KubeVirt"}, {"storageClass": "ceph-block"})
    runs = [site.start(site.vm(), **spec) for spec in specs]
    for run in runs:
        run.reaches("diskImageSubmitted")
    lab.process("worker").kill()
    lab.cdi.hold(namespace, False)

    def restarts():
        volumes = lab.api.list(DATA_VOLUME, namespace)
        return [dig(one, "status", "restartCount", default=0) > 0 for one in volumes]

    eventually(lambda: restarts() == [True, True])
    lab.start("worker")
    for run in runs:
        run.succeeds()
    assert len(lab.api.list(DATA_VOLUME, namespace)) == len(lab.api.list(PVC, namespace)) == 2

"""The claims of a Direct transfer, and storage that differs or fails."""

from pathlib import Path

import pytest

from tests.support.waiting import eventually, soon
from wherry.client import ImportSpec, RunFailed, Wherry
from wherry_lab.guest import MIB
from wherry_lab.kinds import POD, PVC, VM, VMI

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "faults",
    [(), ("no-punch",), ("false-punch", "no-direct-io")],
    ids=lambda faults: ",".join(faults) or "sound",
)
def test_holes_read_as_zeros_and_a_thin_volume_stays_thin(site, faults):
    site.lab.containers.misbehave(site.namespace, *faults)
    one = site.start(site.vm(size=512 * MIB, data=2 * MIB), transfer="Direct")
    one.succeeds()
    # An eighth of such a volume is noise at first, which only a punch can give back.
    assert one.volume_files[0].stat().st_blocks * 512 < (70 if faults else 4) * MIB


def test_each_disk_gets_its_own_class_and_modes(site):
    volumes = [
        {"storageClass": "ceph-block"},
        {"disk": 1, "storageClass": "hostpath"},
        {"disk": 2, "volumeMode": "Filesystem", "accessMode": "ReadWriteOnce"},
    ]
    one = site.start(site.vm(disks=[{}, {}, {}]), transfer="Direct", volumes=volumes)
    one.succeeds()
    specs = [site.api.get(PVC, site.namespace, name)["spec"] for name in one.claims]
    assert [(s["storageClassName"], s["volumeMode"], *s["accessModes"]) for s in specs] == [
        ("ceph-block", "Block", "ReadWriteMany"),
        ("hostpath", "Filesystem", "ReadWriteOnce"),
        ("ceph-block", "Filesystem", "ReadWriteOnce"),
    ]


@pytest.mark.parametrize(
    ("spec", "reason", "words"),
    [
        ({"volumes": [{"disk": 1}]}, "NoSuchDisk", "count the disks from 0"),
        ({"volumes": [{"storageClass": "absent"}]}, "StorageClassNotFound", "absent"),
        ({"storageClass": "longhorn-static"}, "VolumeRefused", "longhorn-static"),
        ({"transfer": "Image", "volumes": [{"disk": 0}]}, "ConflictingOptions", "transfer: Direct"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_made(site, spec, reason, words):
    one = site.start(site.vm(), **{"transfer": "Direct"} | spec)
    assert words in one.is_refused(reason)["message"]
    one.assert_rolled_back()


@pytest.mark.parametrize(
    ("fault", "reason", "words"),
    [
        ("no-access", "VolumeNotWritable", "device_ownership_from_security_context"),
        ("corrupts", "ReadBackMismatch", "read back differently"),
        ("full", "VolumeFull", "no space left"),
        ("never-starts", "TimedOut", "Back-off pulling image"),
    ],
)
def test_a_volume_that_cannot_be_written_is_found_while_the_source_runs(site, fault, reason, words):
    site.lab.containers.misbehave(site.namespace, fault)
    timeouts = {"transferPodSeconds": 5} if fault == "never-starts" else {}
    one = site.start(site.vm(), transfer="Direct", timeouts=timeouts)
    assert words in one.is_refused(reason)["message"]
    one.assert_rolled_back()


@pytest.mark.parametrize(
    ("fault", "reason"),
    [("corrupts", "ReadBackMismatch"), ("full", "VolumeFull")],
)
def test_storage_that_fails_during_the_copy_is_rolled_back(site, fault, reason):
    one = site.start_halfway({"transfer": "Direct"})
    site.lab.containers.misbehave(site.namespace, fault)
    site.lab.vsphere.behave(one.vm.name, hold=[])
    one.fails(reason)
    one.assert_rolled_back()


def test_a_claim_that_is_deleted_during_the_copy_never_reaches_a_vm(site):
    one = site.start_halfway({"transfer": "Direct"})
    site.api.delete(PVC, site.namespace, one.made(PVC)[1]["metadata"]["name"])
    site.lab.vsphere.behave(one.vm.name, hold=[])
    assert "someone has deleted volume" in one.fails("VolumeFailed")["message"]
    one.assert_rolled_back()


def test_claims_are_made_before_the_gate_and_replaced_if_a_disk_grows_there(site):
    one = site.start(site.vm(), transfer="Direct", paused=True)
    one.says("paused")
    assert len(one.made(PVC)) == 1
    eventually(lambda: not one.made(POD))
    raw, file = site.disk(size=16 * MIB)
    one.vm.raws = [raw]
    site.lab.vsphere.switch(one.vm.name, "poweredOn", [{"file": file}])
    one.edit(paused=None)
    one.succeeds()


def test_volumes_that_may_be_the_last_copy_are_kept(site):
    one = site.start_halfway({"transfer": "Direct"})
    site.lab.vsphere.remove_vm(one.vm.name)
    assert "these are kept" in one.fails("SourceVmNotFound")["message"]
    assert len(one.made(PVC)) == 2
    eventually(lambda: not one.made(POD))


def test_a_retry_zeroes_only_what_may_have_been_written(site):
    one = site.start(site.vm(size=8192 * MIB, data=8 * MIB, hold=[0]), transfer="Direct")
    one.is_held(0)
    assert eventually(lambda: one.journal["direct"]["volumes"]["0"].get("zeroFrom")) < 6144 * MIB
    one.run_source_again(size=8192 * MIB)
    assert one.finish() == [2]


async def test_a_programs_repeated_request_does_not_zero_the_volumes_of_the_first(site, temporal):
    spec = ImportSpec.model_validate(site.spec(vm := site.vm(), transfer="Direct"))
    await (await Wherry(temporal).import_vm(spec, namespace=site.namespace)).result()
    site.api.patch(VM, site.namespace, vm.name, {"spec": {"runStrategy": "Halted"}})
    await soon(lambda: not site.api.list(VMI, site.namespace))
    site.api.delete(VM, site.namespace, vm.name)
    (file,) = (Path(v) for k, v in site.lab.state()["volumes"].items() if site.namespace in k)
    file.write_bytes(b"what the new VM wrote")
    again = await Wherry(temporal).import_vm(spec, namespace=site.namespace, again=True)
    with pytest.raises(RunFailed, match="an earlier import has left the volumes"):
        await again.result()
    assert file.read_bytes() == b"what the new VM wrote"

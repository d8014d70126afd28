"""Storage by datastore, the labels of the new VM, and the names that preflight offers."""

import pytest

from wherry.imports.metadata import label_findings
from wherry.resources.imports import ImportSpec
from wherry_lab.kinds import IMAGE, PVC

REQUIRED = {"sourceCluster": {"kind": "VmwareSource", "name": "a"}, "virtualMachineName": "b"}


def mapping(**classes):
    return [{"sourceDatastore": name, "storageClass": one} for name, one in classes.items()]


def claimed_classes(one):
    claims = (one.api.get(PVC, one.namespace, name) for name in one.claims)
    return [claim["spec"]["storageClassName"] for claim in claims]


def test_a_disks_own_class_goes_before_its_datastores_and_that_before_the_rest():
    volumes = [{"disk": 1, "storageClass": "own"}, {"storageClass": "all", "volumeMode": "Block"}]
    fields = {"storageClass": "last", "storageMapping": mapping(ssd="fast"), "volumes": volumes}
    spec = ImportSpec.model_validate(REQUIRED | fields)
    options = [spec.volume_options(*disk) for disk in enumerate(["ssd", "ssd", "nfs"])]
    assert [one.storage_class for one in options] == ["fast", "own", "all"]
    assert {one.volume_mode for one in options} == {"Block"}


@pytest.mark.parametrize(
    ("key", "value", "is_valid"),
    [
        ("team", "Pay_roll.2", True),
        ("tag.harvesterhci.io/ssh-user", "", True),
        ("cost centre", "a", False),
        ("/team", "a", False),
        ("Example.com/team", "a", False),
        ("team", "Büro", False),
        ("team", "a\n", False),
        ("team", "a" * 64, False),
        ("wherry.dev/source-vm", "a", False),
        ("migration.harvesterhci.io/imported", "false", False),
    ],
)
def test_a_label_must_be_valid_and_not_one_of_wherrys(key, value, is_valid):
    spec = ImportSpec.model_validate(REQUIRED | {"labels": {key: value}})
    assert [one.reason for one in label_findings(spec)] == ([] if is_valid else ["BadLabel"])


@pytest.mark.slow
def test_each_disk_gets_the_class_of_its_datastore_and_the_vm_its_labels(site):
    disks = [{"datastore": "ssd"}, {}, {"datastore": "nfs"}]
    shared = mapping(ssd="ceph-block", nfs="hostpath", retired="absent")
    vm = site.vm(f"Billing DB {site.namespace}", disks=disks, folder="prod/db")
    image = site.start(
        vm, folder="prod/db", storageMapping=shared, labels={"team": "pay"}, dryRun=True
    )
    cdi = site.start(
        site.vm(disks=disks), storageMapping=shared, destination="KubeVirt", storageClass="hostpath"
    )
    direct = site.start(
        site.vm(disks=disks),
        storageMapping=shared,
        transfer="Direct",
        volumes=[{"disk": 2, "storageClass": "ceph-block"}],
    )
    shown = image.ends()["status"]["plan"]["disks"]
    assert [disk["storageClass"] for disk in shown] == ["ceph-block", "", "hostpath"]
    assert "'datastore1' has no mapping" in image.warnings()["DatastoreUnmapped"]
    image.edit(dryRun=False)
    for one in (image, cdi, direct):
        one.succeeds()

    first, cloned, last = claimed_classes(image)
    assert (first, cloned[:3], last) == ("ceph-block", "lh-", "hostpath")
    assert len(image.made(IMAGE)) == 3
    assert claimed_classes(cdi) == ["ceph-block", "hostpath", "hostpath"]
    assert claimed_classes(direct) == ["ceph-block", "harvester-longhorn", "ceph-block"]
    metadata = image.target["metadata"]
    assert metadata["labels"]["team"] == "pay"
    assert {
        "wherry.dev/source": f"VmwareSource {site.namespace}/lab",
        "wherry.dev/source-name": vm.name,
        "wherry.dev/source-folder": "prod/db",
    }.items() <= metadata["annotations"].items()


def test_a_misspelt_name_is_answered_with_the_nearest(site):
    nics = [{"network": "VM Network"}, {"network": "DMZ"}]
    one = site.start(
        site.vm(disks=[{"datastore": "ssd"}, {"datastore": "archive"}], nics=nics),
        storageMapping=mapping(ssd="ceph", Archive="hostpath"),
        networkMapping=[
            {"sourceNetwork": "VM Network", "destinationNetwork": "vlans"},
            {"sourceNetwork": "dmz", "destinationNetwork": "vlan"},
        ],
    )
    remedies = {f["reason"]: f["remedy"] for f in one.is_refused("PreflightFailed")["findings"]}
    assert remedies["StorageClassNotFound"] == "did you mean 'ceph-block'?"
    assert remedies["NetworkNotFound"] == "did you mean 'vlan'?"
    assert "did you mean 'archive'?" in remedies["DatastoreUnmapped"]
    assert "did you mean 'DMZ'?" in remedies["SourceNetworkNotFound"]

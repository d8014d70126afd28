"""Surveying and searching an estate, against a simulator of its own and no cluster."""

from collections import Counter

import pytest

from wherry.contracts.sources import SourceAddress
from wherry.errors import Permanent
from wherry.imports.source import SourceContext
from wherry.kube.secrets import Credentials
from wherry.resources.imports import ImportSpec
from wherry.settings import Settings
from wherry.vendors.registry import open_source
from wherry_lab.base import LabError
from wherry_lab.guest import MIB
from wherry_lab.part import Host
from wherry_lab.parts.vsphere.part import Vsphere


@pytest.fixture(scope="module")
def vsphere(tmp_path_factory):
    host = Host(tmp_path_factory.mktemp("estate"), None)
    host.identity.issue(host.ca.issue(None))
    simulator = Vsphere(host)
    simulator.add_estate(30)
    simulator.add_estate(199, plain=True, folder="many")
    disk = {"file": simulator.directory / "estate-small.vmdk"}
    simulator.add_vm("forum", [disk], folder="prod/apps", vapp="Intranet")
    return simulator


@pytest.fixture
async def source(vsphere):
    secret, obj = vsphere.manifests("default")
    address = SourceAddress(kind="VmwareSource", namespace="default", name="x", spec=obj["spec"])
    login = Credentials("the test", secret["stringData"])
    async with open_source(SourceContext(address, login, Settings(allow_loopback_urls=True))) as it:
        await it.probe()
        vsphere.take_record()
        yield it


def spec(name, folder=""):
    cluster = {"kind": "VmwareSource", "name": "x"}
    return ImportSpec(sourceCluster=cluster, virtualMachineName=name, folder=folder)


def retrieval_of_vms(record):
    (retrieval,) = (one for one in record["retrievals"] if one["type"] == "VirtualMachine")
    return retrieval


async def test_a_survey_reads_pages_of_chosen_properties_and_agrees_with_preflight(vsphere, source):
    vms = {vm.name: vm for vm in await source.survey()}
    record = vsphere.take_record()
    asked = retrieval_of_vms(record)
    assert (asked["pages"], len(vms)) == ([100, 100, 30], 230)
    assert 0 < asked["maxObjects"] <= 1000
    assert not {"config", "config.hardware", "guest", "runtime", "summary"} & set(asked["paths"])
    assert sum(record["calls"].values()) < 30

    pg = vms["pg-01"]
    assert (pg.folder, pg.networks) == ("prod/db", ["Prod VLAN 100", "Backup"])
    disks = [(disk.datastore, disk.capacity) for disk in pg.disks]
    assert disks == [("datastore1", MIB), ("fast", 16 * MIB)]
    assert {vm.host for vm in vms.values()} == {"esxi-1", "esxi-2", "esxi-3"}
    assert {
        name: [one.reason for one in vm.findings] for name, vm in vms.items() if vm.findings
    } == {
        "golden-image": ["Template"],
        "quorum": ["RawDeviceMapping"],
        "appliance": ["ToolsNotRunning"],
        "render": ["Passthrough"],
        "scratch": ["IndependentDisk"],
    }
    assert {name for name, vm in vms.items() if vm.warm_findings} == {"Billing DB", "legacy-erp"}
    for vm in map(vms.get, ("pg-01", "shop-01", "wiki", "reports, 50%/day", "legacy-erp")):
        seen = await source.describe(spec(vm.name, vm.folder))
        assert (vm.guest_os, vm.firmware) == (seen.guest_os, seen.firmware)
        assert (vm.identity, vm.networks) == (seen.identity, [nic.network for nic in seen.nics])
        assert [disk.used for disk in vm.disks] == [disk.used for disk in seen.disks]


async def test_a_plans_listing_asks_only_where_each_vm_is_and_for_templates(vsphere, source):
    listed = await source.list_vms()
    paths = retrieval_of_vms(vsphere.take_record())["paths"]
    assert paths == ["name", "parent", "parentVApp", "summary.config.template"]
    assert [vm.name for vm in listed if vm.findings] == ["golden-image"]
    assert Counter(vm.folder for vm in listed)["many"] == 199


@pytest.mark.parametrize(
    ("name", "folder"),
    [("app01.corp.example.com", ""), ("pg-01", "prod/db"), ("wiki", "prod/apps/Intranet")],
)
async def test_finding_a_vm_reads_no_other_outside_its_vapp(vsphere, source, name, folder):
    assert (await source.describe(spec(name, folder))).name == name
    assert sum(sum(one["pages"]) for one in vsphere.take_record()["retrievals"]) <= 2


@pytest.mark.parametrize(
    ("name", "folder", "advice"),
    [
        ("billing db", "prod/apps", "; did you mean 'Billing DB'?"),
        ("billing db", "", "; did you mean 'Billing DB' in the folder 'prod/apps'?"),
        ("pg-01", "Prod/DB", "; set folder to 'prod/db', as with --folder"),
        ("zzz", "", "; `wherry vms` lists the names and folders"),
    ],
)
async def test_a_vm_that_is_not_found_gets_the_nearest_name(source, name, folder, advice):
    with pytest.raises(Permanent) as caught:
        await source.describe(spec(name, folder))
    assert caught.value.message.endswith(advice)


def test_an_estate_whose_names_are_taken_adds_nothing(vsphere):
    with pytest.raises(LabError, match="already has a VM named shop-01"):
        vsphere.add_estate(60)
    assert len(vsphere.state()["vsphere"]["vms"]) == 230

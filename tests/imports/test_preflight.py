"""What is found before the source is touched."""

import shutil

import pytest

from tests.support.imports import SourceVm
from tests.support.objects import conditions, events, holds
from tests.support.runs import reconfigured
from tests.support.waiting import eventually
from wherry_lab.base import free_port
from wherry_lab.kinds import IMAGE, VM


def test_all_findings_come_together_each_with_a_remedy(site):
    taken = site.start(site.vm())
    taken.succeeds()
    vm = site.vm(
        disks=[
            {"rdm": True},
            {"mode": "independent_persistent"},
            {"shared": True},
            {"encrypted": True},
        ],
        nics=[
            {"mac": taken.source["macs"][0]},
            {"network": "Backup"},
            {"network": "Storage"},
            {"network": "DMZ"},
        ],
        host=site.namespace,
        tools=False,
        passthrough=True,
        guest_os="Microsoft Windows Server 2022",
    )
    site.lab.vsphere.misreport_host(site.namespace, port=free_port())
    mapping = [
        {"sourceNetwork": "VM Network", "destinationNetwork": "vlan"},
        {"sourceNetwork": "Nowhere", "destinationNetwork": "vlan"},
        {"sourceNetwork": "DMZ", "destinationNetwork": "absent", "networkInterfaceModel": "virtio"},
        {"sourceNetwork": "DMZ", "destinationNetwork": "a/b/c"},
    ]
    overrides = {"diskBus": "scsi", "cpus": 3, "coresPerSocket": 2}
    one = site.start(
        vm,
        targetName=taken.vm.name,
        networkMapping=mapping,
        storageClass="absent",
        overrides=overrides,
    )

    findings = one.is_refused("PreflightFailed")["findings"]
    assert {f["reason"] for f in findings if f["severity"] == "Error"} == {
        "RawDeviceMapping", "IndependentDisk", "SharedDisk", "EncryptedDisk", "Passthrough",
        "ToolsNotRunning", "HostUnreachable", "SourceNetworkNotFound", "DuplicateMapping",
        "NetworkNotFound", "BadNetworkName", "StorageClassNotFound", "NameTaken", "MacInUse",
        "BadTopology",
    }  # fmt: skip
    assert {f["reason"] for f in findings if f["severity"] == "Warning"} == {
        "NicUnmapped", "NicDropped", "DiskDriverMissing", "NicDriverMissing", "DeviceChanged",
        "DeviceDropped",
    }  # fmt: skip
    assert all(finding["remedy"] for finding in findings)
    assert one.source["powerState"] == "poweredOn"


@pytest.mark.parametrize(
    ("traits", "spec", "reason", "words"),
    [
        ({"folder": "prod/web"}, {}, "SourceVmNotFound", "set folder to 'prod/web'"),
        ({"denied": ["VirtualMachine.Interact.PowerOn"]}, {}, "NoPermission", "PowerOn"),
        ({"iso": "iso/gone.iso"}, {}, "ImageNotFound", "iso/gone.iso"),
        ({"iso": "gone/a.iso"}, {}, "ImageNotFound", "Client Device"),
        ({"vapp": "shop", "folder": "prod"}, {}, "SourceVmNotFound", "set folder to 'prod/shop'"),
        ({"nics": [{"network": "VM network"}]}, {}, "SourceNetworkNotFound", "'VM network'"),
        ({"disks": []}, {}, "NoDisks", "has no disks"),
        ({"memory_mib": 8 << 20}, {}, "VmRefused", "no node has that much memory"),
        ({}, {"sourceCluster": {"kind": "Xen", "name": "lab"}}, "BadSourceRef", "VmwareSource"),
        (
            {},
            {
                "sourceCluster": {"kind": "vmwaresource", "name": "typo"},
                "timeouts": {"sourceSeconds": 1},
            },
            "TimedOut",
            "typo",
        ),
    ],
)
def test_a_refusal_names_its_cause(site, traits, spec, reason, words):
    assert words in site.start(site.vm(**traits), **spec).is_refused(reason)["message"]


def test_a_dry_run_shows_the_plan_and_an_edit_makes_it_real(site):
    one = site.start(site.vm(), dryRun=True)
    obj = one.ends()
    assert conditions(obj)["Ready"]["reason"] == "DryRunPassed"
    assert obj["status"]["plan"]["virtualMachine"]["metadata"]["name"] == one.vm.name
    assert one.history() == ["on"]
    assert one.made(VM) == one.made(IMAGE) == []

    one.edit(dryRun=False)
    assert "plan" not in one.succeeds()


def test_an_invalid_import_runs_after_it_is_corrected(site):
    vm = site.vm()
    one = site.start(SourceVm("misspelt", []))
    one.is_refused("SourceVmNotFound")
    one.vm = vm
    one.edit(virtualMachineName=vm.name)
    assert {finding["severity"] for finding in one.succeeds()["findings"]} == {"Warning"}


def test_an_import_waits_for_room_in_the_spool_before_its_shutdown(site):
    most = shutil.disk_usage(site.lab.directory).free * 2 // 3 // 512 * 512
    large = [{"file": site.disk(size=most)[1], "used": most}]
    first = site.start(site.vm(disks=large, shutdown="held"))
    first.says("to shut down")
    second = site.start(site.vm(disks=large, shutdown="held"))
    second.says("other imports to free")
    assert second.history() == ["on"]
    for one in (first, second):
        one.says("to shut down")
        one.delete()
        site.lab.vsphere.behave(one.vm.name, shutdown="prompt")
        one.is_gone()
        one.assert_rolled_back()


def test_one_vm_cannot_be_imported_twice_at_once(site):
    vm = site.vm(hold=[0])
    pair = [site.start(vm, targetName=name) for name in ("one", "two")]
    pair[0].is_held(0)
    loser = eventually(lambda: next((one for one in pair if holds(one.obj, "Stalled")), None))
    loser.fails("AlreadyBeingImported", "virtualMachineImportInvalid")
    assert loser.source["powerState"] == "poweredOff"
    site.lab.vsphere.behave(vm.name, hold=[])
    next(one for one in pair if one is not loser).succeeds()


@pytest.mark.parametrize(
    "limit",
    ["maxConcurrentExports", pytest.param("maxConcurrentExportsPerHost", marks=pytest.mark.slow)],
)
def test_a_queued_import_waits_before_its_shutdown(bare_site, limit):
    site = bare_site.connect(**{limit: 1})
    first = site.start(site.vm(hold=[0], host=site.namespace))
    first.is_held(0)
    second = site.start(site.vm(host=site.namespace))
    second.says("waiting for an export slot")
    if limit.endswith("Host"):
        site.start(site.vm()).succeeds()
    assert second.history() == ["on"]
    site.lab.vsphere.behave(first.vm.name, hold=[])
    first.succeeds()
    second.succeeds()


def test_odd_specs_get_a_status_and_leave_the_source_ready(site):
    vm = site.vm()
    many = [
        {"sourceNetwork": f"{n}" + "x" * 2000, "destinationNetwork": "vlan"} for n in range(500)
    ]
    crowded = site.vm(nics=[{"network": f"net-{n}"} for n in range(60)])
    long = site.start(crowded, networkMapping=many, dryRun=True)
    control = site.start(vm, virtualMachineName="a\0b\x1b")
    absent = site.start(vm, virtualMachineName="absent")
    late = site.start(vm, gate={"notBefore": "9999-12-31T23:59:59-10:00"})
    assert len(long.ends()["status"]["findings"]) == 51
    control.is_refused("BadVmName")
    (finding,) = absent.is_refused("SourceVmNotFound")["findings"]
    assert finding["remedy"] == "`wherry vms` lists the names and folders"
    late.says("the window that opens at 9999")
    late.delete().is_gone()
    assert not [one for one in events(site.lab, site.namespace, "lab") if one["type"] == "Warning"]


@pytest.mark.slow
def test_the_operator_can_keep_imports_from_other_namespaces_networks(site):
    mapping = [{"sourceNetwork": "VM Network", "destinationNetwork": "default/vlan1"}]
    with reconfigured(site.lab, "worker", network_namespaces="shared"):
        one = site.start(site.vm(), networkMapping=mapping)
        assert "WHERRY_NETWORK_NAMESPACES" in one.is_refused("CrossNamespaceReference")["message"]
    assert holds(one.edit(dryRun=True).ends(), "Ready")


def test_a_source_that_is_not_ready_shows_in_the_imports_status_and_events(bare_site):
    bare_site.secret["stringData"]["password"] = "wrong"
    one = bare_site.connect().start(bare_site.vm())
    one.reaches("sourceNotReady")
    eventually(lambda: any("refused the login" in event["message"] for event in one.events()))
    one.delete().is_gone()

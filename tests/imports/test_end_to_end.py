"""Imports that succeed."""

import re
import textwrap
from unittest.mock import ANY

import pytest
import yaml
from temporalio.api.sdk.v1 import WorkflowMetadata

from tests.support.files import ROOT
from tests.support.imports import Import, SourceVm
from tests.support.needs import need_program, need_upstream
from tests.support.objects import conditions, events
from tests.support.waiting import eventually
from wherry_lab.kinds import IMAGE, IMPORT, PVC, SECRET, VM, VMI, VMWARE_SOURCE


def test_the_example_imports_a_guest_that_boots(lab):
    need_program("qemu-system-x86_64")
    lab.kubectl("apply", "-f", str(ROOT / "examples/vmware-import.yaml"))
    lab.kubectl("wait", "--for=condition=Ready", "--timeout=120s", "virtualmachineimport/web-01")

    header, row = lab.kubectl("get", "virtualmachineimport/web-01").splitlines()
    assert header.split() == ["NAME", "STATUS", "PROGRESS", "AGE"]
    assert row.split()[:3] == ["web-01", "virtualMachineRunning", "100%"]
    source = SourceVm("web-01", [lab.directory / "vsphere/web-01.raw"])
    Import(lab, lab.api.get(IMPORT, "default", "web-01"), source).succeeds()
    eventually(lambda: "Hello from web-01" in lab.kubevirt.serial("default", "web-01"))


def test_the_new_vm_is_faithful_and_status_is_upstreams(site):
    vm = site.vm(
        disks=[
            {"controller": "lsilogic"},
            {"controller": "sata", "boots": True},
            {"controller": "nvme"},
        ],
        nics=[
            {"model": "e1000e"},
            {"network": "dvSwitch 1", "distributed": True},
            {"network": "segment", "nsx": True, "model": "pcnet", "connected": False},
        ],
        folder="prod",
        vapp="db",
        guest_os="Ubuntu Linux (64-bit)",
        bios_uuid="42010203-0405-0607-0809-0a0b0c0d0e0f",
        iso="iso/installer.iso",
        others=["Serial port 1", "USB controller"],
        cpus=8,
        cores_per_socket=4,
        memory_mib=4096,
        firmware="efi",
        secure_boot=True,
        tpm=True,
        names_host=True,
    )
    vm.raws[:2] = reversed(vm.raws[:2])
    mapping = [
        {"sourceNetwork": "VM Network", "destinationNetwork": "vlan"},
        {"sourceNetwork": "switch/dvSwitch 1", "destinationNetwork": "default/vlan1"},
        {"sourceNetwork": "segment", "destinationNetwork": "vlan"},
        {"sourceNetwork": "retired", "destinationNetwork": "absent"},
    ]
    one = site.start(
        vm, folder="/prod/db", networkMapping=mapping, storageClass="harvester-longhorn"
    )
    status = one.succeeds()

    spec = one.target["spec"]["template"]["spec"]
    domain, devices = spec["domain"], spec["domain"]["devices"]
    assert domain["cpu"] == {"sockets": 1, "cores": 8, "threads": 1, "maxSockets": 1}
    assert domain["memory"] == {"guest": "4096Mi"}
    assert domain["firmware"] == {
        "bootloader": {"efi": {"secureBoot": True, "persistent": True}},
        "uuid": "03020142-0504-0706-0809-0a0b0c0d0e0f",
        "serial": "VMware-42 01 02 03 04 05 06 07-08 09 0a 0b 0c 0d 0e 0f",
    }
    assert domain["features"]["smm"] == {"enabled": True}
    assert devices["tpm"] == {"persistent": True}
    assert [(d["disk"]["bus"], d["bootOrder"]) for d in devices["disks"]] == [
        ("sata", 1),
        ("scsi", 2),
        ("virtio", 3),
    ]
    assert [nic["model"] for nic in devices["interfaces"]] == ["e1000e", "virtio", "e1000"]
    assert [nic.get("state") for nic in devices["interfaces"]] == [None, None, "down"]
    assert [nic["macAddress"] for nic in devices["interfaces"]] == one.source["macs"]
    assert [net["multus"]["networkName"] for net in spec["networks"]] == [
        f"{site.namespace}/vlan",
        "default/vlan1",
        f"{site.namespace}/vlan",
    ]
    assert {image["spec"]["targetStorageClassName"] for image in one.made(IMAGE)} == {
        "harvester-longhorn"
    }
    for made in [one.target, *one.made(IMAGE)]:
        assert made["metadata"]["labels"]["migration.harvesterhci.io/imported"] == "true"

    assert set(conditions(one.obj, "importConditions")) == {
        "VMShutdownGuest",
        "VMPoweredOff",
        "VMExported",
    }
    assert status["newVirtualMachine"] == status["importedVirtualMachineName"] == vm.name
    checksums = {image["metadata"]["name"]: image["spec"]["checksum"] for image in one.made(IMAGE)}
    for disk in status["diskImportStatus"]:
        assert disk["checksum"] == f"sha512:{checksums[disk['VirtualMachineImage']]}"
        assert disk["sourceDigest"].startswith("sha256:")
        assert [c["type"] for c in disk["diskConditions"]] == [
            "VirtualMachineImageSubmitted",
            "VirtualMachineImageReady",
        ]
    assert [(one["reason"], one["message"].rpartition(": ")[2]) for one in status["findings"]] == [
        ("DeviceDropped", "Serial port 1, USB controller"),
        ("CdromDropped", "the CD-ROM image '[datastore1] iso/installer.iso' is not imported"),
        ("DeviceChanged", "disks move from LSI Logic SCSI to the bus scsi"),
        ("DeviceChanged", "disks move from NVMe to the bus virtio"),
        ("DeviceChanged", "NICs change from VMXNET to virtio"),
        ("NicDisconnected", ANY),
        ("DeviceChanged", "NICs change from PCnet to e1000"),
        ("EfiVariablesNotMoved", ANY),
        ("TpmNotMoved", "the new VM's TPM is empty"),
        ("TopologyChanged", "the cluster refuses 2 sockets, so the VM gets one, with 8 cores"),
    ]
    assert {"Exported", "Running"} <= {
        e["reason"] for e in events(site.lab, site.namespace, one.name)
    }
    assert one.history() == ["on", "asked to shut down", "shut down"]


@pytest.mark.slow
def test_any_source_name_works(site):
    names = ["SLES 16", "Büro/Ärzte 100%", "数据库", "x" * 80]
    imports = [site.start(site.vm(name)) for name in names]
    imports.append(site.start(site.vm("Named Elsewhere"), targetName="chosen"))
    targets = [one.succeeds()["newVirtualMachine"] for one in imports]
    assert re.fullmatch(r"sles-16-\w{6}", targets[0])
    assert targets[-1] == "chosen"


def test_import_source_and_secret_may_come_in_any_order(bare_site):
    one = bare_site.start(bare_site.vm())
    one.says("lab to be created")
    bare_site.api.apply(VMWARE_SOURCE, bare_site.source)
    one.says("lab-vsphere does not exist")
    bare_site.api.apply(SECRET, bare_site.secret)
    one.succeeds()


@pytest.mark.parametrize(
    ("traits", "spec", "history"),
    [
        (
            {"shutdown": "ignored"},
            {"gracefulShutdownTimeoutSeconds": 1},
            ["on", "asked to shut down", "power cut"],
        ),
        ({"tools": False}, {"forcePowerOff": True}, ["on", "power cut"]),
        ({"running": False}, {"imageFormat": "raw"}, []),
    ],
)
def test_the_source_is_stopped_as_gently_as_it_allows(site, traits, spec, history):
    one = site.start(site.vm(**traits), **spec)
    one.succeeds()
    assert one.history() == history


def test_overrides_apply_and_the_vm_may_stay_halted(site):
    site.lab.harvester.install("1.5")
    vm = site.vm(host=site.namespace, names_host=True)
    port = site.lab.vsphere.vm(vm.name)["hostPort"]
    site.lab.vsphere.misreport_host(site.namespace, port=1)
    overrides = {
        "cpus": 6,
        "coresPerSocket": 3,
        "memoryMiB": 512,
        "diskBus": "virtio",
        "esxiHost": f"127.0.0.1:{port}",
    }
    one = site.start(vm, overrides=overrides, leaveHalted=True)

    assert conditions(one.ends())["Ready"]["reason"] == "Halted"
    domain = one.target["spec"]["template"]["spec"]["domain"]
    assert (domain["cpu"]["sockets"], domain["cpu"]["cores"], domain["memory"]["guest"]) == (
        2,
        3,
        "512Mi",
    )
    assert domain["devices"]["disks"][0]["disk"]["bus"] == "virtio"
    assert one.target["spec"]["runStrategy"] == "Halted"
    assert site.api.list(VMI, site.namespace) == []
    eventually(lambda: all(claim["status"]["phase"] == "Bound" for claim in one.made(PVC)))
    one.assert_same_bytes()


def test_a_finished_import_never_runs_again_and_its_deletion_keeps_the_vm(site):
    one = site.start(site.vm())
    one.succeeds()
    first = one.run(lambda run: run.describe()).run_id
    one.edit(gracefulShutdownTimeoutSeconds=5)
    site.lab.kill("starter")
    site.start(site.vm(), dryRun=True).ends()
    assert one.run(lambda run: run.describe()).run_id == first

    leftover = {"finalizers": ["wrangler.cattle.io/virtualmachine-import-controller"]}
    site.api.patch(IMPORT, site.namespace, one.name, {"metadata": leftover})
    one.delete()
    one.is_gone()
    assert [len(one.made(kind)) for kind in (VM, PVC, IMAGE)] == [1, 1, 1]
    assert one.target["status"]["ready"]
    assert one.source["powerState"] == "poweredOff"


def test_the_run_reads_well_in_temporal(site):
    one = site.start(site.vm(disks=[{}] * 4, hold=[0], rate=4e6))
    one.is_held(0)
    one.has_exported(3)

    def details():
        text = str(
            one.run(
                lambda run: run.query("__temporal_workflow_metadata", result_type=WorkflowMetadata)
            )
        )
        return "disk 3, 8.0 MiB: exported" in text and "disk 0, 8.0 MiB: exporting" in text

    eventually(details)
    described = one.run(lambda run: run.describe())
    assert one.run(lambda _: described.static_summary()) == f"Import {one.vm.name} from lab"
    assert {pair.key.name: pair.value for pair in described.typed_search_attributes}.items() >= {
        "WherryKind": "VirtualMachineImport",
        "WherryNamespace": site.namespace,
        "WherryName": one.name,
    }.items()
    site.lab.vsphere.behave(one.vm.name, hold=[])
    one.succeeds()
    history = one.run(lambda run: run.fetch_history()).events
    steps = [
        event for event in history if event.HasField("activity_task_scheduled_event_attributes")
    ]
    assert all(event.user_metadata.summary.data for event in steps)
    assert len(history) < 400


def test_upstreams_sample_manifests_are_accepted(lab, namespace):
    accepted = 0
    for page in need_upstream("import/samples").glob("*.md"):
        for block in re.findall(r"```\w*\n(.*?)```", page.read_text(), re.S):
            if re.search(r"^\s*kind: (VirtualMachineImport|VmwareSource)$", block, re.M):
                for manifest in filter(None, yaml.safe_load_all(textwrap.dedent(block))):
                    if manifest["kind"] in ("VirtualMachineImport", "VmwareSource"):
                        manifest["metadata"] = {"name": "sample", "namespace": namespace}
                        lab.kubectl("create", "--dry-run=server", "-f-", stdin=yaml.dump(manifest))
                        accepted += 1
    assert accepted >= 4

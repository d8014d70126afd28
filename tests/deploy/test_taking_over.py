"""The recipes of docs/taking-over.md, from objects as each upstream controller leaves them.

Vino's are in tests/vino/test_ownership.py.
"""

import pytest

from tests.support.kubemox import Container, Download, MachineSet, Snapshot, Template
from tests.support.machines import NutanixMachine, ProxmoxMachine, remove, unique
from tests.support.runs import before_wherry
from tests.support.waiting import eventually
from wherry_lab.kinds import VM
from wherry_lab.objects import owned_by

pytestmark = pytest.mark.slow


def of_kubemox(lab, owner, index, template):
    name = f"{owner.name}-{index}"
    config = {"tags": "kubemox", "cores": "2", "memory": "1024", "scsi0": "ceph:8"}
    vmid = lab.proxmox.add_guest(name, config=config)
    metadata = {
        "finalizers": ["virtualmachine.proxmox.alperen.cloud/finalizer"],
        "ownerReferences": owned_by(owner.obj),
        "labels": {"owner": owner.name},
    }
    machine = ProxmoxMachine(lab, name, metadata, template=template, enableAutoStart=True)
    recorded = {"id": vmid, "node": "pve1", "state": "running", "uptime": "1d0h0m0s"}
    return machine.patch("status", status={"status": recorded})


def test_kubemoxs_set_keeps_its_guests_and_they_are_not_rebooted(lab):
    finalizers = ["virtualmachineset.proxmox.alperen.cloud/finalizer"]
    # kubemox applied neither of these.
    template = {"cores": 2, "memory": 1024, "socket": 2, "cloudInitConfig": {"user": "me"}}
    with before_wherry(lab):
        owner = MachineSet(lab, 2, metadata={"finalizers": finalizers}, template=template)
        members = [of_kubemox(lab, owner, index, template) for index in range(2)]
        for machine in members:
            machine.set_mode("DryRun")

    for machine in members:
        assert "cloud-init" in machine.says("reboot it")["message"]
    assert [member["metadata"]["generation"] for member in owner.ready().members()] == [1, 1]
    owner.edit(template={"socket": 1, "cloudInitConfig": None}).ready()
    for machine in members:
        assert "reboot" not in machine.status["message"]
        machine.set_mode(None).reaches("Ready", "Ready")
        assert (machine.guest["status"], machine.guest["history"]) == ("running", ["configure"])
    remove(owner)
    assert owner.guests() == []


def test_kubemoxs_containers_templates_files_and_snapshots_are_kept(lab):
    def left_by_kubemox(kind):
        return {"finalizers": [f"{kind}.proxmox.alperen.cloud/finalizer"]}

    name, proxmox = unique("old"), lab.proxmox
    machine = ProxmoxMachine(lab).ready()
    proxmox.tamper(machine.guest["vmid"], snapshots={"old": {"description": "", "snaptime": 1}})
    proxmox.add_file(volume := f"local:iso/{name}.iso", "old")
    root = {"rootfs": "local-lvm:4", "net0": "name=eth0,bridge=vmbr0,ip=10.0.0.5/24"}
    vmid = proxmox.add_guest(f"{name}-ct", config=root, type="lxc")
    converted = {"template": "1", "tags": "kubemox-template", "scsi0": "ceph:8"}
    template_id = proxmox.add_guest(name, running=False, config=converted)
    with before_wherry(lab):
        template = Template(lab, name, left_by_kubemox("virtualmachinetemplate"))
        container = Container(lab, f"{name}-ct", left_by_kubemox("container"), image="nginx:2")
        recorded = {"id": vmid, "node": "pve1", "state": "running", "uptime": "0d0h0m0s"}
        container.patch("status", status={"status": recorded, "appliedImageReference": "nginx:1"})
        download = Download(lab, name, left_by_kubemox("storagedownloadurl"))
        download.patch("status", status={"status": "Completed"})
        snapshot = Snapshot(machine, snapshotName="old", deletionPolicy="Delete")
        snapshot.patch("status", status={"status": "Created"})

    container.stalls("ImageChanged")
    container.edit(template={"image": {"reference": "nginx:1"}})
    assert (container.ready().guest["vmid"], container.guest["history"]) == (vmid, ["configure"])
    assert "ip=10.0.0.5/24" in container.guest["config"]["net0"]
    assert template.ready().guest["vmid"] == template_id
    remove(template, container, download.ready(), snapshot.ready())
    assert template.guests() == container.guests() == []
    assert proxmox.files()[volume] == "old" and "old" in machine.guest["snapshots"]
    assert not [url for url in proxmox.fetched() if name in url]
    remove(machine)


def test_openshifts_machine_keeps_its_vm(lab):
    with before_wherry(lab):
        (vm_id,) = lab.nutanix.add_vms(name := unique("old"))
        machine = NutanixMachine(lab, name=name, spec={"providerID": f"nutanix://{vm_id}"})
        machine.patch(metadata={"finalizers": ["machine.machine.openshift.io"]})
        machine.patch(
            "status", status={"phase": "Provisioned", "providerStatus": {"vmUUID": vm_id}}
        )

    eventually(lambda: machine.condition("InstanceExists").get("status") == "True")
    assert (machine.vm["extId"], machine.vm["powerState"]) == (vm_id, "ON")
    assert not [event for subject, event in lab.host.timeline() if subject == name]
    remove(machine)


def test_harvesters_imports_are_taken_up_or_left_alone_by_how_far_they_got(site):
    def of_upstream(phase, has_vm):
        one = site.start(site.vm(running=False))
        one.patch(metadata={"finalizers": ["wrangler.cattle.io/virtualmachine-import-controller"]})
        one.patch("status", status={"importStatus": phase})
        if has_vm:
            domain = {"resources": {"limits": {"memory": "64Mi"}}, "devices": {}}
            spec = {"runStrategy": "Halted", "template": {"spec": {"domain": domain}}}
            metadata = {"namespace": site.namespace, "name": one.vm.name}
            theirs[one.vm.name] = site.api.create(VM, {"metadata": metadata, "spec": spec})
        return one

    theirs = {}
    with before_wherry(site.lab):
        finished = of_upstream("virtualMachineRunning", has_vm=True)
        exporting = of_upstream("sourceReady", has_vm=False)
        created = of_upstream("virtualMachineCreated", has_vm=True)

    exporting.succeeds()
    created.is_refused("NameTaken")
    for one in (finished, created):
        one.delete().is_gone()
        vm = site.api.get(VM, site.namespace, one.vm.name)
        assert vm["metadata"]["uid"] == theirs[one.vm.name]["metadata"]["uid"]
        assert vm["metadata"]["generation"] == 1
        assert one.source["powerState"] == "poweredOff"


def test_a_migration_that_virtink_has_finished_does_not_run_again(pool):
    pool.add_vms("done", "next")
    with before_wherry(pool.lab):
        pool.vmm("done").patch("status", status={"phase": "Succeeded"})
        waiting = pool.vmm("next")

    waiting.ends("Succeeded")
    assert pool.has_moved("next") and not pool.has_moved("done")
    assert pool.guest("done")["sends"] == 0

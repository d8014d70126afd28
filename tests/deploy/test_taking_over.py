"""The recipes of docs/taking-over.md, from objects as each upstream controller leaves them.

Vino's are in tests/vino/test_ownership.py.
"""

from contextlib import contextmanager

import pytest

from starter.cli.doctor import proxmox as doctor
from tests.support.machines import NutanixMachine, ProxmoxMachine, remove, unique
from tests.support.waiting import eventually
from wherry.settings import Settings
from wherry_lab.api import Resource
from wherry_lab.crds import ForeignCrd, install_crds
from wherry_lab.kinds import VM
from wherry_lab.objects import owned_by
from wherry_lab.parts.proxmox.part import PROXMOX_VM

pytestmark = pytest.mark.slow

MODE = "proxmox.alperen.cloud/reconcile-mode"
SET = Resource(PROXMOX_VM.api_version, "VirtualMachineSet", "virtualmachinesets", namespaced=False)


@contextmanager
def before_wherry(lab):
    lab.process("starter").kill()
    yield
    lab.start("starter")


def of_kubemox(lab, owner, **template):
    name = unique("old")
    config = {"tags": "kubemox", "cores": "2", "memory": "1024", "scsi0": "ceph:8"}
    vmid = lab.proxmox.add_guest(name, config=config)
    metadata = {
        "finalizers": ["virtualmachine.proxmox.alperen.cloud/finalizer"],
        "ownerReferences": owned_by(owner),
    }
    machine = ProxmoxMachine(lab, name, metadata, template={"cores": 2, "memory": 1024} | template)
    recorded = {"id": vmid, "node": "pve1", "state": "running", "uptime": "1d0h0m0s"}
    return machine.patch("status", status={"status": recorded})


async def test_kubemoxs_guests_outlive_their_set_and_are_not_rebooted(lab, kube):
    install_crds(lab.api, [ForeignCrd(SET).manifest()])
    finalizers = ["virtualmachineset.proxmox.alperen.cloud/finalizer"]
    with before_wherry(lab):
        owner = lab.api.create(SET, {"metadata": {"name": unique("set"), "finalizers": finalizers}})
        plain = of_kubemox(lab, owner)
        # kubemox applied neither of these.
        odd = of_kubemox(lab, owner, socket=2, cloudInitConfig={"user": "me"})
        for machine in (plain, odd):
            machine.patch(metadata={"annotations": {MODE: "DryRun"}})

    assert "reboot" not in plain.says("dry run")["message"]
    assert "cloud-init" in odd.says("reboot it")["message"]
    name = owner["metadata"]["name"]
    assert name in (await doctor.owners(kube, Settings())).finding
    lab.api.patch(SET, None, name, {"metadata": {"finalizers": None}})
    lab.kubectl("delete", f"{SET.plural}/{name}", "--cascade=orphan", "--timeout=200s")
    assert (await doctor.owners(kube, Settings())).state == "ok"

    odd.edit(template={"socket": 1, "cloudInitConfig": None})
    for machine in (plain, odd):
        machine.patch(metadata={"annotations": None}).reaches("Ready", "Ready")
        assert (machine.guest["status"], machine.guest["history"]) == ("running", ["configure"])
    remove(plain, odd)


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

"""What each upstream controller leaves behind when it is stopped. Vino's are in tests/vino."""

import pytest

from tests.support.machines import NutanixMachine, ProxmoxMachine, unique
from tests.support.waiting import eventually
from wherry_lab.kinds import VM
from wherry_lab.parts.virtink.kinds import VIRTINK_VM

pytestmark = pytest.mark.slow

WRANGLER = "wrangler.cattle.io/virtualmachine-import-controller"


def left_import(site, phase, **traits):
    one = site.start(site.vm(**traits))
    one.patch(metadata={"finalizers": [WRANGLER]})
    return one.patch("status", status={"importStatus": phase})


def test_harvesters_imports(site):
    site.lab.process("starter").kill()
    ended = [
        left_import(site, phase)
        for phase in ("virtualMachineRunning", "VMMigrationFailed", "virtualMachineImportInvalid")
    ]
    halfway, created = left_import(site, "sourceReady"), left_import(site, "virtualMachineCreated")
    site.lab.vsphere.switch(halfway.vm.name, "poweredOff")
    metadata = {"namespace": site.namespace, "name": created.vm.name}
    domain = {"devices": {}, "resources": {"limits": {"memory": "1Gi"}}}
    spec = {"runStrategy": "Halted", "template": {"spec": {"domain": domain}}}
    theirs = site.api.create(VM, {"metadata": metadata, "spec": spec})
    site.lab.start("starter")

    halfway.succeeds()
    assert created.ends()["status"]["importStatus"] == "virtualMachineImportInvalid"
    for one in ended:
        assert list(one.status) == ["importStatus"]
    for one in (*ended, created):
        one.delete()
        one.is_gone()
        assert (one.source["powerState"], one.source["downloads"]) == ("poweredOn", [0])
    assert site.api.get(VM, site.namespace, created.vm.name)["spec"] == theirs["spec"]


def test_kubemoxs_machines(lab):
    lab.process("starter").kill()
    left = []
    for name in (unique("kept"), unique("deleted")):
        vmid = lab.proxmox.add_guest(name, config={"tags": "kubemox"})
        held = {"finalizers": ["virtualmachine.proxmox.alperen.cloud/finalizer"]}
        recorded = {"id": vmid, "node": "pve1", "state": "running", "uptime": "1d0h0m0s"}
        left.append(ProxmoxMachine(lab, name, held).patch("status", status={"status": recorded}))
    kept, deleted = left
    before = kept.guest["vmid"]
    deleted.delete()
    lab.start("starter")

    deleted.is_gone()
    assert not deleted.guests()
    assert kept.ready().guest["vmid"] == before
    kept.delete().is_gone()


def test_openshifts_machines(lab):
    lab.process("starter").kill()
    left = []
    for name in (unique("kept"), unique("deleted")):
        (vm_id,) = lab.nutanix.add_vms(name)
        machine = NutanixMachine(lab, name=name, spec={"providerID": f"nutanix://{vm_id}"})
        machine.patch(metadata={"finalizers": ["machine.machine.openshift.io"]})
        status = {"phase": "Provisioned", "providerStatus": {"vmUUID": vm_id}}
        left.append(machine.patch("status", status=status))
    kept, deleted = left
    before = kept.vm["extId"]
    deleted.delete()
    lab.start("starter")

    deleted.is_gone()
    assert not deleted.vms()
    eventually(lambda: kept.condition("InstanceExists").get("status") == "True")
    assert kept.vm["extId"] == before
    kept.delete().is_gone()


def test_virtinks_finished_migration_and_leaked_lock(pool):
    pool.add_vms("done", "locked")
    pool.lab.process("starter").kill()
    pool.vmm("done").patch("status", status={"phase": "Succeeded"})
    leaked = {"uid": "0b0e5c3e-5b0c-4f0e-9a55-1d6f4c1c7a10", "phase": "Failed"}
    pool.api.patch(
        VIRTINK_VM, pool.namespace, "locked", {"status": {"migration": leaked}}, "status"
    )
    pool.lab.start("starter")

    assert not pool.has_moved("locked")
    pool.vmm("locked").ends("Succeeded")
    assert pool.has_moved("locked") and not pool.has_moved("done")

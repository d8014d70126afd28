"""A VirtualMachine that adopts a guest by its id."""

from tests.support.kubemox import Policy, Snapshot
from tests.support.machines import ProxmoxMachine, remove, unique

CONFIG = {"description": "the accounts", "memory": "1024", "scsi0": "ceph:8"}


def test_an_adopted_guest_is_managed_and_destroyed_only_if_that_is_spelt_out(lab):
    def adopter(**spec):
        return ProxmoxMachine(lab, guest_name=name, adopt={"id": vmid}, **spec)

    vmid = lab.proxmox.add_guest(name := unique("old"), node="pve2", config=CONFIG)
    first = adopter().ready()
    assert first.guest["history"] == ["configure"]
    assert first.edit(vmSpec={"memory": 2048}).ready().guest["config"]["memory"] == "2048"
    rival = adopter(deletionProtection=False)
    rival.stalls("AdoptionRefused")
    remove(rival, first)
    assert first.guest["status"] == "running"
    assert first.guest["config"]["description"].strip() == "the accounts"

    remove(adopter(deletionProtection=False).ready())
    assert first.guests() == []


def test_a_guest_stays_protected_when_adopt_is_taken_off_the_spec(lab):
    vmid = lab.proxmox.add_guest(name := unique("old"), config=CONFIG)
    machine = ProxmoxMachine(lab, name, adopt={"id": vmid}).ready()
    machine.edit(adopt={"id": 9000}).stalls("InvalidSpec")
    remove(machine.edit(adopt=None, vmSpec={"memory": 1024}).ready())
    assert machine.guest["status"] == "running"


def test_a_guest_gets_no_snapshot_until_it_is_adopted(lab):
    vmid = lab.proxmox.add_guest(name := unique("old"), config=CONFIG)
    dry = {"proxmox.alperen.cloud/reconcile-mode": "DryRun"}
    metadata = {"annotations": dry, "labels": {"group": name}}
    machine = ProxmoxMachine(lab, name, metadata, adopt={"id": vmid}).ready()
    policy = Policy(lab, {"matchLabels": {"group": name}}).ready()
    assert policy.tick().items() >= {"taken": 0, "failed": 0}.items()
    snapshot = Snapshot(machine, snapshotName="x1")
    snapshot.says("to adopt its guest")
    assert machine.guest["history"] == []

    machine.set_mode("Reconcile")
    snapshot.ready()
    assert machine.guest["history"] == ["configure", "snapshot"]
    remove(policy, machine)


def test_a_wrong_id_changes_and_creates_nothing(lab):
    vmid = lab.proxmox.add_guest(name := unique("old"), config=CONFIG)
    unprotected = {"deletionProtection": False}
    machines = {
        f"it is named '{name}'": ProxmoxMachine(lab, adopt={"id": vmid}, **unprotected),
        "does not exist": ProxmoxMachine(lab, adopt={"id": 777777}),
        "a template": ProxmoxMachine(lab, guest_name="debian-13", adopt={"id": 9000}),
    }
    for words, machine in machines.items():
        machine.says(words)
    remove(*machines.values())
    assert [guest["history"] for guest in lab.proxmox.guests(name)] == [[]]
    assert [len(machine.guests()) for machine in machines.values()] == [0, 0, 1]

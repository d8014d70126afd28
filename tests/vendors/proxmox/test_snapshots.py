"""VirtualMachineSnapshots."""

import pytest

from tests.support.kubemox import Snapshot
from tests.support.machines import ProxmoxMachine, guest_spec, remove, unique
from tests.support.waiting import eventually
from wherry.client import RunFailed, Wherry


def test_the_machines_own_guest_gets_one_snapshot_which_goes_only_if_asked(lab):
    machine = ProxmoxMachine(lab, guest_name=unique("guest"))
    lab.proxmox.add_guest(machine.name)
    lab.proxmox.misbehave(lose_replies=["qmsnapshot"])
    kept, deleted = Snapshot(machine), Snapshot(machine, snapshotName="x1", deletionPolicy="Delete")
    name = kept.ready().status["snapshotName"]
    assert deleted.ready().status["status"] == "Created"
    assert set(machine.guest["snapshots"]) == {name, "x1"}
    assert lab.proxmox.guests(machine.name)[0]["snapshots"] == {}
    assert kept.obj["metadata"]["ownerReferences"][0]["uid"] == machine.uid

    assert "create another object" in deleted.edit(snapshotName="x2").stalls("InvalidSpec")
    remove(kept, deleted)
    assert set(machine.guest["snapshots"]) == {name}
    assert machine.guest["history"][-4:] == ["start", "snapshot", "snapshot", "delete-snapshot"]
    remove(machine)


def test_a_failure_reaches_status_and_a_strangers_snapshot_is_left(lab, namespace):
    machine = ProxmoxMachine(lab).ready()
    raw = ProxmoxMachine(lab, vmSpec={"disk": [{"device": "scsi0", "storage": "local", "size": 1}]})
    theirs = {"mine": {"description": "by hand", "snaptime": 1}}
    lab.proxmox.tamper(machine.guest["vmid"], snapshots=theirs)
    failing = {
        "NameTaken": Snapshot(machine, snapshotName="mine", deletionPolicy="Delete"),
        "NamespaceNotAllowed": Snapshot(machine, namespace),
        "MachineNotFound": Snapshot(machine, virtualMachineName="nobody"),
        "InvalidSpec": Snapshot(machine, snapshotName="current"),
        "TaskFailed": Snapshot(raw.ready()),
    }
    for reason, snapshot in failing.items():
        assert snapshot.stalls(reason) == snapshot.status["errorMessage"]
    remove(*failing.values())
    assert (machine.guest["snapshots"], raw.guest["snapshots"]) == (theirs, {})

    machine.patch(metadata={"labels": {"wherry.dev/snapshot-namespace": namespace}})
    assert Snapshot(machine, namespace).ready().status["snapshotName"] in machine.guest["snapshots"]
    remove(machine, raw)


@pytest.mark.slow
def test_an_unfinished_snapshot_is_taken_again_but_a_lost_one_is_not(lab):
    machine = ProxmoxMachine(lab).ready()
    vmid = machine.guest["vmid"]
    lab.proxmox.tamper(vmid, config={"lock": "snapshot"})
    snapshot = Snapshot(machine, snapshotName="x1")
    cut_short = {"description": f"wherry.dev/owner={snapshot.uid}", "snapstate": "prepare"}
    lab.proxmox.tamper(vmid, config={"lock": None}, snapshots={"x1": cut_short})
    snapshot.ready()
    assert "snapstate" not in machine.guest["snapshots"]["x1"]

    lab.proxmox.tamper(vmid, snapshots={})
    snapshot.edit(deletionPolicy="Delete").stalls("SnapshotMissing")
    assert machine.guest["snapshots"] == {}
    remove(machine)
    eventually(lambda: snapshot.obj is None)


def test_a_snapshot_that_is_renamed_while_it_is_taken_is_not_left_behind(lab):
    machine = ProxmoxMachine(lab).ready()
    lab.proxmox.misbehave(hold=["qmsnapshot"])
    snapshot = Snapshot(machine, snapshotName="x1", deletionPolicy="Delete")
    eventually(lambda: "x1" in machine.guest["snapshots"])
    snapshot.set_mode("Disable").stalls("Held")
    lab.proxmox.misbehave(hold=[])
    snapshot.edit(snapshotName="x2").set_mode("Reconcile")
    eventually(lambda: snapshot.status["message"].startswith(("spec:", "guest")))
    assert set(machine.guest["snapshots"]) == {"x1"}
    assert "stands for snapshot x1" in snapshot.stalls("InvalidSpec")
    remove(snapshot)
    assert machine.guest["snapshots"] == {}
    remove(machine)


async def test_a_program_takes_a_snapshot_once(lab, temporal):
    wherry, name = Wherry(temporal), unique("vm")
    machine = {"provider": "proxmox", "name": name, "spec": guest_spec(name)}
    with pytest.raises(RunFailed, match="has no guest"):
        await (await wherry.snapshot_machine(machine, "before")).result()
    vm = await (await wherry.create_machine(machine)).result()
    for _ in range(2):
        assert (await (await wherry.snapshot_machine(machine, "before")).result()).vm_id == vm.id
    (guest,) = lab.proxmox.guests(name)
    assert list(guest["snapshots"]) == ["before"] and guest["history"].count("snapshot") == 1
    await (await wherry.delete_machine(machine)).result()

"""What a real Proxmox does that its API's schema does not tell."""

from contextlib import aclosing

import pytest

from tests.support.machines import ProxmoxMachine, remove, unique
from tests.support.objects import holds
from tests.support.waiting import eventually
from wherry.machines.provider import MachineContext
from wherry.machines.settings import MachineSettings
from wherry.settings import Settings
from wherry.vendors.proxmox.api.connections import Connections
from wherry.vendors.proxmox.machine import ProxmoxProvider


def test_deleting_spares_other_volumes_of_its_id_and_needs_no_other_storage(lab):
    machine = ProxmoxMachine(lab).ready()
    kept = f"nvme:vm-{machine.guest['vmid']}-disk-0"
    lab.proxmox.foreign_volumes(kept)
    lab.proxmox.misbehave(offline_storages=["local"])
    remove(machine)
    assert not machine.guests()
    assert kept in lab.proxmox.foreign_volumes()


@pytest.mark.slow
def test_a_guest_that_is_blocked_on_io_is_not_available_and_is_left_as_it_is(lab):
    machine = ProxmoxMachine(lab).ready()
    before = machine.guest
    lab.proxmox.tamper(before["vmid"], run_state="io-error")
    eventually(lambda: machine.condition("Available")["reason"] == "IoError")
    assert machine.qemu["state"] == "io-error" and not holds(machine.obj, "Available")
    lab.proxmox.tamper(before["vmid"], run_state="running")
    eventually(lambda: holds(machine.obj, "Available"))
    assert machine.guest["history"] == before["history"]
    remove(machine)


def test_clones_take_turns_at_a_storage_and_outwait_its_lock_and_its_outage(lab):
    lab.proxmox.misbehave(hold=["qmclone"])
    machines = [ProxmoxMachine(lab) for _ in range(5)]
    for machine in machines:
        machine.reports("Creating")
    eventually(lambda: len(lab.proxmox.active_tasks()) == 3)
    lab.proxmox.misbehave(hold=[], clones_at_once=0)
    assert "got lock request timeout" in machines[0].reports("Busy")
    lab.proxmox.misbehave(clones_at_once=3, offline_storages=["ceph"])
    machines[0].says("is not online")
    lab.proxmox.misbehave(offline_storages=[])
    for machine in machines:
        assert machine.ready().guest["history"] == ["create", "configure", "start"]
        assert "TaskFailed" not in machine.reasons()
    remove(*machines)


def test_keys_that_proxmox_rewrites_are_not_written_back(lab):
    raw = {"ostype": "win11", "machine": "q35", "vmgenid": "1", "cdrom": "local:iso/win.iso"}
    machine = ProxmoxMachine(lab, vmSpec={"cores": 1}, additionalConfig=raw | {"pool": "windows"})
    machine.ready().edit(deletionProtection=False, enableAutoStart=False).ready()
    guest = machine.guest
    assert (guest["config"]["machine"], guest["pool"]) == ("pc-q35-10.1", "windows")
    assert guest["history"] == ["create", "start"]
    machine.edit(additionalConfig={"machine": "q35,viommu=intel"}).ready()
    assert machine.guest["config"]["machine"] == "pc-q35-10.1,viommu=intel"
    remove(machine)


@pytest.mark.parametrize("configured", [True, False])
def test_a_templates_protection_does_not_keep_its_clone(lab, configured):
    name, config = unique("guarded"), {"template": "1", "protection": "1", "scsi0": "ceph:1"}
    template = lab.proxmox.add_guest(name, running=False, config=config)
    lab.proxmox.misbehave(fail={} if configured else {"qmconfig": "no space left"})
    machine = ProxmoxMachine(lab, template={"name": name})
    machine.reaches("Ready" if configured else "Stalled")
    remove(machine)
    assert not machine.guests()
    assert lab.proxmox.guests(name)[0]["config"]["protection"] == "1"
    lab.proxmox.remove_guest(template)


def test_why_a_start_failed_is_taken_from_its_log(lab):
    lab.proxmox.misbehave(fail={"qmstart": "host doesn't support requested feature"})
    machine = ProxmoxMachine(lab)
    assert "requested feature" in machine.reaches("Stalled", "TaskFailed")["message"]
    remove(machine)


@pytest.mark.slow
def test_a_changed_nic_is_put_right_and_a_detached_disk_is_not_replaced(lab):
    disk = {"device": "scsi1", "storage": "ceph", "size": 2}
    nic = {"model": "virtio", "bridge": "vmbr0"}
    machine = ProxmoxMachine(lab, template={"network": [nic], "disk": [disk]}).ready()
    vmid, before = machine.guest["vmid"], machine.guest["config"]
    lab.proxmox.tamper(vmid, config={"net0": before["net0"].replace("vmbr0", "vmbr7")})
    assert machine.reports("ExternalDrift").endswith("differs: net0")
    eventually(lambda: machine.guest["config"]["net0"] == before["net0"])

    lab.proxmox.tamper(vmid, config={"scsi1": None})
    assert "scsi1" in machine.reaches("Stalled", "DiskMissing")["message"]
    assert "scsi1" not in machine.guest["config"]
    machine.edit(template={"disk": None}).ready()
    assert before["scsi1"].startswith(machine.guest["config"]["unused0"])
    assert machine.guest["history"].count("start") == 1
    remove(machine)


@pytest.mark.parametrize(("allowed", "drifted"), [(600, []), (0.001, ["is stopped"])])
async def test_a_listing_that_lags_behind_a_start_is_no_drift(lab, kube, allowed, drifted):
    machine = ProxmoxMachine(lab).ready()
    obj = machine.obj
    lab.proxmox.tamper(machine.guest["vmid"], created=0)
    lab.proxmox.misbehave(list_lag=600)
    async with aclosing(Connections()) as connections:
        made = {
            Connections: connections,
            MachineSettings: MachineSettings(listing_lag_seconds=allowed),
        }
        settings = Settings(allow_loopback_urls=True)
        provider = ProxmoxProvider(MachineContext(kube, settings, made.get, None, None, None))
        found = await provider.survey([provider.read(obj)])
    assert [warning.split(maxsplit=2)[2] for _, warning in found.drifted] == drifted
    remove(machine)

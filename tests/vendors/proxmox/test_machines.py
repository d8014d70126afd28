"""A VirtualMachine's life on the simulated Proxmox."""

from urllib.parse import unquote

import pytest

from tests.support.files import EXAMPLES, example
from tests.support.machines import Connection, ProxmoxMachine, remove, unique
from tests.support.objects import conditions, events, holds
from tests.support.runs import history_bytes
from tests.support.waiting import eventually
from wherry_lab.kinds import SECRET
from wherry_lab.parts.proxmox.part import CONNECTION, PROXMOX_VM

MODE = "proxmox.alperen.cloud/reconcile-mode"


def disk(device, size):
    return {"device": device, "storage": "ceph", "size": size}


def test_the_example_is_configured_first_started_once_and_shut_down_before_it_goes(lab):
    lab.kubectl("apply", "-f", str(EXAMPLES / "proxmox-vm.yaml"))
    name = example("proxmox-vm.yaml")["metadata"]["name"]
    eventually(lambda: holds(lab.api.get(PROXMOX_VM, None, name), "Ready"))
    obj, (guest,) = lab.api.get(PROXMOX_VM, None, name), lab.proxmox.guests(name)

    assert guest["history"] == ["create", "configure", "resize", "start"]
    assert (guest["config"]["cores"], guest["config"]["memory"]) == ("2", "4096")
    assert guest["config"]["scsi0"].endswith("size=20G")
    assert guest["config"]["tags"] == "kubemox"
    qemu = obj["status"]["status"]
    assert (qemu["id"], qemu["node"], qemu["state"]) == (guest["vmid"], "pve1", "running")
    assert qemu["IPAddress"].startswith("10.20.")
    assert qemu["OSInfo"] == "Debian GNU/Linux 13 (trixie)"
    assert conditions(obj)["Available"]["reason"] == "Ready"
    assert {"name": name, "vmid": qemu["id"], "status": "running", "node": "pve1"} in (
        lab.state()["proxmox"]["guests"]
    )

    lab.kubectl("delete", "-f", str(EXAMPLES / "proxmox-vm.yaml"), "--timeout=120s")
    assert not lab.proxmox.guests(name)
    happened = [what for who, what in lab.host.timeline() if who == name]
    assert happened[-2:] == ["shutdown", "destroy"]
    reasons = {event["reason"] for event in events(lab, "default", name)}
    assert {"Creating", "Created", "Deleting"} <= reasons


def test_a_guest_from_scratch_gets_its_cloud_init(lab, namespace):
    secret = {"namespace": namespace, "name": "login"}
    lab.api.create(SECRET, {"metadata": secret, "stringData": {"password": "s3cret word"}})
    key = "ssh-ed25519 AAAA+b/c= me@home"
    vm = ProxmoxMachine(
        lab,
        guest_name=unique("other-name"),
        nodeName="pve2",
        vmSpec={
            "socket": 2,
            "cores": 2,
            "disk": [disk("scsi0", 1024)],
            "osImage": {"name": "ide2", "value": "local:iso/debian.iso"},
            "pciDevices": [{"type": "mapped", "deviceID": "gpu", "primaryGPU": True}],
            "cloudInitConfig": {
                "passwordFrom": secret | {"key": "password"},
                "sshKeys": [key],
                "ipConfig": {"ip": "10.0.0.5", "cidr": "24", "gateway": "10.0.0.1"},
                "custom": {"userData": "user.yaml"},
            },
        },
        additionalConfig={"vga": "type=virtio,memory=16", "description": "Ask the web team"},
    ).ready()
    config = vm.guest["config"]
    assert unquote(config["sshkeys"]) == key
    assert config["cipassword"] == "s3cret word"
    assert config["ipconfig0"] == "ip=10.0.0.5/24,gw=10.0.0.1"
    assert config["cicustom"] == "user=local:snippets/user.yaml"
    assert config["hostpci0"] == "mapping=gpu,x-vga=1"
    assert config["ide2"] == "local:iso/debian.iso,media=cdrom"
    assert "cloudinit" in config["ide0"]
    assert config["description"].startswith("Ask the web team")

    vm.patch(spec={"deletionProtection": True}).ready()
    assert vm.guest["history"] == ["create", "start"], "a second pass must change nothing"
    vm.delete().is_gone()
    assert vm.guest["status"] == "running"


def test_a_password_in_the_spec_stays_out_of_history_and_is_written_only_when_it_changes(lab):
    vm = ProxmoxMachine(lab, template={"cloudInitConfig": {"password": "first-word"}}).ready()
    stored = history_bytes(lab, vm.workflow_id)
    assert vm.uid.encode() in stored
    assert b"first-word" not in stored
    vm.patch(spec={"template": {"cloudInitConfig": {"password": "second-word"}}}).ready()
    assert vm.guest["config"]["cipassword"] == "second-word"
    assert vm.guest["history"] == ["create", "configure", "start", "configure"]
    vm.delete().is_gone()


def test_updates_change_only_what_differs(lab):
    nics = [{"model": "virtio", "bridge": "vmbr0"}, {"model": "e1000", "bridge": "vmbr1"}]
    pci = [{"type": "raw", "deviceID": "0000:03:00.2", "pcie": True}]
    disks = [disk("scsi0", 8), disk("scsi1", 4)]
    root, hardware = Connection(lab), {"network": nics, "disk": disks, "pciDevices": pci}
    vm = ProxmoxMachine(lab, connectionRef=root.ref, template=hardware).ready()
    before = vm.guest

    live = {"network": [{"model": "virtio", "bridge": "vmbr9"}], "disk": [disk("scsi2", 2)]}
    vm.patch(spec={"template": live}).ready()
    config = vm.guest["config"]
    assert config["net0"] == before["config"]["net0"].replace("vmbr0", "vmbr9")
    assert config["scsi0"] == before["config"]["scsi0"], "the boot disk stays, listed or not"
    assert before["config"]["scsi1"].startswith(config["unused0"])
    assert not {"net1", "scsi1"} & config.keys()
    assert vm.guest["history"].count("start") == 1

    vm.patch(spec={"template": {"memory": 2048, "socket": 2, "pciDevices": None}}).ready()
    after = vm.guest
    assert (after["config"]["memory"], after["config"]["sockets"]) == ("2048", "2")
    assert "hostpci0" not in after["config"]
    assert (after["status"], after["pending"]) == ("running", {})
    assert after["history"].count("start") == 2

    vm.patch(spec={"template": {"memory": 4096, "disk": [disk("scsi2", 1)]}})
    assert "scsi2 has 2.0 GiB" in vm.reaches("Stalled", "ShrinkRefused")["message"]
    assert vm.guest == after
    assert holds(vm.obj, "Available")
    remove(vm, root)


def test_a_moved_guest_is_followed_and_drift_is_undone(lab):
    moved, stopped, resized, lost, manual = machines = [
        ProxmoxMachine(lab, template={"memory": 2048}, enableAutoStart=index < 4)
        for index in range(5)
    ]
    ids = [vm.ready().qemu["id"] for vm in machines]
    assert manual.guest["status"] == "stopped"
    assert not holds(manual.obj, "Available")
    lab.proxmox.tamper(ids[0], node="pve3")
    lab.proxmox.tamper(ids[1], power="stop")
    lab.proxmox.tamper(ids[2], config={"memory": "512"})
    lab.proxmox.remove_guest(ids[3])
    lab.proxmox.tamper(ids[4], power="start")

    eventually(lambda: moved.qemu["node"] == "pve3")
    eventually(lambda: stopped.guest["status"] == "running")
    eventually(lambda: resized.guest["config"]["memory"] == "2048")
    eventually(lambda: lost.guest["status"] == "running")
    eventually(lambda: holds(manual.obj, "Available"))
    assert "ExternalDrift" in stopped.reasons()
    moved.patch(spec={"nodeName": "pve2", "name": f"{moved.name}-renamed"}).ready()
    assert not moved.guests()
    moved.guest_name += "-renamed"
    assert (moved.guest["vmid"], moved.guest["node"]) == (ids[0], "pve3")
    assert moved.guest["history"].count("start") == 1
    for vm in [vm.delete() for vm in machines]:
        vm.is_gone()
        assert not vm.guests()


def test_a_namesake_and_the_heir_of_an_id_are_never_touched(lab):
    name = unique("twin")
    namesake = lab.proxmox.add_guest(name, config={"tags": "kubemox"})
    vm = ProxmoxMachine(lab, name, template={"cores": 4}).ready()
    vmid = vm.qemu["id"]
    assert vmid != namesake

    lab.proxmox.misbehave(outage=503)
    lab.proxmox.remove_guest(vmid)
    lab.proxmox.add_guest(name, vmid=vmid)
    vm.delete()
    lab.proxmox.misbehave(outage=0)
    vm.is_gone()
    assert [(g["status"], g["history"]) for g in vm.guests()] == [("running", [])] * 2


@pytest.mark.parametrize("tags", ["kubemox", "prod"])
def test_a_guest_of_kubemox_is_adopted_by_its_recorded_id(lab, tags):
    name = unique("old")
    vmid = lab.proxmox.add_guest(name, node="pve2", config={"tags": tags, "memory": "1024"})
    vm = ProxmoxMachine(lab, name, {"annotations": {MODE: "Disable"}}, template={"memory": 1024})
    vm.reaches("Ready", "Disable")
    recorded = {"id": vmid, "node": "pve1", "state": "running", "uptime": "1d0h0m0s"}
    vm.patch("status", status={"status": recorded}).patch(metadata={"annotations": None})
    if tags == "kubemox":
        eventually(lambda: vm.qemu["node"] == "pve2")
        assert vm.uid in vm.guest["config"]["description"]
        assert vm.guest["history"] == ["configure"]
    else:
        vm.reaches("Stalled", "OwnershipUnclear")
    vm.delete().is_gone()
    assert [guest["history"] for guest in vm.guests()] == ([] if tags == "kubemox" else [[]])


def test_modes_hold_back_what_they_should_and_never_strand_an_object(lab):
    manual_key = "proxmox.alperen.cloud/reconciliation-mode"
    vm = ProxmoxMachine(lab, metadata={"annotations": {manual_key: "DryRun"}})
    assert "would create" in vm.reaches("Ready", "DryRun")["message"]
    assert not vm.guests()
    vm.patch(metadata={"annotations": {manual_key: None, MODE: "EnsureExists"}})
    vm.reaches("Ready", "Created")
    made = vm.guest

    for memory, mode in enumerate(("EnsureExists", "WatchOnly", "DryRun"), start=2000):
        vm.patch(metadata={"annotations": {MODE: mode}}, spec={"template": {"memory": memory}})
        vm.ready()
    vm.says("would set memory")
    vm.patch(metadata={"annotations": {MODE: "Dryrun"}}).reaches("Stalled", "InvalidSpec")
    vm.delete().is_gone()
    assert vm.guest == made


def test_a_connection_with_a_token_outlives_its_machines(lab):
    login, name = lab.proxmox.login(), unique("token")
    vm = ProxmoxMachine(lab, connectionRef={"name": name})
    spec = {key: login[key] for key in ("endpoint", "tokenID", "secret")}
    lab.api.create(CONNECTION, {"metadata": {"name": name}, "spec": spec})

    def status():
        return lab.api.get(CONNECTION, None, name).get("status", {})

    eventually(lambda: "insecureSkipVerify" in status().get("message", ""))
    lab.api.patch(CONNECTION, None, name, {"spec": {"insecureSkipVerify": True}})
    eventually(lambda: status().get("version") == "9.1.5")
    vm.ready()

    lab.api.delete(CONNECTION, None, name)
    eventually(lambda: vm.name in status()["message"])
    vm.delete().is_gone()
    assert not vm.guests()
    eventually(lambda: lab.api.get(CONNECTION, None, name) is None)


def test_an_object_from_a_backup_makes_no_second_guest(lab):
    original = ProxmoxMachine(lab, deletionProtection=True).ready()
    notes, guest = original.obj["metadata"]["annotations"], original.guest
    original.delete().is_gone()
    restored = ProxmoxMachine(lab, original.name, {"annotations": notes})
    assert restored.uid in restored.reaches("Stalled", "OwnershipUnclear")["message"]
    assert len(restored.guests()) == 1
    description = guest["config"]["description"].replace(original.uid, restored.uid)
    lab.proxmox.tamper(guest["vmid"], config={"description": description})
    assert restored.ready().guest["vmid"] == guest["vmid"]
    restored.delete().is_gone()

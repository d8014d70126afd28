"""VirtualMachineSets."""

import pytest

from starter.cli.doctor import proxmox as doctor
from tests.support.kubemox import MachineSet
from tests.support.machines import ProxmoxMachine, guest_spec, remove, unique
from tests.support.waiting import eventually
from wherry.errors import Permanent
from wherry.settings import Settings
from wherry.vendors.proxmox.members import Members
from wherry_lab.kinds import NAMESPACE
from wherry_lab.objects import owned_by
from wherry_lab.parts.proxmox.part import PROXMOX_SET, PROXMOX_VM


def names(guests):
    return [guest["config"]["name"].rpartition("-")[2] for guest in guests]


def members_of(replicas, **changes):
    spec = guest_spec(None, **changes) | {"replicas": replicas}
    return Members(PROXMOX_SET.manifest({"metadata": {"name": "a", "uid": "1"}, "spec": spec}))


def test_a_set_scales_and_spares_a_stranger_with_its_label(lab):
    machines = MachineSet(lab, 2, metadata={"labels": {"team": "a"}}, enableAutoStart=False)
    stranger = ProxmoxMachine(lab, metadata={"labels": {"owner": machines.name}})
    assert machines.ready().status["readyReplicas"] == 2
    assert [guest["status"] for guest in machines.guests()] == ["stopped"] * 2

    first = f"{machines.name}-0"
    lab.api.patch(PROXMOX_VM, None, first, {"metadata": {"labels": {"mine": "yes"}}})
    machines.patch(metadata={"labels": {"team": None, "tier": "b"}})
    wanted = {"owner": machines.name, "tier": "b", "mine": "yes"}
    eventually(lambda: lab.api.get(PROXMOX_VM, None, first)["metadata"]["labels"] == wanted)

    lab.kubectl("scale", f"vmset/{machines.name}", "--replicas=1")
    assert names(machines.ready().guests()) == ["0"]
    assert machines.condition("ScalingDown")["status"] == "False"
    scale = lab.api.call("GET", f"{PROXMOX_SET.path(None, machines.name)}/scale")
    assert scale["status"] == {"replicas": 1, "selector": f"owner={machines.name}"}
    remove(machines)
    assert machines.guests() == [] and stranger.ready().guest["status"] == "running"
    remove(stranger)


def test_members_are_updated_one_at_a_time_and_a_bad_edit_stops_at_the_first(lab):
    machines = MachineSet(lab, 3).ready()
    machines.edit(template={"disk": [{"device": "scsi0", "storage": "ceph", "size": 1}]})
    assert "cannot shrink" in machines.stalls("MemberStalled")
    assert ["disk" in one["spec"]["template"] for one in machines.members()] == [True, False, False]

    machines.edit(template={"disk": None, "memory": 2048}).ready()
    assert [guest["config"]["memory"] for guest in machines.guests()] == ["2048"] * 3
    timeline = [(who, what) for who, what in lab.host.timeline() if who.startswith(machines.name)]
    switches = [(who[-1], what) for who, what in timeline if what in ("shutdown", "start")]
    assert switches[3:] == [(index, what) for index in "012" for what in ("shutdown", "start")]
    remove(machines)


@pytest.mark.slow
def test_an_edit_that_a_member_keeps_retrying_can_be_taken_back(lab):
    machines = MachineSet(lab, 2, connectionRef={"name": "mistyped"})
    eventually(lambda: "mistyped" in str([one.get("status") for one in machines.members()]))
    machines.edit(connectionRef={"name": "lab"}).ready()
    login = {"passwordFrom": {"name": "absent", "key": "password"}}
    machines.edit(template={"cloudInitConfig": login})
    eventually(lambda: "absent" in machines.members()[0]["status"]["message"])

    machines.edit(template={"cloudInitConfig": None, "cores": 2}).ready()
    assert [guest["config"]["cores"] for guest in machines.guests()] == ["2"] * 2
    remove(machines)


@pytest.mark.slow
@pytest.mark.long
def test_a_stuck_surplus_member_and_a_taken_name_hold_up_no_other(lab):
    name = unique("set")
    stranger = ProxmoxMachine(lab, f"{name}-0", guest_name=unique("vm")).ready()
    machines = MachineSet(lab, 3, name)
    assert stranger.name in machines.stalls("NameTaken")
    eventually(lambda: machines.status["readyReplicas"] == 2)
    kept, stuck = machines.guests()
    lab.proxmox.tamper(stuck["vmid"], config={"protection": "1"})

    machines.edit(replicas=2)
    lab.api.delete(PROXMOX_VM, None, f"{name}-1")
    eventually(lambda: machines.guests()[0]["created"] > stuck["created"] + 0.1 > kept["created"])
    assert machines.condition("ScalingDown")["status"] == "True"
    assert stranger.obj["metadata"]["generation"] == 1
    assert "ownerReferences" not in stranger.obj["metadata"]
    lab.proxmox.tamper(stuck["vmid"], config={"protection": "0"})
    remove(machines, stranger)


@pytest.mark.slow
@pytest.mark.parametrize("way", ["orphan", "Disable", "deletionProtection"])
def test_a_set_can_be_deleted_without_its_guests(lab, way):
    machines = MachineSet(lab, 2).ready()
    if way == "Disable":
        machines.set_mode(way)
    if way == "deletionProtection":
        machines.edit(deletionProtection=True)
    policy = "Orphan" if way == "orphan" else "Background"
    lab.api.delete(PROXMOX_SET, None, machines.name, propagationPolicy=policy)
    machines.is_gone()
    assert [guest["status"] for guest in machines.guests()] == ["running"] * 2
    left = [member["metadata"] for member in machines.members()]
    assert len(left) == (0 if way == "deletionProtection" else 2)
    assert not any(meta.get("ownerReferences") or "deletionTimestamp" in meta for meta in left)


async def test_the_doctor_names_any_owner_of_a_machine_but_a_set(lab, kube, namespace):
    machines = MachineSet(lab, 1).ready()
    owners = owned_by(lab.api.get(NAMESPACE, None, namespace))
    owned = ProxmoxMachine(lab, metadata={"ownerReferences": owners})
    finding = (await doctor.owners(kube, Settings())).finding
    assert namespace in finding and machines.name not in finding
    remove(machines, owned)


def test_pci_devices_are_shared_or_dealt_out():
    devices = [{"type": "raw", "deviceID": f"0000:0{n}:00.0"} for n in (1, 2)]

    def dealt(members):
        lists = (spec["template"]["pciDevices"] for spec in members.specs.values())
        return [[device["deviceID"][6] for device in one] for one in lists]

    dedicated = members_of(3, pciDevices={"mode": "dedicated", "devices": devices})
    assert dealt(dedicated) == [["1"], ["2"], []] and "1 of 3 members" in dedicated.caveat
    shared = members_of(2, pciDevices={"mode": "shared", "devices": devices})
    assert dealt(shared) == [["1", "2"]] * 2 and "only one" in shared.caveat


@pytest.mark.parametrize(
    "fixed",
    [
        {"additionalConfig": {"ipconfig0": "ip=10.0.0.5/24"}},
        {"additionalConfig": {"net0": "virtio=BC:24:11:00:00:01,bridge=vmbr0"}},
        {"template": {"cloudInitConfig": {"ipConfig": {"ip": "10.0.0.5"}}}},
    ],
)
def test_a_fixed_address_is_refused_for_more_than_one_member(fixed):
    assert len(members_of(1, **fixed).specs) == 1
    assert len(members_of(2, additionalConfig={"ipconfig0": "ip=dhcp,ip6=auto"}).specs) == 2
    with pytest.raises(Permanent, match="every member the same address"):
        members_of(2, **fixed)

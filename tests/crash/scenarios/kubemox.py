"""kubemox's other kinds. A cancel ends only an object's run; the starter begins another."""

from tests.crash.programs import see_through
from tests.crash.scenarios import scenario
from tests.support.kubemox import (
    Container,
    Download,
    MachineSet,
    Policy,
    Snapshot,
    Template,
    staged,
    url_of,
)
from tests.support.machines import ProxmoxMachine, guest_spec, remove, unique
from tests.support.waiting import eventually
from wherry.contracts.machines import CREATE_MACHINE, DELETE_MACHINE
from wherry.contracts.proxmox import SNAPSHOT_MACHINE


@scenario
def a_machine_set(stage):
    machines = MachineSet(stage.lab, 2, stage.tag).ready()
    assert [guest["status"] for guest in machines.guests()] == ["running"] * 2
    (guest,) = machines.edit(replicas=1, template={"memory": 2048}).ready().guests()
    assert (guest["status"], guest["config"]["memory"]) == ("running", "2048")
    remove(machines)
    assert machines.guests() == []


@scenario
def a_snapshot(stage):
    # Without the tag, so that the faults strike only the snapshot's runs.
    machine = ProxmoxMachine(stage.lab).ready()
    snapshot = Snapshot(machine, name=stage.tag, deletionPolicy="Delete").ready()
    assert list(machine.guest["snapshots"]) == [snapshot.status["snapshotName"]]
    remove(snapshot)
    assert machine.guest["history"][-3:] == ["start", "snapshot", "delete-snapshot"]
    remove(machine)


@scenario
def a_snapshot_policy(stage):
    machine = ProxmoxMachine(stage.lab, metadata={"labels": {"stage": stage.tag}}).ready()
    policy = Policy(stage.lab, {"matchLabels": {"stage": stage.tag}}, stage.tag, keep=1).ready()
    policy.tick()
    earlier = set(machine.guest["snapshots"])
    policy.tick()
    eventually(lambda: len(now := set(machine.guest["snapshots"])) == 1 and not now & earlier)
    remove(policy)
    assert earlier and machine.guest["snapshots"] and not policy.is_scheduled()
    remove(machine)


@scenario
def a_programs_snapshot(stage):
    def run(flow, **fields):
        return see_through(stage, flow, {"machine": machine} | fields, despite_cancel=True)

    machine = {"provider": "proxmox", "name": stage.tag, "spec": guest_spec(stage.tag)}
    run(CREATE_MACHINE)
    assert run(SNAPSHOT_MACHINE, name="before")["name"] == "before"
    (guest,) = stage.lab.proxmox.guests(stage.tag)
    assert list(guest["snapshots"]) == ["before"] and guest["history"].count("snapshot") == 1
    run(DELETE_MACHINE)


@scenario
def a_download(stage):
    download = Download(stage.lab, stage.tag).ready()
    assert download.content == download.url
    assert download.edit(url=(url := url_of(unique("b")))).ready().content == url
    assert [stage.lab.proxmox.fetched().count(one) for one in (download.url, url)] == [1, 2]
    assert staged(stage.lab, url) == [download.volume]
    remove(download)
    assert download.content is None


@scenario
def a_template(stage):
    template = Template(stage.lab, stage.tag, cloudInitConfig={"user": "me"}).ready()
    guest = template.guest
    assert stage.tag in guest["image"] and ":base-" in guest["config"]["scsi0"], guest
    assert "unused0" not in guest["config"], guest
    assert not staged(stage.lab, stage.tag), template.reasons()
    remove(template)
    assert template.guests() == []


@scenario
def a_container_that_is_replaced(stage):
    container = Container(stage.lab, stage.tag, replaceOnImageChange=True).ready()
    assert container.guest["status"] == "running"
    image = {"reference": f"{stage.tag}:2", "storage": "local"}
    container.edit(template={"image": image, "disk": [{"storage": "nvme", "size": 4}]}).ready()
    assert (container.guest["image"], container.guest["status"]) == (f"{stage.tag}:2", "running")
    assert not staged(stage.lab, stage.tag)
    remove(container)
    assert container.guests() == []


@scenario
def an_adopted_guest(stage):
    vmid = stage.lab.proxmox.add_guest(stage.tag, config={"scsi0": "ceph:8"})
    machine = ProxmoxMachine(stage.lab, stage.tag, adopt={"id": vmid}).ready()
    assert machine.uid in machine.guest["config"]["description"]
    remove(machine)
    assert (machine.guest["vmid"], machine.guest["status"]) == (vmid, "running")

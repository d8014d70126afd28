"""VirtualMachineTemplates."""

import pytest

from tests.support.kubemox import Template, staged, template_spec, url_of
from tests.support.machines import Connection, ProxmoxMachine, documented_privileges, remove, unique
from tests.support.waiting import eventually
from wherry.client import Wherry


def test_a_machine_waits_until_its_template_is_whole(lab):
    lab.proxmox.misbehave(hold=["qmtemplate"], lose_replies=["download", "qmconfig"])
    init = {"sshKeys": ["ssh-rsa A+"], "upgradePackages": False, "ipConfig": {"ip": "dhcp"}}
    template = Template(lab, cloudInitConfig=init, virtualMachineConfig={"storage": "nvme"})
    machine = ProxmoxMachine(lab, template={"name": template.name})
    eventually(lambda: "qmtemplate" in [task["type"] for task in lab.proxmox.active_tasks()])
    assert template.guests() == [] and template.condition("Available")["status"] == "False"
    lab.proxmox.misbehave(hold=[])

    url = url_of(f"{template.name}.img")
    assert (machine.ready().guest["image"], machine.guest["status"]) == (url, "running")
    config = template.ready().guest["config"]
    assert config["scsi0"].startswith("nvme:base-") and "unused0" not in config
    assert template.reports("VMTemplateCreated")
    assert config["ide2"].startswith("nvme:") and config["boot"] == "order=scsi0"
    keys = config["sshkeys"], config["ciupgrade"], config["ipconfig0"], config["tags"]
    assert keys == ("ssh-rsa%20A%2B", "0", "ip=dhcp", "kubemox-template")
    assert lab.proxmox.fetched().count(url) == 1 and not staged(lab, url)
    remove(template)
    assert template.guests() == [] and machine.guest["status"] == "running"
    remove(machine)


def test_a_changed_image_replaces_a_template_only_when_asked_and_fetched(lab):
    template = Template(lab).ready()
    old = template.edit(virtualMachineConfig={"cores": 4}).ready().guest
    assert old["config"]["cores"] == "4"
    template.edit(imageConfig={"url": "https://images.invalid/b.img"}).stalls("ImageChanged")
    template.edit(replaceOnImageChange=True).stalls("DownloadFailed")
    assert template.guest == old
    template.edit(imageConfig={"url": (url := url_of(f"{template.name}-2.img"))})
    assert template.ready().guest["image"] == url and not staged(lab, template.name)
    remove(template)


def test_what_cannot_become_a_template_is_refused_before_a_guest_is_made(lab):
    theirs = {"template": "1", "tags": "kubemox-template", "scsi0": "ceph:8"}
    lab.proxmox.add_guest(name := unique("tpl"), running=False, config=theirs)
    before = lab.proxmox.guests(name)
    templates = [
        Template(lab, name),
        Template(lab, image={"compression": "gz"}),
        Template(lab, image={"checksum": "00", "checksumAlgorithm": "md5"}),
    ]
    for template, reason in zip(
        templates, ("NameTaken", "InvalidSpec", "DownloadFailed"), strict=True
    ):
        template.stalls(reason)
    remove(*templates)
    assert lab.proxmox.guests(name) == before
    assert not [one for one in lab.state()["proxmox"]["guests"] if "building" in str(one["name"])]


@pytest.mark.slow
def test_a_token_that_may_not_delete_files_still_builds_and_rebuilds_a_template(lab):
    connection = Connection(lab, documented_privileges("Datastore.Allocate"))
    template = Template(lab, connectionRef=connection.ref).ready()
    (left,) = staged(lab, template.name)
    assert left in template.reports("ImageLeft")
    connection.delete().says("VirtualMachineTemplate")

    lab.proxmox.remove_guest(vmid := template.guest["vmid"])
    lab.proxmox.add_guest(stranger := unique("vm"), vmid)
    eventually(template.guests)
    remove(template.ready(), connection)
    assert [guest["history"] for guest in lab.proxmox.guests(stranger)] == [[]]


async def test_a_program_builds_a_template(lab, temporal):
    wherry, name = Wherry(temporal), unique("tpl")
    machine = {"provider": "proxmox-template", "name": name, "spec": template_spec(name)}
    assert (await (await wherry.create_machine(machine)).result()).state == "template"
    assert [guest["config"]["template"] for guest in lab.proxmox.guests(name)] == ["1"]
    await (await wherry.delete_machine(machine)).result()
    assert lab.proxmox.guests(name) == []

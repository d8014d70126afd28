"""Containers."""

import pytest

from tests.support.kubemox import Container, container_spec, staged
from tests.support.machines import remove, unique
from tests.support.waiting import eventually
from wherry.client import RunFailed, Wherry


def test_clones_are_sized_before_they_start_and_a_namesake_is_left(lab):
    stranger = lab.proxmox.add_guest(name := unique("ct"), type="lxc")
    sizing = {
        "cores": 2,
        "disk": [{"storage": "nvme", "size": 9}],
        "network": [{"bridge": "vmbr1"}],
    }
    sized, idle = Container(lab, template=sizing), Container(lab, name, enableAutoStart=False)
    guest = sized.ready().guest
    assert guest["history"] == ["create", "configure", "resize", "start"]
    config = guest["config"]
    assert (config["cores"], config["memory"]) == ("2", "512") and "vmbr1" in config["net0"]
    assert config["rootfs"].startswith("nvme:") and config["rootfs"].endswith("size=9G")
    assert sized.qemu["IPAddress"].startswith("10.20.") and sized.qemu["OSInfo"] == "debian"
    assert [one["status"] for one in idle.ready().guests()] == ["running", "stopped"]

    edited = sized.edit(template={"memory": 1024}).ready().guest
    assert edited["config"] == config | {"memory": "1024"}
    assert edited["history"] == [*guest["history"], "configure"]
    lab.proxmox.remove_guest(guest["vmid"])
    remove(sized, idle)
    assert [one["vmid"] for one in idle.guests()] == [stranger]


def test_a_changed_image_destroys_nothing_unless_asked_and_pulled(lab):
    def image(**fields):
        return {"template": {"image": fields}}

    name = unique("ct")
    container = Container(lab, name, image=f"{name}:1.27").ready()
    old = container.guest
    assert (old["image"], old["config"]["unprivileged"]) == (f"{name}:1.27", "1")
    assert container.edit(**image(storage="cephfs")).ready().guest == old

    container.edit(**image(storage="local", reference=f"{name}:1")).stalls("ImageChanged")
    container.edit(replaceOnImageChange=True, deletionProtection=True).stalls("ImageChanged")
    container.edit(deletionProtection=False, **image(reference="registry.invalid/a:1"))
    container.stalls("PullFailed")
    assert container.guest == old and container.status["appliedImageReference"] == f"{name}:1.27"

    new = container.edit(**image(reference=f"{name}:1")).ready().guest
    assert (new["image"], new["status"]) == (f"{name}:1", "running")
    assert container.status["appliedImageReference"] == f"{name}:1" and not staged(lab, name)
    remove(container)


def test_a_dry_run_changes_nothing_and_bad_input_is_named(lab):
    dry = {"annotations": {"proxmox.alperen.cloud/reconcile-mode": "DryRun"}}
    lab.proxmox.add_guest(running := unique("ct"), type="lxc", config={"rootfs": "ceph:4"})
    containers = [
        Container(lab, metadata=dry),
        Container(lab, image="nginx@sha256:00"),
        Container(lab, template={"name": running}),
    ]
    for container, words in zip(
        containers, ("would create", "by digest", "while it runs"), strict=True
    ):
        container.says(words)
        assert container.guests() == []
    remove(*containers)


@pytest.mark.slow
@pytest.mark.long
@pytest.mark.parametrize("anonymous_pulls", [False, True])
def test_a_lost_pull_is_followed_and_drift_is_mended(lab, anonymous_pulls):
    def pulls():
        return [task for task in lab.proxmox.active_tasks() if task["type"] == "ociregistrypull"]

    once = {"lose_replies": ["ociregistrypull"], "hold": ["ociregistrypull"]}
    lab.proxmox.misbehave(anonymous_pulls=anonymous_pulls, **once)
    container = Container(lab, name := unique("ct"), image=f"{name}:1")
    container.says("to be fetched")
    assert len(pulls()) == 1
    lab.proxmox.misbehave(hold=[])
    vmid = container.ready().guest["vmid"]
    lab.proxmox.tamper(vmid, power="stop", node="pve2")
    eventually(lambda: container.guest["status"] == "running")
    assert container.guest["vmid"] == vmid and lab.proxmox.fetched().count(f"{name}:1") == 1
    remove(container)


def test_a_container_that_has_left_a_dead_node_is_still_managed(lab):
    container = Container(lab, image="nginx:1").ready()
    lab.proxmox.tamper(container.guest["vmid"], node="pve2")
    lab.proxmox.misbehave(down_nodes=["pve1"])
    assert container.edit(template={"cores": 2}).ready().guest["config"]["cores"] == "2"
    remove(container)
    assert container.guests() == []


async def test_a_programs_container_is_never_replaced(lab, temporal):
    def machine(tag):
        spec = container_spec(name, f"{name}:{tag}", replaceOnImageChange=True)
        return {"provider": "proxmox-container", "name": name, "spec": spec}

    wherry, name = Wherry(temporal), unique("ct")
    assert (await (await wherry.create_machine(machine(1))).result()).state == "running"
    with pytest.raises(RunFailed, match="another image"):
        await (await wherry.create_machine(machine(2))).result()
    assert [guest["image"] for guest in lab.proxmox.guests(name)] == [f"{name}:1"]
    await (await wherry.delete_machine(machine(2))).result()
    assert lab.proxmox.guests(name) == []

"""From a cloud image's URL to a set of machines, with a snapshot and a container beside it."""

from wherry_lab.api import Resource
from wherry_lab.base import Object, wait_for
from wherry_lab.parts.proxmox.part import (
    CONTAINER,
    DOWNLOAD,
    POLICY,
    PROXMOX_SET,
    PROXMOX_VM,
    SNAPSHOT,
    TEMPLATE,
)
from wherry_lab.stage import Stage, manifest

_LAB = {"connectionRef": {"name": "lab"}}
_URL = "https://images.example/noble.img"
_MEMBERS = ("pool-0", "pool-1", "pool-2")


def run(stage: Stage) -> None:
    _build(stage)
    _roll_out(stage)
    _snapshot(stage)
    _container(stage)
    _adopt(stage)


def _await(stage: Stage, resource: Resource, name: str, condition: str = "Ready") -> None:
    subject = f"{resource.plural}.{resource.group}/{name}"
    stage.kubectl("wait", f"--for=condition={condition}", subject, "--timeout=120s")
    stage.kubectl("get", subject, "-o", "wide")


def _guests(stage: Stage) -> list[Object]:
    return [guest for name in _MEMBERS for guest in stage.lab.proxmox.guests(name)]


def _build(stage: Stage) -> None:
    lab = stage.lab
    lab.proxmox.misbehave(hold=["download"])
    stage.say("Ask for a template from a cloud image, and for three machines cloned from it:")
    image = {"url": _URL, "filename": "noble.img"}
    members = {"replicas": 3, "nodeName": "pve1", "template": {"name": "noble"}}
    stage.apply(
        manifest(TEMPLATE, "noble", _LAB | {"name": "noble", "node": "pve1", "imageConfig": image}),
        manifest(PROXMOX_SET, "pool", _LAB | members),
    )
    wait_for(lab.proxmox.active_tasks, "the download to begin")
    stage.say("The node is downloading. Killing the worker with SIGKILL, and starting another.")
    lab.kill("worker")
    lab.proxmox.misbehave(hold=[])
    _await(stage, PROXMOX_SET, "pool")
    found = [(guest["image"], guest["status"]) for guest in _guests(stage)]
    stage.check(found == [(_URL, "running")] * 3, "three guests run from that image")
    stage.check(lab.proxmox.fetched() == [_URL], "the image was downloaded once")


def _roll_out(stage: Stage) -> None:
    stage.say("Give the members more memory, which takes a reboot of each:")
    stage.kubectl("patch", "vmset/pool", "--type=merge", '-p={"spec":{"template":{"memory":4096}}}')
    _await(stage, PROXMOX_SET, "pool")
    switches = [what for _, what in stage.lab.host.timeline() if what in ("shutdown", "start")]
    stage.check(switches[3:] == ["shutdown", "start"] * 3, "only one was down at a time")


def _snapshot(stage: Stage) -> None:
    stage.say("Take a snapshot of one member now, and of all of them every night:")
    nightly = {"snapshotSchedule": "@daily", "keep": 7}
    selector = {"labelSelector": {"matchLabels": {"owner": "pool"}}}
    stage.apply(
        manifest(SNAPSHOT, "now", {"virtualMachineName": "pool-0", "snapshotName": "now"}),
        manifest(POLICY, "nightly", nightly | selector),
    )
    _await(stage, SNAPSHOT, "now")
    _await(stage, POLICY, "nightly")
    stage.check("now" in _guests(stage)[0]["snapshots"], "the guest has the snapshot")


def _container(stage: Stage) -> None:
    proxmox = stage.lab.proxmox
    stage.say("Make a container from an OCI image, and download an installer:")
    template = {
        "image": {"reference": "nginx:1.28", "storage": "local"},
        "disk": [{"storage": "local-lvm", "size": 4}],
    }
    iso = {"content": "iso", "filename": "rescue.iso", "url": "https://images.example/rescue.iso"}
    stage.apply(
        manifest(
            CONTAINER, "gate", _LAB | {"name": "gate", "nodeName": "pve1", "template": template}
        ),
        manifest(DOWNLOAD, "rescue", _LAB | {"node": "pve1"} | iso),
    )
    _await(stage, CONTAINER, "gate")
    _await(stage, DOWNLOAD, "rescue")
    stage.check(list(proxmox.files()) == ["local:iso/rescue.iso"], "no staged image is left")
    before = proxmox.guests("gate")
    stage.say("Change the container's image, without asking for its data to be destroyed:")
    newer = '-p={"spec":{"template":{"image":{"reference":"nginx:1.29"}}}}'
    stage.kubectl("patch", "lxc/gate", "--type=merge", newer)
    _await(stage, CONTAINER, "gate", "Stalled")
    stage.check(proxmox.guests("gate") == before, "the container is untouched")


def _adopt(stage: Stage) -> None:
    vmid = stage.lab.proxmox.add_guest("legacy")
    stage.say(f"Adopt guest {vmid}, which someone made by hand, and delete its object again:")
    spec = _LAB | {"name": "legacy", "nodeName": "pve1", "adopt": {"id": vmid}}
    stage.apply(manifest(PROXMOX_VM, "legacy", spec))
    _await(stage, PROXMOX_VM, "legacy")
    stage.kubectl("delete", f"{PROXMOX_VM.plural}.{PROXMOX_VM.group}/legacy", "--timeout=120s")
    found = [guest["status"] for guest in stage.lab.proxmox.guests("legacy")]
    stage.check(found == ["running"], "the guest still runs")

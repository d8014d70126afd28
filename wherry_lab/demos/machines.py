"""Machines come and go on Proxmox and Nutanix, and the worker is killed at the worst moment."""

from wherry_lab.base import Object, dig, wait_for
from wherry_lab.kinds import NODE
from wherry_lab.parts.nutanix.part import MACHINE
from wherry_lab.parts.proxmox.part import PROXMOX_VM
from wherry_lab.stage import Stage, manifest

_GUEST, _WORKER = "shop", "worker-7"
_GUEST_SPEC = {
    "name": _GUEST,
    "nodeName": "pve1",
    "connectionRef": {"name": "lab"},
    "template": {"name": "debian-13", "cores": 2, "memory": 4096},
}
_PROVIDER_SPEC = {
    "apiVersion": "machine.openshift.io/v1",
    "kind": "NutanixMachineProviderConfig",
    "failureDomain": {"name": "rack-2"},
    "image": {"type": "name", "name": "rhcos"},
    "vcpuSockets": 2,
    "vcpusPerSocket": 2,
    "memorySize": "16Gi",
    "systemDiskSize": "120Gi",
    "userDataSecret": {"name": "worker-user-data"},
}
_LABELS = {"machine.openshift.io/cluster-api-cluster": "lab"}
_GUEST_OBJECT = f"virtualmachines.{PROXMOX_VM.group}/{_GUEST}"
_WORKER_OBJECT = f"machines.{MACHINE.group}/{_WORKER}"


def run(stage: Stage) -> None:
    _create(stage)
    _drift(stage)
    _delete(stage)


def _qemu(stage: Stage) -> Object:
    found = stage.lab.api.get(PROXMOX_VM, None, _GUEST)
    return dict(dig(found, "status", "status", default={}))


def _create(stage: Stage) -> None:
    lab = stage.lab
    lab.proxmox.misbehave(hold=["qmclone"])
    lab.nutanix.misbehave(hold=["create"])
    stage.say(
        "Ask for a guest on the simulated Proxmox, and a worker node on the simulated Nutanix:"
    )
    stage.apply(
        manifest(PROXMOX_VM, _GUEST, _GUEST_SPEC),
        manifest(MACHINE, _WORKER, {"providerSpec": {"value": _PROVIDER_SPEC}}, labels=_LABELS),
    )
    wait_for(lambda: lab.proxmox.active_tasks() and lab.nutanix.active_tasks(), "both to begin")

    stage.say("Both have accepted the call. Killing the worker with SIGKILL, and starting another.")
    lab.kill("worker")
    lab.proxmox.misbehave(hold=[])
    lab.nutanix.misbehave(hold=[])
    wait_for(lambda: _qemu(stage).get("state") == "running", "the guest to run")
    stage.kubectl(
        "wait", "--for=jsonpath={.status.phase}=Running", _WORKER_OBJECT, "--timeout=120s"
    )
    for name in (_GUEST_OBJECT, _WORKER_OBJECT):
        stage.kubectl("get", name)
    guests = lab.proxmox.guests(_GUEST)
    stage.check(len(guests) == 1, "Proxmox has exactly one guest")
    stage.check(guests[0]["history"] == ["create", "configure", "start"], "it booted once, sized")
    stage.check(len(lab.nutanix.vms(_WORKER)) == 1, "Nutanix has exactly one VM")


def _drift(stage: Stage) -> None:
    lab, vmid = stage.lab, _qemu(stage)["id"]
    stage.say("Behind our back, someone stops the guest and moves it to pve2.")
    lab.proxmox.tamper(vmid, power="stop", node="pve2")
    wait_for(lambda: _qemu(stage)["node"] == "pve2", "the guest to be followed")
    stage.kubectl("get", _GUEST_OBJECT)
    found = [(guest["vmid"], guest["status"]) for guest in lab.proxmox.guests(_GUEST)]
    stage.check(found == [(vmid, "running")], "the same guest runs again, where it now is")


def _delete(stage: Stage) -> None:
    lab = stage.lab
    stranger = lab.proxmox.add_guest(_GUEST)
    stage.say(f"Someone else makes guest {stranger}, also named {_GUEST}. Delete both objects:")
    stage.kubectl("delete", _GUEST_OBJECT, _WORKER_OBJECT, "--timeout=120s")
    left = [(guest["vmid"], guest["status"]) for guest in lab.proxmox.guests(_GUEST)]
    stage.check(left == [(stranger, "running")], "our guest is gone, and the stranger's still runs")
    stage.check(not lab.nutanix.vms(_WORKER), "the Nutanix VM is gone")
    stage.check(lab.api.get(NODE, None, _WORKER) is None, "its Node is gone")

"""A VM leaves vSphere for Harvester, and the worker is killed halfway."""

from collections.abc import Iterator
from pathlib import Path

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from wherry_lab.base import LabError, Object, wait_for
from wherry_lab.guest import MIB, has_qemu, make_disk
from wherry_lab.images import same_disk
from wherry_lab.kinds import IMPORT
from wherry_lab.objects import holds
from wherry_lab.stage import Stage, manifest

_VM = "Billing DB"
_GREETING = "Hello from Billing DB, booted from its imported disk"
_SIZES = ((2048 * MIB, 96 * MIB), (1024 * MIB, 16 * MIB))
_SPEC = {
    "virtualMachineName": _VM,
    "targetName": "billing-db",
    "sourceCluster": {"apiVersion": IMPORT.api_version, "kind": "VmwareSource", "name": "lab"},
    "networkMapping": [{"sourceNetwork": "VM Network", "destinationNetwork": "default/vlan1"}],
}


def run(stage: Stage) -> None:
    lab = stage.lab
    raws = [lab.directory / f"billing-{index}.raw" for index in range(len(_SIZES))]
    files = [
        make_disk(raw, *size, greeting=_GREETING) for raw, size in zip(raws, _SIZES, strict=True)
    ]
    lab.vsphere.add_vm(_VM, disks=[{"file": file} for file in files], rate=25e6, hold=[0])

    stage.say(f"The simulated vSphere runs '{_VM}', with two disks. Import it:")
    stage.apply(manifest(IMPORT, "billing", _SPEC))
    ended = _follow_through_a_kill(stage)
    stage.kubectl("wait", "--for=condition=Ready", "virtualmachineimport/billing")
    stage.kubectl("get", "virtualmachineimports")
    _check(stage, ended["status"], raws)
    stage.show_run(ended)


def _follow_through_a_kill(stage: Stage) -> Object:
    lab = stage.lab
    columns = (TextColumn("  {task.description}"), BarColumn(), TaskProgressColumn())
    bars = Progress(*columns, console=stage.console, disable=not stage.console.is_terminal)
    legs = [(index, leg) for index in range(len(_SIZES)) for leg in ("exported", "delivered")]
    tasks = {(index, leg): bars.add_task(f"disk {index} {leg}") for index, leg in legs}

    def news(status: Object) -> Iterator[str]:
        if "message" in status and "%" not in status["message"]:
            yield status["message"]
        disks = status.get("diskImportStatus", [])
        for index, leg in legs if disks else []:
            percent = disks[index].get(f"{leg}Percent", 0)
            bars.update(tasks[index, leg], completed=percent)
            if bars.disable and percent >= 20:
                yield f"disk {index} {leg}: {percent // 20 * 20}%"

    def is_done(obj: Object) -> bool:
        if holds(obj, "Stalled"):
            raise LabError(f"the import failed: {obj['status']['message']}")
        return holds(obj, "Ready")

    def is_halfway(obj: Object) -> object:
        if is_done(obj):
            raise LabError("the import ended before the worker could be killed")
        disks = obj["status"].get("diskImportStatus")
        return disks and disks[1].get("exportedPercent") == 100 and lab.vsphere.vm(_VM)["held"]

    with bars:
        stage.follow(IMPORT, "billing", news, is_halfway, 240)
        stage.say("Disk 0 is halfway. Killing the worker with SIGKILL, and starting another.")
        lab.kill("worker")
        lab.vsphere.behave(_VM, hold=[])
        return stage.follow(IMPORT, "billing", news, is_done, 240)


def _check(stage: Stage, status: Object, raws: list[Path]) -> None:
    lab = stage.lab
    stage.say("What came of it:")
    volumes, source = lab.state()["volumes"], lab.vsphere.vm(_VM)
    for disk, raw in zip(status["diskImportStatus"], raws, strict=True):
        claim = f"default/{disk['VirtualMachineImage']}"
        stage.check(same_disk(Path(volumes[claim]), raw), f"{claim} holds the source's bytes")
    stage.check(source["downloads"] == [2, 1], "only the unfinished disk was exported again")
    stage.check(source["powerState"] == "poweredOff", "the source is off")
    stage.check(source["openLeases"] == 0, "the dead worker's export lease is closed")
    if not has_qemu():
        stage.show("QEMU is not installed, so the guest was not booted.")
        return
    stage.say("The guest's serial console:")
    wait_for(lambda: _GREETING in lab.kubevirt.serial("default", "billing-db"), "the guest to boot")
    stage.show(lab.kubevirt.serial("default", "billing-db"))

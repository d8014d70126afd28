"""A VM leaves vSphere for Harvester, and the worker is killed halfway."""

from pathlib import Path
from urllib.parse import quote

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from wherry_lab.base import LabError, Object, dig, wait_for
from wherry_lab.guest import MIB, has_qemu, make_disk
from wherry_lab.images import same_disk
from wherry_lab.kinds import IMPORT
from wherry_lab.stage import Stage

_VM = "Billing DB"
_GREETING = "Hello from Billing DB, booted from its imported disk"
_SIZES = ((2048 * MIB, 96 * MIB), (1024 * MIB, 16 * MIB))
_MANIFEST = {
    "apiVersion": IMPORT.api_version,
    "kind": IMPORT.kind,
    "metadata": {"name": "billing"},
    "spec": {
        "virtualMachineName": _VM,
        "targetName": "billing-db",
        "sourceCluster": {"apiVersion": IMPORT.api_version, "kind": "VmwareSource", "name": "lab"},
        "networkMapping": [{"sourceNetwork": "VM Network", "destinationNetwork": "default/vlan1"}],
    },
}


def run(stage: Stage) -> None:
    lab = stage.lab
    raws = [lab.directory / f"billing-{index}.raw" for index in range(len(_SIZES))]
    files = [
        make_disk(raw, *size, greeting=_GREETING) for raw, size in zip(raws, _SIZES, strict=True)
    ]
    lab.vsphere.add_vm(_VM, disks=[{"file": file} for file in files], rate=25e6, hold=[0])

    stage.say(f"The simulated vSphere runs '{_VM}', with two disks. Import it:")
    stage.apply(_MANIFEST)
    status = _follow(stage)
    stage.kubectl("wait", "--for=condition=Ready", "virtualmachineimport/billing")
    stage.kubectl("get", "virtualmachineimports")
    _check(stage, status, raws)
    stage.say("The run in the Temporal UI:")
    stage.show(f"{lab.ui}/namespaces/default/workflows/{quote(status['workflowId'], safe='')}")


def _follow(stage: Stage) -> Object:
    lab, killed, said = stage.lab, False, set()
    columns = (TextColumn("  {task.description}"), BarColumn(), TaskProgressColumn())
    bars = Progress(*columns, console=stage.console, disable=not stage.console.is_terminal)
    legs = [(index, leg) for index in range(len(_SIZES)) for leg in ("exported", "delivered")]
    tasks = {(index, leg): bars.add_task(f"disk {index} {leg}") for index, leg in legs}

    def once(line: str) -> None:
        if line not in said:
            said.add(line)
            stage.show(line)

    def look() -> Object | None:
        nonlocal killed
        status: Object = dig(lab.api.get(IMPORT, "default", "billing"), "status", default={})
        disks = status.get("diskImportStatus", [])
        if "message" in status and "%" not in status["message"]:
            once(status["message"])
        for index, leg in legs if disks else []:
            percent = disks[index].get(f"{leg}Percent", 0)
            bars.update(tasks[index, leg], completed=percent)
            if bars.disable and percent >= 20:
                once(f"disk {index} {leg}: {percent // 20 * 20}%")
        if (
            not killed
            and disks
            and disks[1].get("exportedPercent") == 100
            and lab.vsphere.vm(_VM)["held"]
        ):
            stage.say("Disk 0 is halfway. Killing the worker with SIGKILL, and starting another.")
            lab.kill("worker")
            lab.vsphere.behave(_VM, hold=[])
            killed = True
        states = {one["type"] for one in status.get("conditions", []) if one["status"] == "True"}
        if "Stalled" in states:
            raise LabError(f"the import failed: {status['message']}")
        return status if "Ready" in states else None

    with bars:
        return wait_for(look, "the import to finish", 240)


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

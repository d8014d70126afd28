"""A VM is copied while its guest writes. The worker dies in the first copy and at the cutover."""

from pathlib import Path

from wherry_lab.base import Object, dig
from wherry_lab.guest import MIB, make_disk
from wherry_lab.images import same_disk
from wherry_lab.kinds import IMPORT, VM
from wherry_lab.stage import Stage, manifest

_WARM, _COLD = "orders-db", "orders-db-twin"
_SIZE, _DATA, _WRITES = 1024 * MIB, 512 * MIB, 2
_NFC_RATE, _LEASE_RATE = 100e6, 25e6


def run(stage: Stage) -> None:
    lab, vsphere = stage.lab, stage.lab.vsphere
    disks = [{"file": make_disk(lab.directory / "orders.raw", _SIZE, _DATA)}]
    vsphere.add_vm(_WARM, disks=disks, writes=_WRITES, rate=_NFC_RATE, hold_nfc_after=_DATA // 2)

    stage.say(f"The simulated vSphere runs {_WARM}, which writes {_WRITES} MiB a second. Copy it:")
    stage.apply(_import(_WARM, warm={"intervalSeconds": 5}, gate={"requireApproval": True}))
    stage.follow_import(_WARM, lambda _: vsphere.vm(_WARM)["nfcHeld"])
    stage.say("The first copy is halfway. Killing the worker with SIGKILL, and starting another.")
    lab.kill("worker")
    vsphere.behave(_WARM, hold_nfc_after=None, hold_nfc_when_off=True)
    stage.follow_import(_WARM, lambda obj: dig(obj, "status", "warm", "verified"))

    stage.say("The copy is in sync and verified. Boot it apart from production, then cut over:")
    stage.show(stage.wherry("rehearse", _WARM))
    stage.check(vsphere.vm(_WARM)["powerState"] == "poweredOn", "the source has run all along")
    stage.wherry("approve", _WARM)
    stage.follow_import(_WARM, lambda _: vsphere.vm(_WARM)["nfcHeld"])
    stage.say("The source is off, and the last pass is reading. Killing the worker again.")
    lab.kill("worker")
    vsphere.behave(_WARM, hold_nfc_when_off=False)
    ended = stage.follow_import(_WARM)

    stage.say("For comparison, import a twin of it cold, at an export lease's usual 25 MB/s:")
    vsphere.add_vm(_COLD, disks=disks, rate=_LEASE_RATE)
    stage.apply(_import(_COLD, transfer="Direct"))
    stage.follow_import(_COLD)
    _check(stage)
    stage.show_run(ended)


def _import(name: str, **more: object) -> Object:
    source = {"kind": "VmwareSource", "name": "lab"}
    return manifest(IMPORT, name, {"virtualMachineName": name, "sourceCluster": source} | more)


def _check(stage: Stage) -> None:
    lab = stage.lab
    stage.say("What came of it:")
    (volume,) = lab.api.get(VM, "default", _WARM)["spec"]["template"]["spec"]["volumes"]
    copy = lab.state()["volumes"][f"default/{volume['persistentVolumeClaim']['claimName']}"]
    (original,), source = lab.vsphere.disks(_WARM), lab.vsphere.vm(_WARM)
    written = f"{source['changedBytes'] // MIB} MiB"
    stage.check(
        same_disk(Path(copy), Path(original)),
        f"the volume holds the source's last bytes, after its guest has changed {written}",
    )
    stage.check(source["powerState"] == "poweredOff", "the source is off")
    stage.check(not source["snapshots"], "no snapshot is left")
    stage.check(not source["changeTracking"], "Changed Block Tracking is off again, as it was")
    stage.say(f"The downtime with {_DATA // MIB} MiB of data, by the lab's own clock:")
    stage.show(
        f"warm: {_downtime(stage, _WARM):.1f} s at any size, much of it spent on the killed worker"
    )
    stage.show(f"cold: {_downtime(stage, _COLD):.1f} s with no kill, and longer for each GiB")


def _downtime(stage: Stage, name: str) -> float:
    when = {(subject, what): at for subject, what, _, at in stage.lab.host.timeline(name)}
    return float(when[f"kubevirt/default/{name}", "on"] - when[f"vsphere/{name}", "shut down"])

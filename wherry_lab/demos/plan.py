"""Forty VMs move in three waves. One of them fails, and the worker is killed on the way."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path

from wherry_lab.base import LabError, Object, dig, wait_for
from wherry_lab.guest import MIB, make_disk
from wherry_lab.images import same_disk
from wherry_lab.kinds import PLAN, VM
from wherry_lab.objects import conditions
from wherry_lab.stage import Stage

_WAVES = {
    wave: [f"{stem}-{number:02}" for number in range(1, count + 1)]
    for wave, stem, count in (("databases", "db", 4), ("apps", "app", 24), ("desktops", "vdi", 12))
}
_NAMES = [name for names in _WAVES.values() for name in names]
_INTERRUPTED, _FAILING = "db-04", "app-07"


def run(stage: Stage) -> None:
    lab = stage.lab
    for index, name in enumerate(_NAMES):
        disk = make_disk(_raw(stage, name), 16 * MIB, MIB // 4)
        lab.vsphere.add_vm(name, disks=[{"file": disk}], host=f"esxi-{index % 4 + 1}")
    lab.vsphere.behave(_INTERRUPTED, hold=[0])
    lab.vsphere.behave(_FAILING, cut=[0] * 4)
    rows = [f"{name};{wave}" for wave, names in _WAVES.items() for name in names]
    (lab.directory / "estate.csv").write_text("\n".join(["Our estate;", "VM;Wave", *rows]))

    stage.say(f"A spreadsheet lists 40 VMs in three waves. Each export of {_FAILING} will break.")
    manifest = stage.wherry(
        *("plan", "from-csv", "estate.csv", "--source", "lab", "--all-or-nothing", "databases"),
        *("--network", "VM Network=vlan1", "--concurrency", "8", "--failure-budget", "1"),
        "--require-approval",
    )
    stage.kubectl("apply", "-f", "-", stdin=manifest)
    status = _follow(stage, "AtGate")["status"]
    stage.check(status["total"]["vms"] == 40, "all 40 have passed preflight")
    stage.check(not _off(stage), "none is shut down before the approval")
    stage.show(stage.wherry("approve", "plan/estate"))

    wait_for(lambda: _off(stage) and lab.vsphere.vm(_INTERRUPTED)["held"], "an export", 240)
    stage.say(f"{_INTERRUPTED} is half copied. Killing the worker with SIGKILL.")
    lab.kill("worker")
    lab.vsphere.behave(_INTERRUPTED, hold=[])
    _follow(stage, "FinishedWithFailures")
    stage.show(stage.wherry("status", "plan/estate"))
    _check(stage)


def _raw(stage: Stage, name: str) -> Path:
    return stage.lab.directory / f"{name}.raw"


def _off(stage: Stage) -> set[str]:
    vms = stage.lab.state()["vsphere"]["vms"]
    return {vm["name"] for vm in vms if vm["powerState"] != "poweredOn"}


def _follow(stage: Stage, phase: str) -> Object:
    def is_there(obj: Object) -> bool:
        status, states = obj["status"], conditions(obj)
        if status.get("phase") != phase and dig(states, "Reconciling", "status") == "False":
            raise LabError(f"the plan ended otherwise: {status['message']}")
        return phase in {one["reason"] for one in states.values()}

    return stage.follow(PLAN, "estate", _news, is_there, 900)


def _news(status: Object) -> Iterator[str]:
    if status.get("message"):
        yield status["message"]
    if moved := dig(status, "total", "succeeded", default=0) // 5 * 5:
        yield f"{moved} VMs have moved"
    for problem in status.get("problems", []):
        yield f"{problem['vm']}: {problem['message']}"


def _check(stage: Stage) -> None:
    lab, moved = stage.lab, set(_NAMES) - {_FAILING}
    report = stage.wherry("plan", "report", "estate", "-o", "csv")
    stage.show("\n".join([*report.splitlines()[:4], "..."]))
    stage.say("What came of it:")
    targets = {vm["metadata"]["name"]: vm for vm in lab.api.list(VM, "default")}
    running = {name for name, vm in targets.items() if dig(vm, "status", "ready")}
    stage.check(running == _off(stage) == moved, "39 VMs run in the cluster, and not at the source")
    stage.check(_FAILING not in targets, f"{_FAILING} was rolled back, and runs at the source")
    volumes = lab.state()["volumes"]

    def is_faithful(name: str) -> bool:
        (volume,) = targets[name]["spec"]["template"]["spec"]["volumes"]
        claim = f"default/{volume['persistentVolumeClaim']['claimName']}"
        return same_disk(Path(volumes[claim]), _raw(stage, name))

    stage.check(all(map(is_faithful, moved)), "every volume holds its source's bytes")
    timeline = [tuple(event) for event in lab.host.timeline()]

    def moments(wave: str, who: str, what: str) -> list[int]:
        return [timeline.index((f"{who}/{vm}", what)) for vm in _WAVES[wave] if vm in moved]

    for earlier, later in (("databases", "apps"), ("apps", "desktops")):
        up, down = (
            moments(earlier, "kubevirt/default", "on"),
            moments(later, "vsphere", "shut down"),
        )
        stage.check(max(up) < min(down), f"all {earlier} ran before any of the {later} went down")
    timed = {row["VM"] for row in csv.DictReader(io.StringIO(report)) if row["Downtime seconds"]}
    stage.check(timed == moved, "the report gives each one's downtime")
    stage.check(lab.state()["vsphere"]["openLeases"] == 0, "no export lease is left open")

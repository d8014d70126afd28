"""A running guest moves to another node, and the worker is killed during the transfer."""

from wherry_lab.base import LabError, Object, dig, wait_for
from wherry_lab.kinds import POD
from wherry_lab.lab import Lab
from wherry_lab.parts.virtink.controller import VM_LABEL
from wherry_lab.parts.virtink.kinds import LIVE_MIGRATION, VIRTINK_VM
from wherry_lab.stage import Stage, manifest

_VM = ("default", "counter")


def run(stage: Stage) -> None:
    lab = stage.lab
    wait_for(lambda: dig(lab.api.get(VIRTINK_VM, *_VM), "status", "conditions"), "the VM to run")
    before = lab.virtink.guest(*_VM)
    if before["real"]:
        stage.say(f"A QEMU guest on {before['nodes'][0]} counts on its serial console:")
        _watch_console(stage)
    else:
        stage.say("QEMU is not installed, so the stand-in walks the phases and runs no guest.")

    stage.say("Move it to another node:")
    # Slows the transfer until the worker has been killed.
    lab.virtink.hold(_VM[0], "Running", _VM[1])
    stage.apply(manifest(LIVE_MIGRATION, "demo", {"vmName": _VM[1]}))
    _follow(stage, until="Running")
    stage.say("The guest's memory is on its way. Killing the worker with SIGKILL.")
    lab.process("worker").kill()
    lab.virtink.hold(_VM[0], None, _VM[1])
    stage.show("starting another worker")
    lab.start("worker")
    ended = _follow(stage, until="Succeeded")
    stage.kubectl("get", "livemigrations")
    _check(stage, before, ended["status"]["targetNodeName"])
    stage.show_run(ended)


def _follow(stage: Stage, until: str) -> Object:
    def news(status: Object) -> list[str]:
        return [f"{status['phase']}: {status['message']}"] if "phase" in status else []

    def is_there(obj: Object) -> bool:
        if (phase := obj["status"].get("phase")) == "Failed":
            raise LabError(f"the migration failed: {obj['status']['message']}")
        return bool(phase == until)

    return stage.follow(LIVE_MIGRATION, "demo", news, is_there, 180)


def _counted(lab: Lab) -> list[int]:
    return [int(line) for line in lab.virtink.serial(*_VM).split("\n")[:-1]]


def _watch_console(stage: Stage) -> list[int]:
    """Waits for five new lines and shows them. Returns all since the guest booted."""
    earlier = len(_counted(stage.lab))
    wait_for(lambda: len(_counted(stage.lab)) >= earlier + 5, "the guest to count")
    numbers = _counted(stage.lab)
    stage.show(" ".join(map(str, numbers[-5:])))
    return numbers


def _check(stage: Stage, before: Object, target: str) -> None:
    lab, selector = stage.lab, f"{VM_LABEL}={_VM[1]}"
    wait_for(lambda: "migration" not in lab.api.get(VIRTINK_VM, *_VM)["status"], "the release")
    wait_for(lambda: len(lab.api.list(POD, _VM[0], labelSelector=selector)) == 1, "one pod")
    after = lab.virtink.guest(*_VM)
    stage.say("The lock is released and the old pod is gone. What came of it:")
    stage.check(after["nodes"] == [target] != before["nodes"], f"one copy runs, on {target}")
    stage.check(after["boot"] == before["boot"], "the guest was never restarted")
    stage.check(after["sends"] == before["sends"] + 1, "it was sent once")
    if after["real"]:
        stage.say(f"Its console, now on {target}:")
        numbers = _watch_console(stage)
        unbroken = numbers == list(range(1, len(numbers) + 1))
        stage.check(unbroken, f"it counted from 1 to {numbers[-1]} with no gap and no repeat")

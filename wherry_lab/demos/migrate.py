"""A running guest moves to another node, and the worker is killed during the transfer."""

from urllib.parse import quote

from wherry_lab.base import LabError, Object, dig, wait_for
from wherry_lab.kinds import POD
from wherry_lab.lab import Lab
from wherry_lab.parts.virtink.controller import VM_LABEL
from wherry_lab.parts.virtink.kinds import LIVE_MIGRATION, VIRTINK_VM
from wherry_lab.stage import Stage

_VM = ("default", "counter")
_REQUEST = ("default", "demo")
_MANIFEST = {
    "apiVersion": LIVE_MIGRATION.api_version,
    "kind": LIVE_MIGRATION.kind,
    "metadata": {"name": _REQUEST[1]},
    "spec": {"vmName": _VM[1]},
}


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
    stage.apply(_MANIFEST)
    _follow(stage, until="Running")
    stage.say("The guest's memory is on its way. Killing the worker with SIGKILL.")
    lab.process("worker").kill()
    lab.virtink.hold(_VM[0], None, _VM[1])
    stage.show("starting another worker")
    lab.start("worker")
    status = _follow(stage, until="Succeeded")
    stage.kubectl("get", "livemigrations")
    _check(stage, before, status)
    stage.say("The run in the Temporal UI:")
    stage.show(f"{lab.ui}/namespaces/default/workflows/{quote(status['workflowId'], safe='')}")


def _follow(stage: Stage, until: str) -> Object:
    said: list[str] = []

    def look() -> Object | None:
        status: Object = dig(stage.lab.api.get(LIVE_MIGRATION, *_REQUEST), "status", default={})
        if "phase" in status and (line := f"{status['phase']}: {status['message']}") not in said:
            said.append(line)
            stage.show(line)
        if status.get("phase") == "Failed":
            raise LabError(f"the migration failed: {status['message']}")
        return status if status.get("phase") == until else None

    return wait_for(look, f"the migration to reach {until}", 180)


def _counted(lab: Lab) -> list[int]:
    return [int(line) for line in lab.virtink.serial(*_VM).split("\n")[:-1]]


def _watch_console(stage: Stage) -> list[int]:
    """Waits for five new lines and shows them. Returns all since the guest booted."""
    earlier = len(_counted(stage.lab))
    wait_for(lambda: len(_counted(stage.lab)) >= earlier + 5, "the guest to count")
    numbers = _counted(stage.lab)
    stage.show(" ".join(map(str, numbers[-5:])))
    return numbers


def _check(stage: Stage, before: Object, status: Object) -> None:
    lab, target = stage.lab, status["targetNodeName"]
    selector = f"{VM_LABEL}={_VM[1]}"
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

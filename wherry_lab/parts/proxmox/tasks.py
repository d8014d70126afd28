"""The calls below /nodes/{node}/tasks. Another user's task takes a privilege on the node."""

from wherry_lab.base import Object
from wherry_lab.parts.proxmox.call import Call
from wherry_lab.parts.proxmox.cluster import Task


def listing(call: Call, node: str) -> list[Object]:
    call.allow("source", "vmid", "typefilter", "since", "limit")
    asked, source = call.params, call.params.get("source", "archive")
    auditor = call.account.may("Sys.Audit", f"/nodes/{node}")
    rows = [
        task.summary() | ({"status": task.outcome, "endtime": task.started} if task.outcome else {})
        for task in (call.cluster.active if source == "active" else call.cluster.tasks.values())
        if (task.node, task.id, task.type)
        == (node, asked.get("vmid", task.id), asked.get("typefilter", task.type))
        and task.started >= int(asked.get("since", 0))
        and (task.outcome or source != "archive")
        and (auditor or task.user == call.user)
    ]
    return rows[::-1][: int(asked.get("limit", 50))]


def status(call: Call, task: Task) -> Object:
    _own_or(call, task, "Sys.Audit")
    ended = {"status": "stopped", "exitstatus": task.outcome}
    return task.summary() | (ended if task.outcome else {"status": "running"})


def log(call: Call, task: Task) -> list[Object]:
    call.allow("start", "limit")
    _own_or(call, task, "Sys.Audit")
    rows = [{"n": number, "t": line} for number, line in enumerate(task.log or ["no content"], 1)]
    return rows[int(call.params.get("start", 0)) :][: int(call.params.get("limit", 50)) or None]


def stop(call: Call, task: Task) -> None:
    _own_or(call, task, "Sys.Modify")
    call.cluster.stop(task)


def _own_or(call: Call, task: Task, privilege: str) -> None:
    if task.user != call.user:
        call.account.require(privilege, f"/nodes/{task.node}")


CALLS = {("GET", "status"): status, ("GET", "log"): log, ("DELETE", ""): stop}

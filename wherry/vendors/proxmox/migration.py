"""Proxmox VE: a migration is a task on the source node, for a guest that wherry manages.

A task bears no mark of its caller, and its id may be lost with a worker. So a guest's `instance`
notes its newest migration task at inspection, and attempt n is the nth task after that one.
"""

import re
from dataclasses import dataclass
from datetime import UTC, datetime

from wherry.contracts.base import Failure
from wherry.contracts.migrations import MigratableVm, MigrationAttempt, MigrationStatus
from wherry.errors import Permanent, Transient
from wherry.kube.locks import Lock
from wherry.kube.secrets import check_reference
from wherry.kube.wakeups import WatchTarget
from wherry.machines.marker import marked_owner
from wherry.migrations import backend
from wherry.resources.migrations import BackendName, Phase
from wherry.resources.objects import Object, dig, is_deleting
from wherry.resources.proxmox import PROXMOX_VM, connection_of
from wherry.vendors.proxmox.api import guests
from wherry.vendors.proxmox.api.connections import Connections
from wherry.vendors.proxmox.api.session import Session, task_path

_QUEUED, _TRANSFER = "hamigrate", "qmigrate"
_SWITCHING = "migration status: completed"


@dataclass(frozen=True, order=True)
class _Task:
    serial: str
    """Start time, process start and pid, in fixed-width hex, which sort as the tasks began."""
    type: str
    upid: str

    @classmethod
    def of(cls, upid: str) -> "_Task":
        _, _, pid, pstart, started, type_, *_ = upid.split(":")
        return cls(f"{started}.{pstart:0>12}.{pid}", type_, upid)

    @property
    def path(self) -> str:
        return task_path(self.upid)


class ProxmoxBackend:
    name: BackendName = "Proxmox"
    kind = PROXMOX_VM

    def __init__(self, context: backend.MigrationContext) -> None:
        self._context = context

    async def find(self, namespace: str, name: str) -> MigratableVm | None:
        if (machine := await self._machine(namespace, name)) is None:
            return None
        uid, vmid = machine["metadata"]["uid"], dig(machine, "status", "status", "id")
        facts: Object = {"backend": self.name, "namespace": namespace, "name": name, "uid": uid}
        if blocker := self._forbidden(machine):
            return MigratableVm(**facts, blocker=blocker)
        if is_deleting(machine):
            return MigratableVm(**facts, blocker=backend.being_deleted(name))
        if not vmid:
            return MigratableVm(
                **facts, blocker=backend.not_running(name, "not created"), settling=True
            )
        session = await self._session(machine)
        found = await guests.locate(session, vmid, dig(machine, "status", "status", "node"))
        if not found or marked_owner(found.config.get("description")) != uid:
            message = f"guest {vmid} is gone, or does not bear the marker of {name}"
            return MigratableVm(**facts, blocker=Failure(reason="NotManaged", message=message))
        newest = max((task.serial for task in await _tasks(session, found.node, vmid)), default="")
        blocker = await _blocker(session, name, found)
        return MigratableVm(**facts, node=found.node, instance=f"{vmid}/{newest}", blocker=blocker)

    async def vms_on_node(self, node: str) -> list[MigratableVm]:
        return []  # Its nodes are not Kubernetes nodes.

    def changes(self, guest: MigratableVm) -> list[WatchTarget]:
        return []

    async def begin(self, move: MigrationAttempt) -> None:
        # Two runs with one login could not tell their tasks apart.
        if others := await self._claim(move).acquire(self._context.holder):
            raise Permanent("VMBusy", backend.busy(move.guest.name, str(others[0])).message)
        try:
            await self._start(move)
        except Permanent:
            await self.release(move)
            raise

    async def _start(self, move: MigrationAttempt) -> None:
        guest, session = move.guest, await self._session_of(move)
        if session and await _own_tasks(session, move):
            return
        now = await self.find(guest.namespace, guest.name)
        if now and now.instance.partition("/")[0] == str(_vmid(move)):
            now = now.model_copy(update={"instance": guest.instance})  # Earlier attempts are ours.
        backend.require_movable(guest, now)
        assert session
        path = f"nodes/{guest.node}/qemu/{_vmid(move)}/migrate"
        checks = await session.get(path)
        disks = {"with-local-disks": 1} if checks.get("local_disks") else {}
        jobs = await session.get("cluster/replication")
        replicas = {job["target"] for job in jobs if int(job["guest"]) == _vmid(move)}
        target = _target(move, checks, await session.get("nodes"), replicas)
        await session.call("post", path, target=target, online=1, **disks)

    async def observe(self, move: MigrationAttempt, *, abort: bool) -> MigrationStatus:
        if (session := await self._session_of(move)) is None:
            return backend.deleted(move.guest.name)
        if not (tasks := await _own_tasks(session, move)):
            return MigrationStatus.failed("Aborted", "Proxmox has no task for this migration")
        task = tasks[-1]
        status = await session.get(f"{task.path}/status")
        outcome = status.get("exitstatus", "unexpected status")
        if task.type == _QUEUED and (status["status"] != "stopped" or outcome == "OK"):
            return await _queued(session, move, abort=abort)
        if status["status"] != "stopped":
            note = await _stop(session, task) if abort else ""
            return MigrationStatus(phase=Phase.RUNNING, target_node=move.target_node, note=note)
        cause = "" if outcome == "OK" else await session.cause_of(task.upid)
        return await _result(session, move, ": ".join(filter(None, [outcome, cause])))

    async def release(self, move: MigrationAttempt) -> bool:
        await self._claim(move).release(self._context.holder)
        return True

    def _claim(self, move: MigrationAttempt) -> Lock:
        return self._context.lock(f"migration of machine {move.guest.uid}")

    def _forbidden(self, machine: Object) -> Failure | None:
        """A machine without a namespace counts as the system namespace's."""
        settings, owner, meta = (
            self._context.settings,
            self._context.holder.owner,
            machine["metadata"],
        )
        home = meta.get("namespace") or settings.system_namespace
        try:
            check_reference(settings, meta["name"], home, owner.namespace if owner else None)
        except Permanent as error:
            message = f"{meta['name']} is cluster-wide; put the migration in namespace {home}"
            return Failure(reason=error.reason, message=message)
        return None

    async def _machine(self, namespace: str, name: str) -> Object | None:
        # A listing, because the kind had namespaces in older releases of its CRD.
        named = await self._context.kube.list(PROXMOX_VM, fields=f"metadata.name={name}")
        return next((m for m in named if m["metadata"].get("namespace") in (None, namespace)), None)

    async def _session(self, machine: Object) -> Session:
        context, name = self._context, connection_of(machine["spec"])
        return await context.shared(Connections).open(context.kube, context.settings, name)

    async def _session_of(self, move: MigrationAttempt) -> Session | None:
        machine = await self._machine(move.guest.namespace, move.guest.name)
        same = machine and machine["metadata"]["uid"] == move.guest.uid
        return await self._session(machine) if machine and same else None


def _vmid(move: MigrationAttempt) -> int:
    return int(move.guest.instance.partition("/")[0])


async def _tasks(session: Session, node: str, vmid: int) -> list[_Task]:
    path, found = f"nodes/{node}/tasks", []
    for type_ in (_QUEUED, _TRANSFER):
        found += await session.get(path, source="all", vmid=vmid, typefilter=type_)
    return sorted(_Task.of(row["upid"]) for row in found)


async def _own_tasks(session: Session, move: MigrationAttempt) -> list[_Task]:
    """This attempt's task and, for an HA guest, the transfer that the manager made of it."""
    attempts: list[list[_Task]] = []
    for task in await _tasks(session, move.guest.node, _vmid(move)):
        if task.serial <= move.guest.instance.partition("/")[2]:
            continue
        if task.type == _TRANSFER and attempts and attempts[-1][-1].type == _QUEUED:
            attempts[-1].append(task)
        else:
            attempts.append([task])
    return attempts[move.attempt - 1] if len(attempts) >= move.attempt else []


async def _blocker(session: Session, name: str, guest: guests.Guest) -> Failure | None:
    if lock := guest.config.get("lock"):
        message = f"{name} is locked in Proxmox ({lock}); migrate it when that task has ended"
        return Failure(reason="VMBusy", message=message)
    if (state := await guests.run_state(session, guest)) != "running":
        return backend.not_running(name, state)
    checks = await session.get(f"{guest.path}/migrate")
    for disk in checks.get("local_disks") or []:
        if int(disk.get("cdrom", 0)) and not re.search(r"vm-\d+-cloudinit", disk["volid"]):
            remedy = "move it to shared storage, or eject it by setting its value to none"
            message = f"{name} cannot be migrated: {disk['volid']} is a local CD image; {remedy}"
            return Failure(reason="NotMigratable", message=message)
    if devices := checks.get("local_resources"):
        message = f"{name} cannot be migrated: it uses its node's {', '.join(devices)}"
        return Failure(reason="NotMigratable", message=message)
    return None


def _target(move: MigrationAttempt, checks: Object, nodes: list[Object], replicas: set[str]) -> str:
    """The named node, or the one with most free memory; a retry takes the next."""
    barred = {name for name, why in (checks.get("not_allowed_nodes") or {}).items() if why}
    if replicas:  # The preconditions do not say that a replicated guest may go nowhere else.
        barred |= {node["node"] for node in nodes} - replicas
    able = [
        node["node"]
        for node in sorted(nodes, key=lambda n: (n.get("mem", 0) - n.get("maxmem", 0), n["node"]))
        if node["status"] == "online" and node["node"] not in {move.guest.node, *barred}
    ]
    if not able:
        raise Permanent("NoTarget", f"no other node is online and can take {move.guest.name}")
    if move.target_node and move.target_node not in able:
        message = f"{move.target_node} cannot take {move.guest.name}; {', '.join(able)} can"
        raise Permanent("NoTarget", message)
    return move.target_node or str(able[(move.attempt - 1) % len(able)])


async def _queued(session: Session, move: MigrationAttempt, *, abort: bool) -> MigrationStatus:
    """The transfer is root's task, which only Sys.Audit shows. So look at the guest too."""
    found = await guests.locate(session, _vmid(move), move.guest.node)
    gives_up = abort and datetime.now(UTC) >= move.deadline
    if found and found.config.get("lock") == "migrate":
        if gives_up:
            advice = f"if Proxmox shows no task for it, `qm unlock {found.vmid}`"
            message = (
                f"the guest is still locked, and its task is hidden without Sys.Audit; {advice}"
            )
            return MigrationStatus.failed("LeftLocked", message)
        return MigrationStatus(phase=Phase.RUNNING, target_node=move.target_node)
    if not found or found.node != move.guest.node:
        return await _result(session, move, "the HA manager has moved it")
    if gives_up:
        return MigrationStatus.failed("TimedOut", "the HA manager has not acted on the request")
    return MigrationStatus(phase=Phase.SCHEDULING, note="the HA manager has the request")


async def _stop(session: Session, task: _Task) -> str:
    """Returns why not. Proxmox kills a task five seconds after a stop, even in the switch."""
    if any(_SWITCHING in line for line in await session.log_of(task.upid)):
        return "the guest is switching over"
    try:
        await session.call("delete", task.path)
    except Transient as error:
        if error.reason != "Forbidden":
            raise
        return "stopping the HA manager's task takes Sys.Modify on the node"
    return ""


async def _result(session: Session, move: MigrationAttempt, outcome: str) -> MigrationStatus:
    """Where and how the guest is decides: a task may fail, or be killed, after the switch."""
    guest = move.guest
    found = await guests.locate(session, _vmid(move), guest.node)
    if not found or marked_owner(found.config.get("description")) != guest.uid:
        return backend.deleted(guest.name)
    if (state := await guests.run_state(session, found)) == "stopped":
        return backend.stopped(guest.name)
    left = f"Proxmox: {outcome}; the guest is {state} on {found.node}"
    if found.config.get("lock") == "migrate":
        advice = f"check that no other node runs it, then `qm unlock {found.vmid}`"
        return MigrationStatus.failed("LeftLocked", f"{left}, and locked: {advice}")
    if state != "running":
        advice = f"check that no other node runs it, then `qm resume {found.vmid}`"
        return MigrationStatus.failed("LeftPaused", f"{left}: {advice}")
    if found.node != guest.node:
        return MigrationStatus(phase=Phase.SUCCEEDED, target_node=found.node)
    return MigrationStatus.failed("TransferFailed", f"Proxmox: {outcome}", retryable=True)

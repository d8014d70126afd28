"""Virtink: a migration is a lock in the VM's status, which its controller and daemons advance.

Clearing the lock makes Virtink delete the target pod, which may hold the only live copy of the
guest. So every write here is conditional on the version of the VM that justified it.
"""

import asyncio
from contextlib import suppress

from pydantic import PositiveFloat

from wherry.contracts.base import Failure
from wherry.contracts.migrations import MigratableVm, MigrationAttempt, MigrationStatus
from wherry.errors import Permanent
from wherry.kube.errors import Conflict, Forbidden, NotFound
from wherry.kube.events import latest_event, record_event
from wherry.kube.wakeups import WatchTarget
from wherry.migrations import backend
from wherry.resources.conditions import find_condition
from wherry.resources.external import POD, PVC
from wherry.resources.kind import ObjectRef
from wherry.resources.migrations import FINAL_PHASES, VIRTINK_VM, BackendName, Phase
from wherry.resources.objects import Object, dig, is_deleting
from wherry.settings import EnvSettings

# Not TargetReady: the source starts sending before it writes the next phase.
_STOPPABLE = (Phase.PENDING, Phase.SCHEDULING, Phase.SCHEDULED)
_SHARED_MODES = {"ReadWriteMany", "ReadOnlyMany"}


class VirtinkSettings(EnvSettings):
    virtink_settle_seconds: PositiveFloat = 30
    """How long a source must outlive a failed transfer. Virtink's daemon polls every 15 s."""


def _lock(vm: Object | None) -> Object:
    lock: Object = dig(vm, "status", "migration", default={})
    return lock


class VirtinkBackend:
    name: BackendName = "Virtink"
    kind = VIRTINK_VM

    def __init__(self, context: backend.MigrationContext) -> None:
        self._kube = context.kube
        self._settle_seconds = context.shared(VirtinkSettings).virtink_settle_seconds

    async def find(self, namespace: str, name: str) -> MigratableVm | None:
        vm = await self._kube.get(VIRTINK_VM, namespace, name)
        if vm is None:
            return None
        guest = _guest(vm)
        return guest.model_copy(update={"blocker": guest.blocker or await self._tied_claim(vm)})

    async def _tied_claim(self, vm: Object) -> Failure | None:
        """Virtink's own condition ignores access modes, and its target pod would wait for ever."""
        meta = vm["metadata"]
        with suppress(Forbidden):  # The role of an older chart may not read claims.
            for name in _claims(vm):
                claim = await self._kube.get(PVC, meta["namespace"], name)
                if claim and not _SHARED_MODES & set(claim["spec"]["accessModes"]):
                    message = (
                        f"{meta['name']} cannot be migrated: claim {name} is not ReadWriteMany"
                    )
                    return Failure(reason="NotMigratable", message=message)
        return None

    async def vms_on_node(self, node: str) -> list[MigratableVm]:
        return [
            _guest(vm)
            for vm in await self._kube.list(VIRTINK_VM)
            if node in (dig(vm, "status", "nodeName"), _lock(vm).get("targetNodeName"))
            and vm["status"].get("phase") not in backend.ENDED
        ]

    def changes(self, guest: MigratableVm) -> list[WatchTarget]:
        return [WatchTarget(VIRTINK_VM, guest.namespace, guest.name)]

    async def begin(self, move: MigrationAttempt) -> None:
        if move.target_node:
            message = "Virtink leaves the target to the scheduler; remove spec.targetNode"
            raise Permanent("TargetNotSupported", message)

        def take(vm: Object) -> None:
            if _lock(vm).get("uid") != move.lock_id:
                backend.require_movable(move.guest, _guest(vm))
                vm["status"]["migration"] = {"uid": move.lock_id}

        guest = move.guest
        if not await self._kube.change(
            VIRTINK_VM, guest.namespace, guest.name, take, uid=guest.uid, status=True
        ):
            backend.require_movable(guest, None)

    async def observe(self, move: MigrationAttempt, *, abort: bool) -> MigrationStatus:
        settled = False
        while True:
            vm = await self._read(move)
            if vm is None or not _holds(move, vm):
                return await self._without_lock(move, vm)
            lock = _lock(vm)
            phase = Phase(lock.get("phase") or Phase.PENDING)
            if abort and phase in _STOPPABLE:
                await self._write(vm, lock | {"phase": Phase.FAILED})
            elif not _failed_in_transfer(lock):
                return await self._status_of(vm, phase)
            elif (source := await self._source_phase(vm)) == "Succeeded":
                # A daemon that restarts just after a transfer reports failure. A source that
                # has exited cleanly is what it would have called Sent.
                await self._warn_of_mounts(vm)
                await self._write(vm, lock | {"phase": Phase.SENT})
            elif source != "Running":
                return MigrationStatus(phase=Phase.RUNNING, note=f"the source pod is {source}")
            elif settled:
                return await self._status_of(vm, phase)
            else:
                await asyncio.sleep(self._settle_seconds)
                settled = True

    async def release(self, move: MigrationAttempt) -> bool:
        while (vm := await self._read(move)) and _holds(move, vm):
            lock = _lock(vm)
            if lock.get("phase") not in FINAL_PHASES:
                return False
            if _failed_in_transfer(lock) and await self._source_phase(vm) != "Running":
                return False
            if await self._write(vm, None):
                break
        return True

    async def _warn_of_mounts(self, vm: Object) -> None:
        if names := [name for name, hot_plugged in _claims(vm).items() if hot_plugged]:
            node = vm["status"]["nodeName"]
            message = (
                f"Virtink's daemon restarted, and has left {', '.join(names)} mounted on {node}"
            )
            await record_event(self._kube, ObjectRef.of(vm), "Warning", "LeftMounted", message)

    async def _read(self, move: MigrationAttempt) -> Object | None:
        vm = await self._kube.get(VIRTINK_VM, move.guest.namespace, move.guest.name)
        return vm if vm and vm["metadata"]["uid"] == move.guest.uid else None

    async def _write(self, vm: Object, lock: Object | None) -> bool:
        """False if the VM has changed, and the decision must be made again."""
        status = {name: value for name, value in vm["status"].items() if name != "migration"}
        status |= {"migration": lock} if lock else {}
        with suppress(Conflict, NotFound):
            await self._kube.replace(VIRTINK_VM, vm | {"status": status}, status=True)
            return True
        return False

    async def _pod(self, vm: Object, name: str | None) -> Object:
        return (name and await self._kube.get(POD, vm["metadata"]["namespace"], name)) or {}

    async def _source_phase(self, vm: Object) -> str:
        pod = await self._pod(vm, vm["status"].get("vmPodName"))
        return str(dig(pod, "status", "phase", default="gone"))

    async def _status_of(self, vm: Object, phase: Phase) -> MigrationStatus:
        lock = _lock(vm)
        seen = MigrationStatus(phase=phase)
        if phase == Phase.FAILED and _failed_in_transfer(lock):
            why = await self._complaint(vm) or "the transfer broke off"
            seen = MigrationStatus.failed("TransferFailed", why, retryable=True)
        elif phase == Phase.FAILED:
            target = lock.get("targetVMPodName", "")
            why = f"the target pod {target} did not become ready; see its Events"
            seen = MigrationStatus.failed("TargetFailed", why, retryable=True)
        elif vm["status"].get("phase") != "Running":
            seen = MigrationStatus(phase=phase, note=f"the VM is {vm['status'].get('phase')}")
        elif phase == Phase.SCHEDULING and (
            pod := await self._pod(vm, lock.get("targetVMPodName"))
        ):
            note = find_condition(pod, "PodScheduled").get("message", "")
            if pod["spec"].get("nodeName"):
                _, note = await latest_event(
                    self._kube, pod, "type=Warning,reason!=FailedScheduling"
                )
            seen = MigrationStatus(phase=phase, note=note)
        return seen.model_copy(update={"target_node": lock.get("targetNodeName") or None})

    async def _complaint(self, vm: Object) -> str | None:
        """The lock carries no reason; the daemon's Event since the target pod was made may."""
        target = await self._pod(vm, _lock(vm).get("targetVMPodName"))
        when, message = await latest_event(self._kube, vm, "reason=FailedMigrate")
        return message if when >= dig(target, "metadata", "creationTimestamp", default="") else None

    async def _without_lock(self, move: MigrationAttempt, vm: Object | None) -> MigrationStatus:
        """A lock that has vanished is never taken again; the VM tells what became of the move."""
        guest = move.guest
        if vm is None or is_deleting(vm):
            return backend.deleted(guest.name)
        status = vm.get("status") or {}
        if status.get("phase") == "Running" and status.get("vmPodUID") == guest.instance:
            return MigrationStatus.failed(
                "LockLost", f"something else cleared the lock on {guest.name}"
            )
        if status.get("phase") == "Running" and _received(await self._pod(vm, status["vmPodName"])):
            return MigrationStatus(phase=Phase.SUCCEEDED, target_node=status["nodeName"])
        return backend.stopped(guest.name)


def _guest(vm: Object) -> MigratableVm:
    meta, status, lock = vm["metadata"], vm.get("status") or {}, _lock(vm)
    name, phase = meta["name"], status.get("phase")
    blocker: Failure | None
    if is_deleting(vm):
        blocker, settling = backend.being_deleted(name), False
    elif phase != "Running":
        blocker, settling = backend.not_running(name, phase), phase in backend.STARTING
    elif lock:
        blocker, settling = (
            backend.busy(name, lock.get("uid", "")),
            lock.get("phase") in FINAL_PHASES,
        )
    else:
        blocker = backend.unmigratable(vm, "Migratable")
        settling = not find_condition(vm, "Migratable")
    return MigratableVm(
        backend="Virtink",
        namespace=meta["namespace"],
        name=name,
        uid=meta["uid"],
        node=status.get("nodeName", ""),
        instance=status.get("vmPodUID", ""),
        held_by=lock.get("uid"),
        blocker=blocker,
        settling=settling,
    )


def _claims(vm: Object) -> dict[str, bool]:
    """Each with whether it is hot-plugged."""
    return {
        source.get("claimName") or source["volumeName"]: bool(source.get("hotpluggable"))
        for volume in vm["spec"].get("volumes") or []
        if (source := volume.get("persistentVolumeClaim") or volume.get("dataVolume"))
    }


def _holds(move: MigrationAttempt, vm: Object) -> bool:
    # Virtink erases the lock of a VM that has ended or is being deleted.
    alive = not is_deleting(vm) and dig(vm, "status", "phase") not in backend.ENDED
    return alive and _lock(vm).get("uid") == move.lock_id


def _failed_in_transfer(lock: Object) -> bool:
    # Phases can be missed, but only a target that was ready to receive has a port.
    return lock.get("phase") == Phase.FAILED and bool(lock.get("targetNodePort"))


def _received(pod: Object) -> bool:
    return any(
        variable == {"name": "RECEIVE_MIGRATION", "value": "true"}
        for container in dig(pod, "spec", "containers", default=[])
        for variable in container.get("env", [])
    )

"""KubeVirt: its own controller does the work, asked by a VirtualMachineInstanceMigration."""

from contextlib import suppress

from wherry.contracts.base import Failure
from wherry.contracts.migrations import MigratableVm, MigrationAttempt, MigrationStatus
from wherry.errors import Permanent
from wherry.kube.errors import Conflict
from wherry.kube.wakeups import WatchTarget
from wherry.migrations import backend
from wherry.resources.conditions import find_condition
from wherry.resources.external import KUBEVIRT_VM, KUBEVIRT_VMI, NODE
from wherry.resources.migrations import KUBEVIRT_MIGRATION, BackendName, Phase
from wherry.resources.objects import OWNER_LABEL, Object, dig, is_deleting, labels
from wherry.util.names import digest, suffixed

_HOSTNAME = "kubernetes.io/hostname"
_PHASES = {
    "Scheduling": Phase.SCHEDULING,
    "Scheduled": Phase.SCHEDULED,
    "PreparingTarget": Phase.SCHEDULED,
    "TargetReady": Phase.TARGET_READY,
    "Running": Phase.RUNNING,
}


class KubeVirtBackend:
    name: BackendName = "KubeVirt"
    kind = KUBEVIRT_VMI

    def __init__(self, context: backend.MigrationContext) -> None:
        self._kube = context.kube

    async def find(self, namespace: str, name: str) -> MigratableVm | None:
        if instance := await self._kube.get(KUBEVIRT_VMI, namespace, name):
            return _guest(instance)
        stopped = await self._kube.get(KUBEVIRT_VM, namespace, name)
        return _guest({"metadata": stopped["metadata"]}) if stopped else None

    async def vms_on_node(self, node: str) -> list[MigratableVm]:
        return [
            _guest(instance)
            for instance in await self._kube.list(KUBEVIRT_VMI)
            if node in (dig(instance, "status", "nodeName"), _in_flight(instance).get("targetNode"))
            and instance["status"].get("phase") not in backend.ENDED
        ]

    def changes(self, guest: MigratableVm) -> list[WatchTarget]:
        return [
            WatchTarget(KUBEVIRT_VMI, guest.namespace, guest.name),
            WatchTarget(KUBEVIRT_MIGRATION, guest.namespace),
        ]

    async def begin(self, move: MigrationAttempt) -> None:
        guest = move.guest
        if await self._request(move):
            return
        backend.require_movable(guest, await self.find(guest.namespace, guest.name))
        meta = {
            "namespace": guest.namespace,
            "name": _name(move),
            "labels": {OWNER_LABEL: digest(move.lock_id)},
        }
        spec: Object = {"vmiName": guest.name}
        if move.target_node:
            if not (node := await self._kube.get(NODE, None, move.target_node)):
                raise Permanent("NodeNotFound", f"there is no node {move.target_node}")
            spec["addedNodeSelector"] = {_HOSTNAME: labels(node).get(_HOSTNAME, move.target_node)}
        try:
            with suppress(Conflict):
                await self._kube.create(KUBEVIRT_MIGRATION, {"metadata": meta, "spec": spec})
        except Permanent as error:
            if "in-flight migration" not in error.message:
                raise
            if not await self._request(move):
                raise Permanent("VMBusy", f"{guest.name} is held by another migration") from None

    async def observe(self, move: MigrationAttempt, *, abort: bool) -> MigrationStatus:
        guest, request = move.guest, await self._request(move)
        phase = dig(request, "status", "phase")
        if abort and request and phase not in backend.ENDED and not is_deleting(request):
            await self._kube.delete(KUBEVIRT_MIGRATION, request)
        # Read second: an aborted request vanishes, and the instance must be no older than that.
        instance = await self._kube.get(KUBEVIRT_VMI, guest.namespace, guest.name)
        if (
            instance is None
            or instance["metadata"]["uid"] != guest.uid
            or is_deleting(instance)
            or dig(instance, "status", "phase") in backend.ENDED
        ):
            return backend.stopped(guest.name)
        node = instance["status"].get("nodeName")
        if request is None and node != guest.node:
            return MigrationStatus(phase=Phase.SUCCEEDED, target_node=node)
        if request is None:
            return MigrationStatus.failed("Aborted", f"something else deleted {_name(move)}")
        state = dig(instance, "status", "migrationState", default={})
        if state.get("migrationUid") != request["metadata"]["uid"]:
            state = dig(request, "status", "migrationState", default={})
        if phase == "Succeeded":
            return MigrationStatus(
                phase=Phase.SUCCEEDED, target_node=state.get("targetNode") or node
            )
        if phase == "Failed":
            why = state.get("failureReason") or f"KubeVirt gave up; see the Events of {_name(move)}"
            reason = "TransferFailed" if state.get("startTimestamp") else "TargetFailed"
            return MigrationStatus.failed(reason, why, retryable=True)
        quota = find_condition(request, "migrationRejectedByResourceQuota").get("status") == "True"
        return MigrationStatus(
            phase=_PHASES.get(phase, Phase.PENDING),
            target_node=state.get("targetNode"),
            note="a resource quota has no room for the target pod" if quota else "",
        )

    async def release(self, move: MigrationAttempt) -> bool:
        # KubeVirt keeps the five newest finished requests of an instance, and removes the rest.
        return True

    async def _request(self, move: MigrationAttempt) -> Object | None:
        return await self._kube.get(KUBEVIRT_MIGRATION, move.guest.namespace, _name(move))


def _name(move: MigrationAttempt) -> str:
    # The time tells apart two runs of one workflow id, which have the same lock id.
    unique = digest(move.lock_id, str(round(move.started_at.timestamp())), length=8)
    return suffixed(move.guest.name.replace(".", "-"), f"{unique}-{move.attempt}")


def _in_flight(instance: Object) -> Object:
    state: Object = dig(instance, "status", "migrationState", default={})
    return {} if state.get("failed") or state.get("completed") else state


def _guest(instance: Object) -> MigratableVm:
    meta, status = instance["metadata"], instance.get("status") or {}
    name, phase = meta["name"], status.get("phase")
    blocker: Failure | None
    if is_deleting(instance):
        blocker = backend.being_deleted(name)
    elif phase != "Running":
        blocker = backend.not_running(name, phase)
    elif other := _in_flight(instance).get("migrationUid"):
        blocker = backend.busy(name, other)
    else:
        blocker = backend.unmigratable(instance, "LiveMigratable")
    return MigratableVm(
        backend="KubeVirt",
        namespace=meta["namespace"],
        name=name,
        uid=meta["uid"],
        node=status.get("nodeName", ""),
        blocker=blocker,
        settling=phase in backend.STARTING,
    )

"""What a migration backend must do."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from wherry.contracts.base import Failure
from wherry.contracts.migrations import MigratableVm, MigrationAttempt, MigrationStatus
from wherry.errors import Permanent
from wherry.kube.client import Kube
from wherry.kube.locks import Lock, LockOwner
from wherry.kube.wakeups import WatchTarget
from wherry.resources.conditions import find_condition
from wherry.resources.kind import Kind
from wherry.resources.migrations import BackendName
from wherry.resources.objects import Object
from wherry.settings import Settings
from wherry.util.cache import Shared

# Virtink and KubeVirt name a VM's phases alike.
STARTING = ("Pending", "Scheduling", "Scheduled")
ENDED = ("Succeeded", "Failed")


@dataclass(frozen=True)
class MigrationContext:
    kube: Kube
    settings: Settings
    shared: Shared
    holder: LockOwner
    lock: Callable[[str], Lock]


class MigrationBackend(Protocol):
    """Every method may be repeated, on any worker."""

    name: BackendName
    kind: Kind
    """The kind of its VMs. Where the cluster does not serve that, the backend is absent."""

    async def find(self, namespace: str, name: str) -> MigratableVm | None: ...

    async def vms_on_node(self, node: str) -> list[MigratableVm]:
        """The guests that run on a Kubernetes node, or are on their way to it."""

    def changes(self, guest: MigratableVm) -> list[WatchTarget]:
        """What to watch for news of the guest. Empty if it must be polled."""

    async def begin(self, move: MigrationAttempt) -> None:
        """Start the move unless it has been started. Permanent means that nothing was done."""

    async def observe(self, move: MigrationAttempt, *, abort: bool) -> MigrationStatus:
        """With `abort`, also stop the move if that is safe now."""

    async def release(self, move: MigrationAttempt) -> bool:
        """Let go of the guest after a final sighting. False if the move is not over after all."""


BackendFactory = Callable[[MigrationContext], MigrationBackend]


@dataclass(frozen=True)
class BackendType:
    """The descriptor that a vendor's `__init__.py` declares if it can migrate VMs."""

    name: BackendName
    load: Callable[[], BackendFactory]


def unmigratable(vm: Object, condition: str) -> Failure | None:
    """What the VM's own controller says against moving it."""
    found, name = find_condition(vm, condition), vm["metadata"]["name"]
    if found.get("status") == "True":
        return None
    why = found.get("message") or found.get("reason") or f"it has no {condition} condition"
    return Failure(reason="NotMigratable", message=f"{name} cannot be migrated: {why}")


def not_running(name: str, phase: str | None) -> Failure:
    message = f"{name} is {phase or 'stopped'}, and only a running VM can be migrated"
    return Failure(reason="VMNotRunning", message=message)


def being_deleted(name: str) -> Failure:
    return Failure(reason="VMDeleted", message=f"{name} is being deleted")


def busy(name: str, holder: str) -> Failure:
    return Failure(reason="VMBusy", message=f"{name} is held by another migration ({holder})")


def stopped(name: str) -> MigrationStatus:
    return MigrationStatus.failed("VMStopped", f"{name} crashed or stopped during the migration")


def deleted(name: str) -> MigrationStatus:
    return MigrationStatus.failed("VMDeleted", f"{name} was deleted during the migration")


def require_movable(pinned: MigratableVm, now: MigratableVm | None) -> None:
    """Refuse unless the guest is still the one that was inspected, and nothing is in the way."""
    if now is None or now.uid != pinned.uid:
        raise Permanent("VMDeleted", f"{pinned.name} was deleted")
    if now.blocker:
        raise Permanent(now.blocker.reason, now.blocker.message)
    if (now.instance, now.node) != (pinned.instance, pinned.node):
        message = f"{pinned.name} was restarted or moved by something else, and is left alone"
        raise Permanent("VMChanged", message)

"""What a migration backend must do."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from wherry.contracts.base import Failure
from wherry.contracts.migrations import Guest, Move, Sighting
from wherry.errors import Permanent
from wherry.kube.client import Kube
from wherry.kube.locks import Holder, Lock
from wherry.kube.wakeups import On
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
class Context:
    kube: Kube
    settings: Settings
    shared: Shared
    holder: Holder
    lock: Callable[[str], Lock]


class Backend(Protocol):
    """Every method may be repeated, on any worker."""

    name: BackendName
    kind: Kind
    """The kind of its VMs. Where the cluster does not serve that, the backend is absent."""

    async def find(self, namespace: str, name: str) -> Guest | None: ...

    async def residents(self, node: str) -> list[Guest]:
        """The guests that run on a Kubernetes node, or are on their way to it."""

    def changes(self, guest: Guest) -> list[On]:
        """What to watch for news of the guest. Empty if it must be polled."""

    async def begin(self, move: Move) -> None:
        """Start the move unless it has been started. Permanent means that nothing was done."""

    async def look(self, move: Move, *, abort: bool) -> Sighting:
        """With `abort`, also stop the move if that is safe now."""

    async def release(self, move: Move) -> bool:
        """Let go of the guest after a final sighting. False if the move is not over after all."""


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


def stopped(name: str) -> Sighting:
    return Sighting.failed("VMStopped", f"{name} crashed or stopped during the migration")


def deleted(name: str) -> Sighting:
    return Sighting.failed("VMDeleted", f"{name} was deleted during the migration")


def require_movable(pinned: Guest, now: Guest | None) -> None:
    """Refuse unless the guest is still the one that was inspected, and nothing is in the way."""
    if now is None or now.uid != pinned.uid:
        raise Permanent("VMDeleted", f"{pinned.name} was deleted")
    if now.obstacle:
        raise Permanent(now.obstacle.reason, now.obstacle.message)
    if (now.instance, now.node) != (pinned.instance, pinned.node):
        message = f"{pinned.name} was restarted or moved by something else, and is left alone"
        raise Permanent("VMChanged", message)

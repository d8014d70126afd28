"""The steps that move one guest, whatever its backend."""

from datetime import UTC, datetime

from activities.common.context import Attempt, Waiting
from activities.common.implementation import implements
from wherry.contracts import migrations as steps
from wherry.contracts.base import Failure
from wherry.contracts.migrations import (
    EarlierMigration,
    Following,
    Guest,
    Inspection,
    MigrationRequest,
    Move,
    Refusal,
    Sighting,
)
from wherry.errors import Permanent
from wherry.migrations.backend import Context
from wherry.migrations.backends import Backends
from wherry.resources.migrations import LiveMigrationStatus, is_over
from wherry.resources.objects import Object, dig

# Long enough for a VM to start, or for the migration before this one to let go.
_SETTLING_SECONDS = 120


def backends(at: Attempt) -> Backends:
    return Backends(Context(at.kube, at.settings, at.env.shared, at.holder, at.lock))


def _left(deadline: datetime) -> float:
    return (deadline - datetime.now(UTC)).total_seconds()


@implements(steps.RECOVER_MIGRATION)
async def recover(at: Attempt, request: MigrationRequest) -> EarlierMigration:
    if request.owner is None:
        return EarlierMigration()
    if (obj := await at.kube.resolve(request.owner)) is None:
        return EarlierMigration(finished=True)
    status = LiveMigrationStatus.model_validate(dig(obj, "status", default={}))
    earlier: Object = {
        "finished": is_over(obj),
        "attempt": status.attempts or 1,
        "started_at": status.started_at,
        "locked_on": status.source_node_name if status.phase else None,
    }
    if status.vm_uid:
        earlier["guest"] = {
            "backend": status.backend,
            "namespace": request.namespace,
            "name": status.vm_name,
            "uid": status.vm_uid,
            "node": status.source_node_name,
            "instance": status.source_instance or "",
        }
    return EarlierMigration.model_validate(earlier)


@implements(steps.INSPECT_GUEST)
async def inspect(at: Attempt, given: Inspection) -> Guest:
    async def find() -> Guest:
        return await backends(at).find(given.namespace, given.spec.vm_name, given.spec.backend)

    def verdict(guest: Guest) -> Guest | Waiting:
        if guest.held_by == given.ticket:
            return guest.model_copy(update={"obstacle": None})
        if given.was_locked:
            message = f"the lock on {guest.name} is gone: it crashed, stopped or was recreated"
            raise Permanent("VMStopped", message)
        if guest.obstacle and _left(given.deadline) > 0:
            # An evacuation does not mind who moves the VM, so it waits for the other migration.
            queues = given.departure and guest.obstacle.reason == "VMBusy"
            if queues or (guest.settling and at.elapsed < _SETTLING_SECONDS):
                return Waiting(f"the VM: {guest.obstacle.message}")
        return guest

    async def check() -> Guest | Waiting:
        return verdict(await find())

    if isinstance(result := verdict(first := await find()), Guest):
        return result
    return await at.until(check, seconds=None, on=backends(at)[first.backend].changes(first))


@implements(steps.BEGIN_MOVE)
async def begin(at: Attempt, move: Move) -> Refusal:
    try:
        await at.require_unfinished()
        await backends(at)[move.guest.backend].begin(move)
    except Permanent as error:
        return Refusal(failure=Failure(reason=error.reason, message=error.message))
    return Refusal()


@implements(steps.FOLLOW_MOVE)
async def follow(at: Attempt, given: Following) -> Sighting:
    move, backend = given.move, backends(at)[given.move.guest.backend]

    async def check() -> Sighting | Waiting:
        seen = await backend.look(move, abort=given.abort)
        seen = seen.model_copy(update={"overdue": _left(move.deadline) <= 0})
        return Waiting(f"the migration to leave {seen.phase}") if seen == given.seen else seen

    changes = backend.changes(move.guest)
    usual = at.settings.resync_seconds if changes else at.settings.poll_seconds
    pause = min(usual, left) if (left := _left(move.deadline)) > 0 else usual
    return await at.until(check, seconds=None, on=changes, poll=max(pause, 0.2), quiet=True)


@implements(steps.RELEASE_GUEST)
async def release(at: Attempt, move: Move) -> bool:
    return await backends(at)[move.guest.backend].release(move)

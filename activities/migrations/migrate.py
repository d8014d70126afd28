"""The activities that move one guest, whatever its backend."""

from datetime import UTC, datetime

from activities.common.context import ActivityContext
from activities.common.implementation import implements
from wherry.contracts import migrations as contracts
from wherry.contracts.base import Failure
from wherry.contracts.migrations import (
    BeginResult,
    EarlierMigration,
    FollowInput,
    InspectInput,
    MigratableVm,
    MigrationAttempt,
    MigrationRequest,
    MigrationStatus,
)
from wherry.errors import Permanent
from wherry.migrations.backend import MigrationContext
from wherry.migrations.backends import Backends
from wherry.resources.migrations import LiveMigrationStatus, is_finished
from wherry.resources.objects import Object, dig
from wherry.util.waiting import Waiting
from wherry.vendors.registry import migration_backends

# Long enough for a VM to start, or for the migration before this one to let go.
_SETTLING_SECONDS = 120


def backends(ctx: ActivityContext) -> Backends:
    return migration_backends(
        MigrationContext(ctx.kube, ctx.settings, ctx.env.shared, ctx.lock_owner, ctx.lock)
    )


def _left(deadline: datetime) -> float:
    return (deadline - datetime.now(UTC)).total_seconds()


@implements(contracts.RECOVER_MIGRATION)
async def recover(ctx: ActivityContext, request: MigrationRequest) -> EarlierMigration:
    if request.owner is None:
        return EarlierMigration()
    if (obj := await ctx.kube.resolve(request.owner)) is None:
        return EarlierMigration(finished=True)
    status = LiveMigrationStatus.model_validate(dig(obj, "status", default={}))
    earlier: Object = {
        "finished": is_finished(obj),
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


@implements(contracts.INSPECT_GUEST)
async def inspect(ctx: ActivityContext, request: InspectInput) -> MigratableVm:
    async def find() -> MigratableVm:
        return await backends(ctx).find(
            request.namespace, request.spec.vm_name, request.spec.backend
        )

    def verdict(guest: MigratableVm) -> MigratableVm | Waiting:
        if guest.held_by == request.lock_id:
            return guest.model_copy(update={"blocker": None})
        if request.was_locked:
            message = f"the lock on {guest.name} is gone: it crashed, stopped or was recreated"
            raise Permanent("VMStopped", message)
        if guest.blocker and _left(request.deadline) > 0:
            # An evacuation does not mind who moves the VM, so it waits for the other migration.
            queues = request.evacuation and guest.blocker.reason == "VMBusy"
            if queues or (guest.settling and ctx.elapsed < _SETTLING_SECONDS):
                return Waiting(f"the VM: {guest.blocker.message}")
        return guest

    async def check() -> MigratableVm | Waiting:
        return verdict(await find())

    if isinstance(result := verdict(first := await find()), MigratableVm):
        return result
    return await ctx.wait_until(check, seconds=None, on=backends(ctx)[first.backend].changes(first))


@implements(contracts.BEGIN_MOVE)
async def begin(ctx: ActivityContext, move: MigrationAttempt) -> BeginResult:
    try:
        await ctx.require_unfinished()
        await backends(ctx)[move.guest.backend].begin(move)
    except Permanent as error:
        return BeginResult(failure=Failure(reason=error.reason, message=error.message))
    return BeginResult()


@implements(contracts.FOLLOW_MOVE)
async def follow(ctx: ActivityContext, request: FollowInput) -> MigrationStatus:
    move, backend = request.move, backends(ctx)[request.move.guest.backend]

    async def check() -> MigrationStatus | Waiting:
        seen = await backend.observe(move, abort=request.abort)
        seen = seen.model_copy(update={"overdue": _left(move.deadline) <= 0})
        return Waiting(f"the migration to leave {seen.phase}") if seen == request.seen else seen

    changes = backend.changes(move.guest)
    usual = ctx.settings.resync_seconds if changes else ctx.settings.poll_seconds
    pause = min(usual, left) if (left := _left(move.deadline)) > 0 else usual
    return await ctx.wait_until(check, seconds=None, on=changes, poll=max(pause, 0.2), quiet=True)


@implements(contracts.RELEASE_GUEST)
async def release(ctx: ActivityContext, move: MigrationAttempt) -> bool:
    return await backends(ctx)[move.guest.backend].release(move)

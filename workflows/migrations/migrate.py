"""The runbook of a live migration, for every backend and both kinds that ask for one."""

import asyncio
from datetime import datetime, timedelta

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from wherry.contracts import migrations as contracts
from wherry.contracts.base import Failure, State
from wherry.contracts.migrations import (
    EarlierMigration,
    FollowInput,
    InspectInput,
    MigratableVm,
    MigrationAttempt,
    MigrationRequest,
    MigrationResult,
    MigrationSlotInput,
    MigrationStatus,
    lock_id_of,
)
from wherry.resources.migrations import VIRTINK_MIGRATION, Phase
from wherry.resources.objects import FINALIZER, Object
from workflows.common.activity import run_activity
from workflows.common.base import BaseWorkflow
from workflows.common.cancellation import shield_deferring_cancel, shield_ignoring_cancel
from workflows.common.failures import failure, failure_of

_LONGEST_BACKOFF = 60
# Worse news than the cancel or the deadline that came before them.
_WORSE = ("VMStopped", "VMDeleted", "LeftLocked", "LeftPaused")
_DOING = {
    Phase.PENDING: "waiting for the migration to be taken up",
    Phase.SCHEDULING: "finding a target",
    Phase.SCHEDULED: "preparing the target",
    Phase.TARGET_READY: "the target is ready to receive",
    Phase.RUNNING: "sending the guest",
    Phase.SENT: "waiting for the guest to be confirmed on the target",
}


@workflow.defn(name=contracts.MIGRATE_VM.name)
class MigrateVirtualMachine(BaseWorkflow):
    def __init__(self) -> None:
        super().__init__()
        self.move: MigrationAttempt | None = None
        """Set for as long as the backend may hold something of ours."""
        self.concluded = False

    @workflow.run
    async def run(self, request: MigrationRequest) -> MigrationResult:
        self.owner = request.owner
        try:
            result = await self._migrate(request)
        except (ApplicationError, asyncio.CancelledError) as error:
            moved = await shield_ignoring_cancel(self._give_up(failure_of(error)))
            if moved is None:
                await shield_ignoring_cancel(self._close())
                raise
            result = moved
        await shield_ignoring_cancel(self._close())
        return result

    async def _migrate(self, request: MigrationRequest) -> MigrationResult:
        earlier = await shield_deferring_cancel(self._recover(request))
        if earlier.finished:
            return MigrationResult(outcome="AlreadyFinished")
        if request.spec.cancelled:
            raise asyncio.CancelledError
        if request.evacuation:
            turn = MigrationSlotInput(evacuation=request.evacuation)
            self.undo.push(
                lambda: run_activity(
                    contracts.END_MIGRATION_TURN, turn, "Make room for the next move"
                )
            )
            await run_activity(contracts.TAKE_MIGRATION_TURN, turn, "Wait for a turn")

        if (move := self.move) is None:
            move = await self._inspect(request, earlier)
            if _is_in_place(request, move):
                return await shield_ignoring_cancel(self._not_needed(move.guest))
            if blocker := move.guest.blocker:
                raise failure(blocker.reason, blocker.message)
        while True:
            await self._begin(move)
            seen = await self._wait_for_end(move, may_retry=move.attempt <= request.spec.retries)
            if seen.failure is None:
                return _migrated(move, seen)
            if self.concluded:
                raise failure(seen.failure.reason, seen.failure.message)
            await workflow.sleep(min(2**move.attempt, _LONGEST_BACKOFF), summary="Before the retry")
            if workflow.now() >= move.deadline:
                raise failure("TimedOut", f"no time is left to retry; {seen.failure.message}")
            move = move.model_copy(update={"attempt": move.attempt + 1})

    async def _recover(self, request: MigrationRequest) -> EarlierMigration:
        if self.owner is None:
            return EarlierMigration()
        earlier = await run_activity(
            contracts.RECOVER_MIGRATION, request, "Look for an earlier run's work"
        )
        self.concluded = earlier.finished
        if earlier.guest and earlier.started_at:
            self.move = self._plan(request, earlier.guest, earlier.started_at, earlier.attempt)
        if earlier.finished and self.move:
            # A transfer that was reported as failed may have ended since, and must be seen out.
            self.concluded = await run_activity(
                contracts.RELEASE_GUEST, self.move, "Release the VM"
            )
        elif not (
            earlier.finished
            or self._is_virtink_object
            or await self.change_finalizers(add=[FINALIZER])
        ):
            raise asyncio.CancelledError
        return earlier.model_copy(update={"finished": self.concluded})

    async def _inspect(
        self, request: MigrationRequest, earlier: EarlierMigration
    ) -> MigrationAttempt:
        started = workflow.now()
        given = InspectInput(
            **dict(request),
            lock_id=self._lock_id,
            deadline=started + timedelta(seconds=request.spec.timeout_seconds),
            was_locked=earlier.locked_on is not None,
        )
        guest = await run_activity(
            contracts.INSPECT_GUEST, given, f"Look at {request.spec.vm_name}"
        )
        guest = guest.model_copy(update={"node": earlier.locked_on or guest.node})
        return self._plan(request, guest, started, 1)

    def _plan(
        self, request: MigrationRequest, guest: MigratableVm, started: datetime, nth: int
    ) -> MigrationAttempt:
        return MigrationAttempt(
            owner=self.owner,
            guest=guest,
            lock_id=self._lock_id,
            attempt=nth,
            target_node=request.spec.target_node,
            started_at=started,
            deadline=started + timedelta(seconds=request.spec.timeout_seconds),
        )

    async def _begin(self, move: MigrationAttempt) -> None:
        guest, self.move = move.guest, move
        # Intent first: a run that resumes this one moves this very guest or none.
        intent: Object = {"sourceNodeName": guest.node}
        if not self._is_virtink_object:
            intent |= {
                "phase": Phase.PENDING,
                "targetNodeName": None,
                "backend": guest.backend,
                "vmName": guest.name,
                "vmUID": guest.uid,
                "sourceInstance": guest.instance or None,
                "attempts": move.attempt,
                "startedAt": move.started_at.isoformat(),
            }
        await self._tell("Migrating", f"moving {guest.name} off {guest.node}", intent)
        refusal = await run_activity(
            contracts.BEGIN_MOVE, move, f"Ask {guest.backend} to move {guest.name}"
        )
        if refusal.failure:
            self.move = None
            raise failure(refusal.failure.reason, refusal.failure.message)

    async def _wait_for_end(
        self, move: MigrationAttempt, *, may_retry: bool = False, stop: Failure | None = None
    ) -> MigrationStatus:
        """Follow the move to its end, record that, and only then release the guest."""
        while True:
            seen = await self._follow(move, stop)
            retry = may_retry and seen.retryable and not seen.overdue
            finish = shield_deferring_cancel if retry else shield_ignoring_cancel
            if await finish(self._record_and_release(move, seen, stop, retry=retry)):
                return seen

    async def _follow(self, move: MigrationAttempt, stop: Failure | None) -> MigrationStatus:
        seen = None
        while True:
            following = FollowInput(owner=self.owner, move=move, seen=seen, abort=stop is not None)
            seen = await run_activity(
                contracts.FOLLOW_MOVE, following, "Stop if safe" if stop else "Follow"
            )
            if seen.is_final:
                return seen
            doing = ": ".join(filter(None, [_DOING[seen.phase], seen.note]))
            if stop:
                message = f"{stop.reason}, but phase {seen.phase} must run its course: {doing}"
                reason = "Overdue" if seen.overdue else "Stopping"
                await self._tell(reason, message, _place(seen), warning=True)
            elif seen.overdue:
                allowed = (move.deadline - move.started_at).total_seconds()
                if not (_is_risky_to_stop(move, seen) and workflow.patched("outlast-deadline")):
                    raise failure("TimedOut", f"gave up after {allowed:.0f} s, while {doing}")
                message = f"still {doing} after {allowed:.0f} s; only a cancel stops that"
                await self._tell("Overdue", message, _place(seen), warning=True)
            else:
                await self._tell(seen.phase, doing, _place(seen))

    async def _record_and_release(
        self, move: MigrationAttempt, seen: MigrationStatus, stop: Failure | None, *, retry: bool
    ) -> bool:
        guest = move.guest
        if seen.failure is None:
            message = f"{guest.name} moved from {guest.node} to {seen.target_node}"
            late = "; it was too late to stop" if stop else ""
            await self._conclude("Migrated", message + late, _place(seen), "Ready")
        elif retry:
            message = f"attempt {move.attempt} failed: {seen.failure.message}; retrying"
            await self._tell(seen.failure.reason, message, {"phase": Phase.PENDING}, warning=True)
        elif stop and seen.failure.reason not in _WORSE:
            message = f"{stop.message}; {guest.name} still runs on {guest.node}"
            await self._fail(Failure(reason=stop.reason, message=message))
        else:
            await self._fail(seen.failure)
        if released := await run_activity(contracts.RELEASE_GUEST, move, f"Release {guest.name}"):
            self.move = None
        else:
            self.concluded = False
        return released

    async def _give_up(self, cause: Failure) -> MigrationResult | None:
        """Returns a result if the guest moved all the same."""
        if self.concluded:
            return None
        if (move := self.move) is None:
            await self._fail(cause)
            return None
        seen = await self._wait_for_end(move, stop=cause)
        return None if seen.failure else _migrated(move, seen)

    async def _not_needed(self, guest: MigratableVm) -> MigrationResult:
        fields: Object = {"phase": Phase.SUCCEEDED, "targetNodeName": guest.node}
        await self._conclude("NotNeeded", f"{guest.name} is on {guest.node}", fields, "Ready")
        return MigrationResult(outcome="NotNeeded", backend=guest.backend, target_node=guest.node)

    async def _fail(self, cause: Failure) -> None:
        cancelled = cause.reason == Phase.CANCELLED and not self._is_virtink_object
        phase = Phase.CANCELLED if cancelled else Phase.FAILED
        await self._conclude(cause.reason, cause.message, {"phase": phase}, "Stalled")

    async def _conclude(self, reason: str, message: str, fields: Object, state: State) -> None:
        self.concluded = True
        await self._tell(reason, message, fields, state=state)

    async def _tell(
        self,
        reason: str,
        message: str,
        fields: Object,
        *,
        state: State = "Reconciling",
        warning: bool = False,
    ) -> None:
        own = {} if self._is_virtink_object else {"reason": reason}
        await self.report(reason, message, fields | own, state=state, warning=warning)

    async def _close(self) -> None:
        await self.undo.run()
        if not self._is_virtink_object:
            await self.change_finalizers(remove=[FINALIZER])

    @property
    def _lock_id(self) -> str:
        return lock_id_of(self.owner, workflow.info().workflow_id)

    @property
    def _is_virtink_object(self) -> bool:
        """Virtink's kind has three status fields, and its webhook can trap a finalizer."""
        return self.owner is not None and self.owner.kind == VIRTINK_MIGRATION.kind


def _is_in_place(request: MigrationRequest, move: MigrationAttempt) -> bool:
    guest = move.guest
    if not guest.node or guest.held_by:
        return False
    has_left = request.evacuation is not None and guest.node != request.evacuation.node
    return has_left or (guest.node == move.target_node and not guest.blocker)


def _is_risky_to_stop(move: MigrationAttempt, seen: MigrationStatus) -> bool:
    """Proxmox kills a stopped task that needs more than five seconds to clean up."""
    return move.guest.backend == "Proxmox" and seen.phase == Phase.RUNNING


def _place(seen: MigrationStatus) -> Object:
    return {"phase": seen.phase} | (
        {"targetNodeName": seen.target_node} if seen.target_node else {}
    )


def _migrated(move: MigrationAttempt, seen: MigrationStatus) -> MigrationResult:
    return MigrationResult(
        outcome="Migrated",
        backend=move.guest.backend,
        source_node=move.guest.node,
        target_node=seen.target_node,
        attempts=move.attempt,
    )

"""The runbook of a live migration, for every backend and both kinds that ask for one."""

import asyncio
from datetime import datetime, timedelta

from temporalio import workflow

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
from wherry.resources.migrations import Phase
from wherry.resources.objects import Object
from workflows.common import patches
from workflows.common.activity import run_activity
from workflows.common.cancellation import shield_deferring_cancel, shield_ignoring_cancel
from workflows.common.failures import failure, failure_of
from workflows.common.finite import FiniteWorkflow
from workflows.migrations.status import StatusReporter, progress_fields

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
class MigrateVirtualMachine(FiniteWorkflow[MigrationRequest, EarlierMigration, MigrationResult]):
    status: StatusReporter

    def __init__(self) -> None:
        super().__init__()
        self.move: MigrationAttempt | None = None
        """Set for as long as the backend may hold something of ours."""
        self.concluded = False
        """The status shows a result, and no migration that could change it is under way."""

    @workflow.run
    async def run(self, request: MigrationRequest) -> MigrationResult:
        self.status = StatusReporter(self, request.owner)
        return await self.run_to_end(request)

    async def perform(
        self, request: MigrationRequest, earlier: EarlierMigration
    ) -> MigrationResult:
        if self.concluded:
            return MigrationResult(outcome="AlreadyFinished")
        if request.spec.cancelled:
            raise asyncio.CancelledError
        if request.evacuation:
            slot = MigrationSlotInput(evacuation=request.evacuation)
            self.undo.push(
                lambda: run_activity(
                    contracts.END_MIGRATION_TURN, slot, "Make room for the next move"
                )
            )
            await run_activity(contracts.TAKE_MIGRATION_TURN, slot, "Wait for a turn")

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

    async def recover(self, request: MigrationRequest) -> EarlierMigration:
        if self.owner is None:
            return EarlierMigration()
        earlier = await run_activity(
            contracts.RECOVER_MIGRATION, request, "Look for an earlier run's work"
        )
        self.concluded = earlier.finished
        if earlier.guest and earlier.started_at:
            self.move = self._new_attempt(
                request, earlier.guest, earlier.started_at, earlier.attempt
            )
        if earlier.finished and self.move:
            # A transfer that was reported as failed may have ended since, and must be seen out.
            self.concluded = await run_activity(
                contracts.RELEASE_GUEST, self.move, "Release the VM"
            )
        return earlier

    async def _inspect(
        self, request: MigrationRequest, earlier: EarlierMigration
    ) -> MigrationAttempt:
        started = workflow.now()
        inspection = InspectInput(
            **dict(request),
            lock_id=self._lock_id,
            deadline=started + timedelta(seconds=request.spec.timeout_seconds),
            was_locked=earlier.locked_on is not None,
        )
        guest = await run_activity(
            contracts.INSPECT_GUEST, inspection, f"Look at {request.spec.vm_name}"
        )
        guest = guest.model_copy(update={"node": earlier.locked_on or guest.node})
        return self._new_attempt(request, guest, started, 1)

    def _new_attempt(
        self, request: MigrationRequest, guest: MigratableVm, started: datetime, number: int
    ) -> MigrationAttempt:
        return MigrationAttempt(
            owner=self.owner,
            guest=guest,
            lock_id=self._lock_id,
            attempt=number,
            target_node=request.spec.target_node,
            started_at=started,
            deadline=started + timedelta(seconds=request.spec.timeout_seconds),
        )

    async def _begin(self, move: MigrationAttempt) -> None:
        guest, self.move = move.guest, move
        await self.status.report_intent(move)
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
                await self.status.report(reason, message, progress_fields(seen), warning=True)
            elif seen.overdue:
                allowed = (move.deadline - move.started_at).total_seconds()
                if not (_is_risky_to_stop(move, seen) and patches.transfer_outlasts_deadline()):
                    raise failure("TimedOut", f"gave up after {allowed:.0f} s, while {doing}")
                message = f"still {doing} after {allowed:.0f} s; only a cancel stops that"
                await self.status.report("Overdue", message, progress_fields(seen), warning=True)
            else:
                await self.status.report(seen.phase, doing, progress_fields(seen))

    async def _record_and_release(
        self, move: MigrationAttempt, seen: MigrationStatus, stop: Failure | None, *, retry: bool
    ) -> bool:
        guest = move.guest
        if seen.failure is None:
            message = f"{guest.name} moved from {guest.node} to {seen.target_node}"
            late = "; it was too late to stop" if stop else ""
            await self._conclude("Migrated", message + late, progress_fields(seen), "Ready")
        elif retry:
            message = f"attempt {move.attempt} failed: {seen.failure.message}; retrying"
            await self.status.report(
                seen.failure.reason, message, {"phase": Phase.PENDING}, warning=True
            )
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

    async def give_up(
        self, error: BaseException, earlier: EarlierMigration | None
    ) -> MigrationResult | None:
        if self.concluded:
            return None
        cause = failure_of(error)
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
        fields = self.status.failure_fields(cause)
        await self._conclude(cause.reason, cause.message, fields, "Stalled")

    async def _conclude(self, reason: str, message: str, fields: Object, state: State) -> None:
        self.concluded = True
        await self.status.report(reason, message, fields, state=state)

    async def add_finalizer(self) -> bool:
        return not self.status.is_own_kind or await super().add_finalizer()

    async def close(self) -> None:
        await self.undo.run()
        if self.status.is_own_kind:
            await super().close()

    @property
    def _lock_id(self) -> str:
        return lock_id_of(self.owner, workflow.info().workflow_id)


def _is_in_place(request: MigrationRequest, move: MigrationAttempt) -> bool:
    guest = move.guest
    if not guest.node or guest.held_by:
        return False
    has_left = request.evacuation is not None and guest.node != request.evacuation.node
    return has_left or (guest.node == move.target_node and not guest.blocker)


def _is_risky_to_stop(move: MigrationAttempt, seen: MigrationStatus) -> bool:
    """Proxmox kills a stopped task that needs more than five seconds to clean up."""
    return move.guest.backend == "Proxmox" and seen.phase == Phase.RUNNING


def _migrated(move: MigrationAttempt, seen: MigrationStatus) -> MigrationResult:
    return MigrationResult(
        outcome="Migrated",
        backend=move.guest.backend,
        source_node=move.guest.node,
        target_node=seen.target_node,
        attempts=move.attempt,
    )

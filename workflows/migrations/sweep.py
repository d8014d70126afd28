"""Ends a Virtink migration whose holder is gone, by the same rules as a cancel."""

from temporalio import workflow

from wherry.contracts import migrations as contracts
from wherry.contracts.migrations import FollowInput, MigrationAttempt, SweepRequest
from workflows.common.activity import run_activity
from workflows.common.base import BaseWorkflow
from workflows.common.cancellation import shield_ignoring_cancel


@workflow.defn(name=contracts.SWEEP_MIGRATION_LOCK.name)
class SweepMigrationLock(BaseWorkflow):
    @workflow.run
    async def run(self, request: SweepRequest) -> bool:
        self.owner = request.owner
        orphan = await run_activity(contracts.FIND_STALE_LOCK, request, "See who holds the lock")
        if orphan.move:
            await shield_ignoring_cancel(self._sweep(orphan.move))
        return orphan.move is not None

    async def _sweep(self, move: MigrationAttempt) -> None:
        seen = None
        while True:
            following = FollowInput(move=move, seen=seen, abort=True)
            seen = await run_activity(contracts.FOLLOW_MOVE, following, "Stop if safe")
            if not seen.is_final:
                message = f"migration {move.lock_id} is gone, but phase {seen.phase} must run on"
                await self.report("OrphanedMigration", message, warning=True)
            elif await run_activity(contracts.RELEASE_GUEST, move, "Release the VM"):
                message = f"released the lock of migration {move.lock_id}, which is gone"
                return await self.report("LockReleased", message, state="Ready")

"""Ends a Virtink migration whose holder is gone, by the same rules as a cancel."""

from temporalio import workflow

from wherry.contracts import migrations as steps
from wherry.contracts.migrations import Following, Move, StaleLock
from workflows.common.activity import step
from workflows.common.base import Lifecycle
from workflows.common.cancellation import regardless


@workflow.defn(name=steps.SWEEP_LOCK.name)
class SweepMigrationLock(Lifecycle):
    @workflow.run
    async def run(self, given: StaleLock) -> bool:
        self.owner = given.owner
        orphan = await step(steps.FIND_STALE_LOCK, given, "See who holds the lock")
        if orphan.move:
            await regardless(self._sweep(orphan.move))
        return orphan.move is not None

    async def _sweep(self, move: Move) -> None:
        seen = None
        while True:
            following = Following(move=move, seen=seen, abort=True)
            seen = await step(steps.FOLLOW_MOVE, following, "Stop if safe")
            if not seen.is_final:
                message = f"migration {move.ticket} is gone, but phase {seen.phase} must run on"
                await self.report("OrphanedMigration", message, warning=True)
            elif await step(steps.RELEASE_GUEST, move, "Release the VM"):
                message = f"released the lock of migration {move.ticket}, which is gone"
                return await self.report("LockReleased", message, state="Ready")

"""The way back. Each step reads the journal and the world, and undoes only what was done."""

from wherry.contracts import imports as contracts
from wherry.contracts.base import Failure
from wherry.contracts.imports import FailureInput, ImportInput
from wherry.resources.imports import ROLLING_BACK_REASON, ImportSpec
from workflows.common.activity import run_activity
from workflows.common.base import BaseWorkflow
from workflows.common.undo import Undo
from workflows.imports.image_transfer import ImageTransfer


class Rollback:
    def __init__(self, run: BaseWorkflow, disks: ImageTransfer) -> None:
        self._run, self._disks = run, disks
        self._about: ImportInput | None = None
        self._outcome: list[str] = []

    def arm(self, request: ImportInput) -> None:
        """Register every undo at once: a resumed run does not know how far the last one got.

        They run bottom to top. Only the target's end may hold up the source's return.
        """
        self._about = request
        undo = self._run.undo = Undo()
        undo.push(self._disks.release)
        undo.push(lambda: self._remove_volumes(request))
        undo.push(lambda: self._restore_source(request))
        undo.push(
            lambda: run_activity(
                contracts.REMOVE_TARGET, request, f"Halt and remove {request.resolved.target}"
            )
        )

    async def run(self, cause: Failure, *, stopped: bool) -> list[str]:
        """Returns what a person should know about the state that things are left in."""
        if self._about is None:
            return []
        abandoning = FailureInput(owner=self._run.owner, failure=cause)
        touched = await run_activity(contracts.NOTE_FAILURE, abandoning, "Record the failure")
        if touched and (why := _why_nothing_is_undone(self._about.resolved.spec, cause)):
            await self._disks.release(keep=True)
            await self.let_go()
            return [why]
        if stopped and not touched:
            self._outcome.append(
                "without its journal nothing is undone, so see to it that one of the two VMs runs"
            )
        await self._run.report(ROLLING_BACK_REASON, f"{cause.message}; rolling back", warning=True)
        await self._run.undo.run()
        await self.let_go()
        return self._outcome

    async def let_go(self) -> None:
        """What is left to do at the source, after a success as after a rollback."""
        if self._about:
            await run_activity(
                contracts.TIDY_SOURCE, self._about, "Remove what is temporary at the source"
            )
            await run_activity(
                contracts.RELEASE_SOURCE, self._about, "Release the claim on the source"
            )

    async def _restore_source(self, request: ImportInput) -> None:
        name = request.resolved.vm.name
        summary = f"Power {name} on, if we powered it off"
        if outcome := await run_activity(contracts.RESTORE_SOURCE, request, summary):
            self._outcome.append(outcome)

    async def _remove_volumes(self, request: ImportInput) -> None:
        if kept := await run_activity(
            contracts.REMOVE_VOLUMES, request, "Remove volumes that were never used"
        ):
            why = "volumes may hold data that the source does not"
            self._outcome.append(f"{why}, so these are kept: {', '.join(kept)}")


def _why_nothing_is_undone(spec: ImportSpec, cause: Failure) -> str | None:
    if cause.reason == contracts.BOTH_RUNNING:
        return "either may have the newer data, so nothing was changed; stop one of them"
    if spec.on_failure == "Keep" and cause.reason not in ("Cancelled", contracts.OFF_TOO_LONG):
        return "onFailure is Keep, so nothing was undone and the source may be off"
    return None

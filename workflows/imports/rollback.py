"""The way back. Each step reads the journal and the world, and undoes only what was done."""

from wherry.contracts import imports as steps
from wherry.contracts.base import Failure
from wherry.contracts.imports import Abandoning, Planned
from wherry.resources.imports import ROLLING_BACK_REASON
from workflows.imports.disks import DiskCopy
from workflows.lifecycle import Lifecycle, Undo
from workflows.steps import step


class Rollback:
    def __init__(self, run: Lifecycle, disks: DiskCopy) -> None:
        self._run, self._disks = run, disks
        self._about: Planned | None = None
        self._outcome: list[str] = []

    def arm(self, about: Planned) -> None:
        """Register every undo at once: a resumed run does not know how far the last one got.

        They run bottom to top. Only the target's end may hold up the source's return.
        """
        self._about = about
        undo = self._run.undo = Undo()
        undo.push(self._disks.release)
        undo.push(lambda: self._remove_volumes(about))
        undo.push(lambda: self._restore_source(about))
        undo.push(lambda: step(steps.REMOVE_TARGET, about, f"Halt and remove {about.plan.target}"))

    async def run(self, cause: Failure) -> list[str]:
        """Returns what a person should know about the state that things are left in."""
        if self._about is None:
            return []
        abandoning = Abandoning(owner=self._run.owner, failure=cause)
        touched = await step(steps.NOTE_FAILURE, abandoning, "Record the failure")
        if touched and self._about.plan.spec.on_failure == "Keep" and cause.reason != "Cancelled":
            await self._disks.release(keep=True)
            await self.let_go()
            return ["onFailure is Keep, so nothing was undone and the source may be off"]
        await self._run.report(ROLLING_BACK_REASON, f"{cause.message}; rolling back", warning=True)
        await self._run.undo.run()
        await self.let_go()
        return self._outcome

    async def let_go(self) -> None:
        """What is left to do at the source, after a success as after a rollback."""
        if self._about:
            await step(steps.TIDY_SOURCE, self._about, "Remove what is temporary at the source")
            await step(steps.RELEASE_SOURCE, self._about, "Release the claim on the source")

    async def _restore_source(self, about: Planned) -> None:
        name = about.plan.vm.name
        summary = f"Power {name} on, if we powered it off"
        if outcome := await step(steps.RESTORE_SOURCE, about, summary):
            self._outcome.append(outcome)

    async def _remove_volumes(self, about: Planned) -> None:
        if kept := await step(steps.REMOVE_VOLUMES, about, "Remove volumes that were never used"):
            self._outcome.append(f"the new VM had started, so these are kept: {', '.join(kept)}")

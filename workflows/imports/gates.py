"""Waiting for people, who answer by editing the import or by signalling its run."""

from wherry.contracts import imports as contracts
from wherry.contracts.imports import HoldInput, ImportInput, ResolvedImport
from wherry.contracts.signals import AMEND_SPEC, APPROVAL, RELEASE, AmendSpecInput
from wherry.resources.imports import AT_GATE_REASON, Hold, ImportPhase, held_reason
from wherry.resources.objects import Object
from workflows.common.activity import run_activity
from workflows.common.base import BaseWorkflow
from workflows.common.cancellation import wait_unless


class Gates:
    def __init__(self, run: BaseWorkflow) -> None:
        self._run = run
        self.approved = False
        self.released = False
        self._holding = True

    async def enter(self, resolved: ResolvedImport) -> tuple[ResolvedImport, bool]:
        """Wait until the source may be shut down. Also returns whether that took a while."""
        fields = {"importStatus": ImportPhase.VALID, "importConditions": None}
        await self._run.report(AT_GATE_REASON, f"{resolved.vm.name} is at the gate", fields)
        signalled = False
        while True:
            if self.approved:
                self.approved = False
                await self._record(APPROVAL)
                gate = resolved.spec.gate.model_copy(update={"approved": True})
                resolved = _amended(resolved, gate=gate)
            request = ImportInput(owner=self._run.owner, resolved=resolved)
            waiting = run_activity(contracts.WAIT_AT_GATE, request, "Wait at the gate")
            if (waited := await wait_unless(lambda: self.approved, waiting)) is not None:
                return resolved, waited or signalled
            signalled = True

    async def hold(
        self, resolved: ResolvedImport, point: Hold, fields: Object | None = None
    ) -> None:
        """Stay, able to roll back, for as long as `spec.hold` says."""
        if not (self._holding and resolved.spec.holds(point)):
            return
        await self._run.report(held_reason(point), f"{resolved.target} is held", fields)
        holding = HoldInput(owner=self._run.owner, resolved=resolved, point=point)
        waiting = run_activity(contracts.WAIT_FOR_RELEASE, holding, f"Hold {resolved.target}")
        again = await wait_unless(lambda: self.released, waiting)
        if again is None:
            await self._record(RELEASE)
        self._holding = bool(again)
        await self._run.report("Released", f"{resolved.target} goes on")

    async def _record(self, patch: Object) -> None:
        if owner := self._run.owner:
            await run_activity(
                AMEND_SPEC, AmendSpecInput(owner=owner, patch=patch), "Record the signal"
            )


def _amended(resolved: ResolvedImport, **fields: object) -> ResolvedImport:
    return resolved.model_copy(update={"spec": resolved.spec.model_copy(update=fields)})

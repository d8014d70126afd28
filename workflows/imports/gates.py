"""Waiting for people, who answer by editing the import or by signalling its run."""

from wherry.contracts import imports as steps
from wherry.contracts.imports import Holding, Plan, Planned
from wherry.contracts.signals import AMEND_SPEC, APPROVAL, RELEASE, Amendment
from wherry.resources.imports import AT_GATE_REASON, Hold, ImportPhase, held_reason
from wherry.resources.objects import Object
from workflows.common.activity import step
from workflows.common.base import Lifecycle
from workflows.common.cancellation import unless


class Gates:
    def __init__(self, run: Lifecycle) -> None:
        self._run = run
        self.approved = False
        self.released = False
        self._holding = True

    async def enter(self, plan: Plan) -> tuple[Plan, bool]:
        """Wait until the source may be shut down. Also returns whether that took a while."""
        fields = {"importStatus": ImportPhase.VALID, "importConditions": None}
        await self._run.report(AT_GATE_REASON, f"{plan.vm.name} is at the gate", fields)
        signalled = False
        while True:
            if self.approved:
                self.approved = False
                await self._record(APPROVAL)
                gate = plan.spec.gate.model_copy(update={"approved": True})
                plan = _amended(plan, gate=gate)
            about = Planned(owner=self._run.owner, plan=plan)
            waiting = step(steps.AWAIT_GATE, about, "Wait at the gate")
            if (waited := await unless(lambda: self.approved, waiting)) is not None:
                return plan, waited or signalled
            signalled = True

    async def hold(self, plan: Plan, point: Hold, fields: Object | None = None) -> None:
        """Stay, able to roll back, for as long as `spec.hold` says."""
        if not (self._holding and plan.spec.holds(point)):
            return
        await self._run.report(held_reason(point), f"{plan.target} is held", fields)
        holding = Holding(owner=self._run.owner, plan=plan, point=point)
        waiting = step(steps.AWAIT_RELEASE, holding, f"Hold {plan.target}")
        again = await unless(lambda: self.released, waiting)
        if again is None:
            await self._record(RELEASE)
        self._holding = bool(again)
        await self._run.report("Released", f"{plan.target} goes on")

    async def _record(self, patch: Object) -> None:
        if owner := self._run.owner:
            await step(AMEND_SPEC, Amendment(owner=owner, patch=patch), "Record the signal")


def _amended(plan: Plan, **fields: object) -> Plan:
    return plan.model_copy(update={"spec": plan.spec.model_copy(update=fields)})

"""A plan's runbook: watch its imports, make the next move, and repeat.

All that it knows is in the cluster, so a run may be terminated or continued as new at any turn.
"""

import asyncio

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from wherry.contracts.plans import (
    MAKE_MOVE,
    RUN_PLAN,
    WATCH_PLAN,
    Move,
    PlanRequest,
    PlanResult,
    Setback,
    Standing,
    Watching,
)
from wherry.contracts.signals import AMEND_SPEC, APPROVAL, APPROVE_SIGNAL, CANCELLATION, Amendment
from wherry.resources.objects import FINALIZER, Object
from wherry.util.units import human_size
from workflows.common.activity import step
from workflows.common.base import Lifecycle
from workflows.common.cancellation import regardless, unless
from workflows.common.failures import describe, failure

_PAUSE_AFTER_SETBACK = 2


@workflow.defn(name=RUN_PLAN.name)
class RunImportPlan(Lifecycle):
    @workflow.init
    def __init__(self, request: PlanRequest) -> None:
        super().__init__()
        self.owner = self.plan = request.owner
        self.setback = request.setback
        self.standing = Standing()
        self.amendments: list[Object] = []
        self.waves: set[str] = set()

    @workflow.run
    async def run(self, request: PlanRequest) -> PlanResult:
        opened = False
        while self.standing.state == "Reconciling" or self.amendments:
            try:
                if not opened:
                    await self.change_finalizers(add=[FINALIZER])
                    opened = True
                await self._turn()
            except asyncio.CancelledError:
                self.amendments.append(CANCELLATION)
            # A run for each wave, or less if the wave is long.
            long = len(self.waves) > 1 or workflow.info().is_continue_as_new_suggested()
            if long and not self.amendments and self.standing.state == "Reconciling":
                workflow.continue_as_new(PlanRequest(owner=self.plan, setback=self.setback))
        await regardless(self.change_finalizers(remove=[FINALIZER]))
        if self.standing.state == "Stalled":
            raise failure(self.standing.reason, self.standing.message)
        return PlanResult(reason=self.standing.reason, total=self.standing.total)

    async def _turn(self) -> None:
        while self.amendments:
            amendment = Amendment(owner=self.plan, patch=self.amendments[0])
            await step(AMEND_SPEC, amendment, "Record the request in the plan")
            self.amendments.pop(0)
        last = self.standing
        watching = Watching(owner=self.plan, setback=self.setback, known=last.message)
        wait = step(WATCH_PLAN, watching, "Wait for the next move")
        if (now := await unless(lambda: bool(self.amendments), wait)) is None:
            return
        if (now.message, now.generation) != (last.message, last.generation):
            await self.report(now.reason, now.message, state=now.state, generation=now.generation)
        self.standing = now
        self.waves |= {now.wave} if now.wave else set()
        self.show()
        if now.action:
            await self._move(Move(owner=self.plan, setback=self.setback, action=now.action))

    async def _move(self, move: Move) -> None:
        try:
            await step(MAKE_MOVE, move, f"{move.action} {self.standing.subject}")
        except ApplicationError as error:
            # Not the end yet: imports that are under way must be seen through.
            self.setback = Setback(**dict(describe(error)), generation=self.standing.generation)
            await workflow.sleep(_PAUSE_AFTER_SETBACK)

    @workflow.signal(name=APPROVE_SIGNAL, description="Let the plan's VMs be shut down")
    def approve(self) -> None:
        if APPROVAL not in self.amendments:
            self.amendments.append(APPROVAL)

    def details(self) -> list[str]:
        total = self.standing.total
        return [
            f"- {total.vms} VMs, {human_size(total.bytes)} to copy",
            f"- {total.succeeded} moved, {total.importing} under way, {total.failed} failed",
        ]

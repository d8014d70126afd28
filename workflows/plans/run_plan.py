"""A plan's runbook: watch its imports, make the next move, and repeat.

All that it knows is in the cluster, so a run may be terminated or continued as new at any turn.
"""

import asyncio

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from wherry.contracts.plans import (
    ADVANCE_PLAN,
    RUN_PLAN,
    WATCH_PLAN,
    AdvancePlanInput,
    FailedAction,
    PlanProgress,
    PlanRequest,
    PlanResult,
    WatchPlanInput,
)
from wherry.contracts.signals import (
    AMEND_SPEC,
    APPROVAL,
    APPROVE_SIGNAL,
    CANCELLATION,
    AmendSpecInput,
)
from wherry.resources.imports import ROLLED_BACK_REASON
from wherry.resources.objects import FINALIZER, Object
from workflows.common import patches
from workflows.common.activity import run_activity
from workflows.common.base import BaseWorkflow
from workflows.common.cancellation import shield_ignoring_cancel, wait_unless
from workflows.common.failures import failure, failure_of
from workflows.plans.details import details_of, in_words

_PAUSE_AFTER_SETBACK = 2


@workflow.defn(name=RUN_PLAN.name)
class RunImportPlan(BaseWorkflow):
    @workflow.init
    def __init__(self, request: PlanRequest) -> None:
        super().__init__()
        self.owner = self.plan = request.owner
        self.failed_action = request.failed_action
        self.plan_progress = PlanProgress()
        self.amendments: list[Object] = []
        self.waves: set[str] = set()

    @workflow.run
    async def run(self, request: PlanRequest) -> PlanResult:
        opened = False
        while self.plan_progress.state == "Reconciling" or self.amendments:
            try:
                if not opened:
                    await self.change_finalizers(add=[FINALIZER])
                    opened = True
                await self._turn()
            except asyncio.CancelledError:
                self.amendments.append(CANCELLATION)
            long = workflow.info().is_continue_as_new_suggested() or (
                len(self.waves) > 1 and not patches.plan_keeps_its_run()
            )
            if long and not self.amendments and self.plan_progress.state == "Reconciling":
                workflow.continue_as_new(
                    PlanRequest(owner=self.plan, failed_action=self.failed_action)
                )
        await shield_ignoring_cancel(self.change_finalizers(remove=[FINALIZER]))
        end = self.plan_progress
        # A rollback that has done as it was asked is not shown in red.
        if end.state == "Stalled" and end.reason != ROLLED_BACK_REASON:
            raise failure(end.reason, f"{end.message} ({in_words(end.total)})")
        return PlanResult(reason=end.reason, total=end.total, message=end.message, waves=end.waves)

    async def _turn(self) -> None:
        while self.amendments:
            amendment = AmendSpecInput(owner=self.plan, patch=self.amendments[0])
            await run_activity(AMEND_SPEC, amendment, "Record the request in the plan")
            self.amendments.pop(0)
        last = self.plan_progress
        watching = WatchPlanInput(
            owner=self.plan, failed_action=self.failed_action, known=last.message, page=last.page
        )
        summary = f"{last.total.succeeded}/{last.total.vms} moved: {last.message}"
        wait = run_activity(WATCH_PLAN, watching, summary if last.total.vms else "Look at the plan")
        if (now := await wait_unless(lambda: bool(self.amendments), wait)) is None:
            return
        if (now.message, now.generation) != (last.message, last.generation):
            await self.report(now.reason, now.message, state=now.state, generation=now.generation)
        self.plan_progress = now
        self.waves |= {now.wave} if now.wave else set()
        self.show()
        if now.action:
            await self._move(
                AdvancePlanInput(
                    owner=self.plan, failed_action=self.failed_action, action=now.action
                )
            )

    async def _move(self, move: AdvancePlanInput) -> None:
        try:
            await run_activity(ADVANCE_PLAN, move, f"{move.action} {self.plan_progress.subject}")
        except ApplicationError as error:
            # Not the end yet: imports that are under way must be seen through.
            self.failed_action = FailedAction(
                **dict(failure_of(error)), generation=self.plan_progress.generation
            )
            await workflow.sleep(_PAUSE_AFTER_SETBACK)

    @workflow.signal(name=APPROVE_SIGNAL, description="Let the plan's VMs be shut down")
    def approve(self) -> None:
        if APPROVAL not in self.amendments:
            self.amendments.append(APPROVAL)

    def details(self) -> list[str]:
        return details_of(self.plan, self.plan_progress, workflow.info().namespace)

"""The runbook that takes a finished import back to its source."""

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from wherry.contracts import rollback as contracts
from wherry.contracts.base import Owned
from wherry.contracts.rollback import Headway, RollbackRequest, RollbackResult
from wherry.resources.imports import ROLLED_BACK_REASON, ROLLING_BACK_REASON
from workflows.common.activity import run_activity
from workflows.common.cancellation import shield_ignoring_cancel
from workflows.common.converging import ConvergingWorkflow
from workflows.common.failures import failure, failure_of

_STEPS = {
    step.name: (step, summary)
    for step, summary in (
        (contracts.HALT_TARGET, "Halt the new VM, and see its instance gone"),
        (contracts.START_SOURCE, "Start the source VM, and see it running"),
        (contracts.DELETE_TARGET, "Delete the new VM, and keep its volumes"),
        (contracts.RESTART_TARGET, "Start the new VM again, since the source cannot take over"),
        (contracts.REPORT_ROLLBACK, "Look at both VMs, and say how they are left"),
    )
}


@workflow.defn(name=contracts.ROLL_BACK_IMPORT.name)
class RollBackImport(ConvergingWorkflow):
    """It has no `owner`: the activities write the import's status, as the journal allows them."""

    def __init__(self) -> None:
        super().__init__()
        self._end = Headway()

    @workflow.run
    async def run(self, request: RollbackRequest) -> RollbackResult:
        # A rollback that stopped halfway would leave both VMs off, so no cancel stops it.
        await self.converge(request, lambda: shield_ignoring_cancel(self._attempt(request)))
        if cause := self._end.failure:
            raise failure(cause.reason, cause.message)
        return self._end.result or RollbackResult(
            outcome="NothingToDo", message="the import asks for no rollback"
        )

    async def _attempt(self, request: RollbackRequest) -> None:
        """check -> halt the new VM -> start the source -> delete the new VM -> report.

        Each step looks at both VMs and names the next, so one whose work is done is left out.
        """
        owned = Owned(owner=request.owner)
        headway = await self._check(request)
        while headway.next:
            step, summary = _STEPS[headway.next]
            await self.report(ROLLING_BACK_REASON, summary)
            headway = await run_activity(step, owned, summary)
        await run_activity(contracts.CLOSE_ROLLBACK, owned, "Unlock, and delete the journal")
        if headway.result:
            self._end = headway
            await self.report(ROLLED_BACK_REASON, headway.result.message, state="Ready")
        elif headway.failure:
            self._end = headway
            await self.report(headway.failure.reason, headway.failure.message, state="Stalled")

    async def _check(self, request: RollbackRequest) -> Headway:
        summary = "Check that the source VM can take over, and claim it"
        await self.report("Checking", summary)
        try:
            return await run_activity(contracts.CHECK_ROLLBACK, request, summary)
        except ApplicationError as error:
            return Headway(failure=failure_of(error))

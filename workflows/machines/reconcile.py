"""A machine that has a custom resource."""

from contextlib import suppress

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from wherry.contracts import machines as contracts
from wherry.contracts.base import Failure
from wherry.contracts.machines import MachineAssessment, MachineOutcome, MachineRequest
from workflows.common.activity import run_activity
from workflows.machines.base import MachineWorkflow


@workflow.defn(name=contracts.RECONCILE_MACHINE.name)
class ReconcileMachine(MachineWorkflow):
    """Makes a custom resource true, and exits."""

    @workflow.run
    async def run(self, request: MachineRequest) -> None:
        self._begin(request, owned=True)
        # Every activity survives a kill, so a change may also cut one short.
        await self.converge(
            request, lambda: self.unless_changed(self._reconcile_with_backoff(request))
        )

    async def _reconcile_with_backoff(self, request: MachineRequest) -> None:
        version: str | None = None

        async def attempt() -> None:
            nonlocal version
            self.request, version = request, None
            assessment = await self._examine()
            version = assessment.version
            await self._act(assessment)

        async def stall(problem: Failure) -> None:
            await self.report(problem.reason, problem.message, state="Stalled")
            outcome = MachineOutcome(
                owner=request.owner, state="Stalled", version=version, **dict(problem)
            )
            with suppress(ApplicationError):
                await run_activity(contracts.PUBLISH_MACHINE, outcome, f"Report {problem.reason}")

        await self.keep_trying(attempt, stall, final=contracts.NEEDS_EDIT)

    async def _act(self, assessment: MachineAssessment) -> None:
        if assessment.action in ("delete", "replace"):
            await run_activity(contracts.VACATE_MACHINE, self.request, "Move the workload off")
            await self._destroy()
        if assessment.action == "replace":
            self.changed()  # The next pass finds no VM, and creates one.
            return
        if assessment.action in ("delete", "release"):
            await run_activity(contracts.RELEASE_MACHINE, self.request, "Let the object go")
        if assessment.action == "create":
            await self._create()
        if assessment.action in ("create", "update"):
            await self._configure()
        if assessment.action in ("create", "update", "observe"):
            outcome = MachineOutcome(**dict(self.request), version=assessment.version)
            await run_activity(contracts.PUBLISH_MACHINE, outcome, "Report the VM's state")
        await self.report("Ready", "nothing is left to do", state="Ready")

"""A machine that has a custom resource."""

from contextlib import suppress

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from wherry.contracts import machines as m
from wherry.contracts.machines import MachineRequest, News, Situation
from workflows.common.activity import step
from workflows.common.failures import describe
from workflows.machines.base import MachineWorkflow

_FIRST_PAUSE, _LONGEST_PAUSE = 5, 600


@workflow.defn(name=m.RECONCILE_MACHINE.name)
class ReconcileMachine(MachineWorkflow):
    """Makes a custom resource true, and exits."""

    @workflow.run
    async def run(self, request: MachineRequest) -> None:
        self._begin(request, owned=True)
        # Every step survives a kill, so a change may also cut one short.
        await self.converge(request, lambda: self.unless_changed(self._persevere(request)))

    async def _persevere(self, request: MachineRequest) -> None:
        pause = _FIRST_PAUSE
        while True:
            self.request, version = request, None
            try:
                situation = await self._examine()
                version = situation.version
                return await self._act(situation)
            except ApplicationError as error:
                problem = describe(error)
                final = problem.reason in m.NEEDS_EDIT
                await self.report(problem.reason, problem.message, state="Stalled")
                news = News(owner=request.owner, state="Stalled", version=version, **dict(problem))
                with suppress(ApplicationError):
                    await step(m.PUBLISH, news, f"Report {problem.reason}")
                if final:
                    raise
            await workflow.sleep(pause, summary="Pause before trying again")
            pause = min(pause * 2, _LONGEST_PAUSE)
            if workflow.info().is_continue_as_new_suggested():
                return self.changed()

    async def _act(self, situation: Situation) -> None:
        if situation.action == "delete":
            await step(m.VACATE, self.request, "Move the workload off")
            await self._destroy()
        if situation.action in ("delete", "release"):
            await step(m.RELEASE, self.request, "Let the object go")
        if situation.action == "create":
            await self._create()
        if situation.action in ("create", "update"):
            await self._configure()
        if situation.action in ("create", "update", "observe"):
            news = News(**dict(self.request), version=situation.version)
            await step(m.PUBLISH, news, "Report the VM's state")
        await self.report("Ready", "nothing is left to do", state="Ready")

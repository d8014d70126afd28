"""A machine's life, on any provider."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from typing import Any

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from wherry.contracts import machines as m
from wherry.contracts.machines import MachineRequest, News, Situation, Vm
from workflows.lifecycle import Converging, describe
from workflows.steps import failure, regardless, step

_FIRST_PAUSE, _LONGEST_PAUSE = 5, 600


class _MachineRun(Converging):
    """The steps write the owner's status in its own dialect, so `report` tells only Temporal."""

    request: MachineRequest

    def _learn(self, **facts: Any) -> None:
        self.request = self.request.model_copy(update=facts)

    async def _examine(self) -> Situation:
        found = await step(m.EXAMINE, self.request, "Look at the machine and its VM")
        self._learn(vm_id=found.vm_id, reservation=found.spent)
        return found

    async def _create(self) -> None:
        await self.report("Creating", "creating the VM")
        while not self.request.vm_id:
            self._learn(reservation=await step(m.RESERVE, self.request, "Reserve an id"))
            self._learn(vm_id=await step(m.CREATE_VM, self.request, "Create the VM") or None)

    async def _configure(self) -> None:
        await self.report("Configuring", f"configuring VM {self.request.vm_id}")
        await step(m.CONFIGURE_VM, self.request, "Configure and start the VM")

    async def _destroy(self) -> None:
        await self.report("Deleting", "deleting the VM")
        await step(m.DESTROY_VM, self.request, "Delete the VM")

    def _begin(self, request: MachineRequest, *, owned: bool) -> None:
        if owned != (request.owner is not None):
            needed = "owner" if owned else "machine"
            raise failure("BadInput", f"{workflow.info().workflow_type} needs the field {needed}")
        self.request = request


@workflow.defn(name=m.RECONCILE_MACHINE.name)
class ReconcileMachine(_MachineRun):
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


@workflow.defn(name=m.CREATE_MACHINE.name)
class CreateMachine(_MachineRun):
    """Creates a VM that has no custom resource, or updates the one with the same key."""

    @workflow.run
    async def run(self, request: MachineRequest) -> Vm:
        self._begin(request, owned=False)
        try:
            if (await self._examine()).action == "create":
                self.undo.push(self._take_back)
                await self._create()
            await self._configure()
            vm = await self._hand_over()
        except (ApplicationError, asyncio.CancelledError):
            await self.undo.run()
            raise
        await self.report("Ready", f"VM {vm.id} is {vm.state}", state="Ready")
        return vm

    async def _hand_over(self) -> Vm:
        """Once this has begun, no cancel takes the VM back."""
        if not workflow.patched("hand-over"):
            return await step(m.DESCRIBE_VM, self.request, "Describe the VM")
        # Not local: a cancel would fail its workflow task, and the run would forget that it ran.
        recorded = replace(m.DESCRIBE_VM, quick=False)
        return await regardless(step(recorded, self.request, "Hand the VM over"))

    async def _take_back(self) -> None:
        """Like every undo, it does not give up: the VM would be left with nobody knowing."""
        self._learn(undoing=True)
        while True:
            try:
                return await self._destroy()
            except ApplicationError as error:
                await self.report(describe(error).reason, f"{error.message}; retrying")
            await workflow.sleep(_LONGEST_PAUSE / 10, summary="Pause before trying again")


@workflow.defn(name=m.DELETE_MACHINE.name)
class DeleteMachine(_MachineRun):
    """Deletes the VM that CreateMachine made for the same key, if there is one."""

    @workflow.run
    async def run(self, request: MachineRequest) -> None:
        self._begin(request, owned=False)
        await self._destroy()
        await self.report("Deleted", "the VM is gone", state="Ready")


@workflow.defn(name=m.SURVEY_MACHINES.name)
class SurveyMachines:
    """Started by a Schedule: finds the machines that have drifted, and wakes only those."""

    @workflow.run
    async def run(self, request: m.SurveyRequest) -> m.SurveyResult:
        return await step(m.SURVEY, request, f"List the VMs on {request.provider}")


@workflow.defn(name=m.TEND_CONNECTION.name)
class TendConnection(Converging):
    """Keeps a connection's status true, and keeps it for as long as machines need it."""

    @workflow.run
    async def run(self, request: m.ConnectionRequest) -> None:
        summary = f"Check {request.owner}"
        await self.converge(request, lambda: step(m.CHECK_CONNECTION, request, summary))

"""A machine that a program asks for, with no custom resource."""

import asyncio
from dataclasses import replace

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from wherry.contracts import machines as m
from wherry.contracts.machines import MachineRequest, Vm
from workflows.common.activity import step
from workflows.common.cancellation import regardless
from workflows.common.failures import describe
from workflows.machines.base import MachineWorkflow

_UNDO_PAUSE = 60


@workflow.defn(name=m.CREATE_MACHINE.name)
class CreateMachine(MachineWorkflow):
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
            await workflow.sleep(_UNDO_PAUSE, summary="Pause before trying again")


@workflow.defn(name=m.DELETE_MACHINE.name)
class DeleteMachine(MachineWorkflow):
    """Deletes the VM that CreateMachine made for the same key, if there is one."""

    @workflow.run
    async def run(self, request: MachineRequest) -> None:
        self._begin(request, owned=False)
        await self._destroy()
        await self.report("Deleted", "the VM is gone", state="Ready")

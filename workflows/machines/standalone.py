"""A machine that a program asks for, with no custom resource."""

import asyncio
from dataclasses import replace

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from wherry.contracts import machines as contracts
from wherry.contracts.machines import MachineRequest, Vm
from workflows.common import patches
from workflows.common.activity import run_activity
from workflows.common.cancellation import shield_ignoring_cancel
from workflows.common.failures import failure_of
from workflows.machines.base import MachineWorkflow

_UNDO_PAUSE = 60


@workflow.defn(name=contracts.CREATE_MACHINE.name)
class CreateMachine(MachineWorkflow):
    """Creates a VM that has no custom resource, or updates the one with the same key."""

    @workflow.run
    async def run(self, request: MachineRequest) -> Vm:
        self._begin(request, owned=False)
        try:
            if (await self._examine()).action == "create":
                self.undo.push(self._undo_creation)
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
        if not patches.machine_is_handed_over():
            return await run_activity(contracts.DESCRIBE_VM, self.request, "Describe the VM")
        # Not local: a cancel would fail its workflow task, and the run would forget that it ran.
        recorded = replace(contracts.DESCRIBE_VM, local_first=False)
        return await shield_ignoring_cancel(
            run_activity(recorded, self.request, "Hand the VM over")
        )

    async def _undo_creation(self) -> None:
        """Like every undo, it does not give up: the VM would be left with nobody knowing."""
        self._update_request(undoing=True)
        while True:
            try:
                return await self._destroy()
            except ApplicationError as error:
                await self.report(failure_of(error).reason, f"{error.message}; retrying")
            await workflow.sleep(_UNDO_PAUSE, summary="Pause before trying again")


@workflow.defn(name=contracts.DELETE_MACHINE.name)
class DeleteMachine(MachineWorkflow):
    """Deletes the VM that CreateMachine made for the same key, if there is one."""

    @workflow.run
    async def run(self, request: MachineRequest) -> None:
        self._begin(request, owned=False)
        await self._destroy()
        await self.report("Deleted", "the VM is gone", state="Ready")

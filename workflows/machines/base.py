"""What the workflows of one machine share."""

from typing import Any

from temporalio import workflow

from wherry.contracts import machines as m
from wherry.contracts.machines import MachineRequest, Situation
from workflows.common.activity import step
from workflows.common.converging import Converging
from workflows.common.failures import failure


class MachineWorkflow(Converging):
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

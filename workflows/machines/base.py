"""What the workflows of one machine share."""

from typing import Any

from temporalio import workflow

from wherry.contracts import machines as contracts
from wherry.contracts.machines import MachineAssessment, MachineRequest
from workflows.common.activity import run_activity
from workflows.common.converging import ConvergingWorkflow
from workflows.common.failures import failure


class MachineWorkflow(ConvergingWorkflow):
    """Activities write the owner's status in its own words, so `report` tells only Temporal."""

    request: MachineRequest

    def _update_request(self, **facts: Any) -> None:
        self.request = self.request.model_copy(update=facts)

    async def _examine(self) -> MachineAssessment:
        found = await run_activity(
            contracts.EXAMINE_MACHINE, self.request, "Look at the machine and its VM"
        )
        self._update_request(vm_id=found.vm_id, reservation=found.used_reservation)
        return found

    async def _create(self) -> None:
        await self.report("Creating", "creating the VM")
        while not self.request.vm_id:
            self._update_request(
                reservation=await run_activity(contracts.RESERVE_VM, self.request, "Reserve an id")
            )
            self._update_request(
                vm_id=await run_activity(contracts.CREATE_VM, self.request, "Create the VM") or None
            )

    async def _configure(self) -> None:
        await self.report("Configuring", f"configuring VM {self.request.vm_id}")
        await run_activity(contracts.CONFIGURE_VM, self.request, "Configure and start the VM")

    async def _destroy(self) -> None:
        await self.report("Deleting", "deleting the VM")
        await run_activity(contracts.DESTROY_VM, self.request, "Delete the VM")

    def _begin(self, request: MachineRequest, *, owned: bool) -> None:
        if owned != (request.owner is not None):
            needed = "owner" if owned else "machine"
            raise failure("BadInput", f"{workflow.info().workflow_type} needs the field {needed}")
        self.request = request

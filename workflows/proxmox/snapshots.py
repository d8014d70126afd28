"""One snapshot, with a custom resource or without."""

from temporalio import workflow

from wherry.contracts import proxmox as contracts
from wherry.contracts.base import Failure
from wherry.contracts.proxmox import ObjectRequest, Snapshot, SnapshotRequest
from wherry.resources.objects import Object
from workflows.common.activity import run_activity
from workflows.common.base import BaseWorkflow
from workflows.proxmox.base import ObjectWorkflow


@workflow.defn(name=contracts.RECONCILE_SNAPSHOT.name)
class ReconcileSnapshot(ObjectWorkflow):
    """Takes the snapshot of a VirtualMachineSnapshot, once."""

    @workflow.run
    async def run(self, request: ObjectRequest) -> None:
        await self.reconcile(request)

    async def apply(self, request: ObjectRequest) -> None:
        await run_activity(contracts.TAKE_SNAPSHOT, request, "Take the snapshot")

    async def remove(self, request: ObjectRequest) -> None:
        await run_activity(contracts.REMOVE_SNAPSHOT, request, "Delete the snapshot")

    def failure_fields(self, problem: Failure) -> Object:
        return {"errorMessage": problem.message}


@workflow.defn(name=contracts.SNAPSHOT_MACHINE.name)
class SnapshotMachine(BaseWorkflow):
    """Takes a snapshot of a VM that CreateMachine made, unless it has already taken that one."""

    @workflow.run
    async def run(self, request: SnapshotRequest) -> Snapshot:
        taken = await run_activity(contracts.SNAPSHOT_VM, request, f"Take {request.name}")
        await self.report("Ready", f"VM {taken.vm_id} has snapshot {taken.name}", state="Ready")
        return taken

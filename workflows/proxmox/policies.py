"""A VirtualMachineSnapshotPolicy: its Schedule, and what happens at each tick."""

from temporalio import workflow

from wherry.contracts import proxmox as contracts
from wherry.contracts.proxmox import ObjectRequest, PolicyTick
from workflows.common.activity import run_activity
from workflows.proxmox.base import ObjectWorkflow


@workflow.defn(name=contracts.RECONCILE_POLICY.name)
class ReconcileSnapshotPolicy(ObjectWorkflow):
    """Keeps the policy's Temporal Schedule, and exits."""

    @workflow.run
    async def run(self, request: ObjectRequest) -> None:
        await self.reconcile(request)

    async def apply(self, request: ObjectRequest) -> None:
        await run_activity(contracts.SCHEDULE_POLICY, request, "Create or update the Schedule")

    async def remove(self, request: ObjectRequest) -> None:
        await run_activity(contracts.UNSCHEDULE_POLICY, request, "Delete the Schedule")


@workflow.defn(name=contracts.RUN_POLICY.name)
class RunSnapshotPolicy:
    """Started by the Schedule. Each snapshot is an object with runs of its own."""

    @workflow.run
    async def run(self, request: ObjectRequest) -> None:
        tick = PolicyTick(owner=request.owner, time=workflow.now())
        await run_activity(contracts.REQUEST_SNAPSHOTS, tick, "Ask for a snapshot of each machine")
        await run_activity(contracts.AWAIT_SNAPSHOTS, tick, "Wait for the snapshots")
        await run_activity(contracts.PRUNE_SNAPSHOTS, tick, "Delete the oldest snapshots")

"""A VirtualMachineSet. Each member is a machine with runs of its own."""

from temporalio import workflow

from wherry.contracts import proxmox as contracts
from wherry.contracts.base import ActivityDef
from wherry.contracts.proxmox import ObjectRequest, SetProgress
from workflows.common.activity import run_activity
from workflows.common.cancellation import shield_deferring_cancel
from workflows.proxmox.base import ObjectWorkflow

# A pass lists every member. With pauses that grow with the set, each member costs the same.
_MEMBERS_FOR_A_SECOND_OF_PAUSE = 200
_LOOK_AGAIN_SECONDS = 60

_Pass = ActivityDef[ObjectRequest, SetProgress]


@workflow.defn(name=contracts.RECONCILE_SET.name)
class ReconcileMachineSet(ObjectWorkflow):
    """Makes one pass for each change to the set or to its members, until they are all ready."""

    @workflow.run
    async def run(self, request: ObjectRequest) -> None:
        await self.reconcile(request)

    async def apply(self, request: ObjectRequest) -> None:
        await self._repeat(contracts.SYNC_MEMBERS, request, "Create, update and delete members")

    async def remove(self, request: ObjectRequest) -> None:
        await self._repeat(contracts.REMOVE_MEMBERS, request, "Delete the members")

    async def _repeat(self, step: _Pass, request: ObjectRequest, summary: str) -> None:
        async def one_pass() -> SetProgress:
            progress = await run_activity(step, request, summary)
            if not progress.settled and progress.members:
                pause = progress.members / _MEMBERS_FOR_A_SECOND_OF_PAUSE
                await workflow.sleep(pause, summary="Let changes gather")
            return progress

        # Members signal all the time, and would never let a large set's pass end.
        if not (await shield_deferring_cancel(one_pass())).settled:
            await workflow.sleep(_LOOK_AGAIN_SECONDS, summary="Wait for the members")
            self.changed()

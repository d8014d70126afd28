"""Removing what a program has deployed. A Vino's own run does that when the Vino is deleted."""

from temporalio import workflow

from wherry.contracts import vino as contracts
from wherry.contracts.vino import VinoResult, VinoTarget
from wherry.contracts.vino_hosts import HostsInput
from workflows.common import patches
from workflows.common.activity import run_activity
from workflows.common.base import BaseWorkflow
from workflows.common.failures import failure
from workflows.vino import hosts

# Metal3 wipes each host first.
_DELETION_SECONDS = 3600


@workflow.defn(name=contracts.REMOVE_VINO.name)
class RemoveVino(BaseWorkflow):
    @workflow.run
    async def run(self, target: VinoTarget) -> VinoResult:
        await self.report("Removing", f"removing {target.path}")
        if patches.vino_removes_hosts():
            await self._remove_hosts(HostsInput(**dict(target), removing=True))
        result = await run_activity(
            contracts.DELETE_OBJECTS, target, "Delete the DaemonSet and ConfigMap"
        )
        await self.report("Removed", "; ".join(result.warnings) or "removed", state="Ready")
        return result

    async def _remove_hosts(self, request: HostsInput) -> None:
        began = workflow.now()
        while surplus := await hosts.remove(request):
            if surplus.in_use:
                raise failure(hosts.IN_USE, surplus.message)
            left = _DELETION_SECONDS - (workflow.now() - began).total_seconds()
            if left <= 0:
                raise failure("TimedOut", f"after {_DELETION_SECONDS} s, still {surplus.message}")
            await self.report("Removing", surplus.message)
            await hosts.await_deletion(request, left)

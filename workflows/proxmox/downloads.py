"""A StorageDownloadURL."""

from temporalio import workflow

from wherry.contracts import proxmox as contracts
from wherry.contracts.base import Failure
from wherry.contracts.proxmox import ObjectRequest
from wherry.resources.conditions import condition
from wherry.resources.objects import Object
from workflows.common.activity import run_activity
from workflows.proxmox.base import ObjectWorkflow


@workflow.defn(name=contracts.RECONCILE_DOWNLOAD.name)
class ReconcileDownload(ObjectWorkflow):
    """Has a node fetch a file into a storage, and exits."""

    @workflow.run
    async def run(self, request: ObjectRequest) -> None:
        await self.reconcile(request)

    async def apply(self, request: ObjectRequest) -> None:
        await run_activity(contracts.FETCH_FILE, request, "Download the file")

    async def remove(self, request: ObjectRequest) -> None:
        await run_activity(contracts.REMOVE_FILES, request, "Delete the file")

    def failure_fields(self, problem: Failure) -> Object:
        unavailable = condition("Available", False, problem.reason, problem.message)
        return {"status": None, "conditions": [unavailable]}

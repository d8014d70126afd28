"""A ProxmoxConnection's status and finalizer."""

from temporalio import workflow

from wherry.contracts import machines as contracts
from workflows.common.activity import run_activity
from workflows.common.converging import ConvergingWorkflow


@workflow.defn(name=contracts.TEND_CONNECTION.name)
class TendConnection(ConvergingWorkflow):
    """Keeps a connection's status true, and keeps it for as long as machines need it."""

    @workflow.run
    async def run(self, request: contracts.ConnectionRequest) -> None:
        summary = f"Check {request.owner}"
        await self.converge(
            request, lambda: run_activity(contracts.CHECK_CONNECTION, request, summary)
        )

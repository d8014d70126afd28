"""A ProxmoxConnection's status and finalizer."""

from temporalio import workflow

from wherry.contracts import machines as m
from workflows.common.activity import step
from workflows.common.converging import Converging


@workflow.defn(name=m.TEND_CONNECTION.name)
class TendConnection(Converging):
    """Keeps a connection's status true, and keeps it for as long as machines need it."""

    @workflow.run
    async def run(self, request: m.ConnectionRequest) -> None:
        summary = f"Check {request.owner}"
        await self.converge(request, lambda: step(m.CHECK_CONNECTION, request, summary))

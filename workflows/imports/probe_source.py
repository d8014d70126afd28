"""Keeps a source's status true."""

from temporalio import workflow

from wherry.contracts.sources import PROBE, PROBE_SOURCE, ProbeRequest
from workflows.common.activity import step
from workflows.common.converging import Converging


@workflow.defn(name=PROBE_SOURCE.name)
class ProbeSource(Converging):
    @workflow.run
    async def run(self, request: ProbeRequest) -> None:
        await self.converge(request, lambda: step(PROBE, request, f"Probe {request.owner}"))

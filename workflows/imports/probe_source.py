"""Keeps a source's status true."""

from temporalio import workflow

from wherry.contracts.sources import PROBE_SOURCE, PROBE_UNTIL_READY, ProbeRequest
from workflows.common.activity import run_activity
from workflows.common.converging import ConvergingWorkflow


@workflow.defn(name=PROBE_SOURCE.name)
class ProbeSource(ConvergingWorkflow):
    @workflow.run
    async def run(self, request: ProbeRequest) -> None:
        await self.converge(
            request, lambda: run_activity(PROBE_UNTIL_READY, request, f"Probe {request.owner}")
        )

"""The periodic check of all machines for drift."""

from temporalio import workflow

from wherry.contracts import machines as m
from workflows.common.activity import step


@workflow.defn(name=m.SURVEY_MACHINES.name)
class SurveyMachines:
    """Started by a Schedule: finds the machines that have drifted, and wakes only those."""

    @workflow.run
    async def run(self, request: m.SurveyRequest) -> m.SurveyResult:
        return await step(m.SURVEY, request, f"List the VMs on {request.provider}")

"""The periodic check of all machines for drift."""

from temporalio import workflow

from wherry.contracts import machines as contracts
from workflows.common.activity import run_activity


@workflow.defn(name=contracts.SURVEY_MACHINES.name)
class SurveyMachines:
    """Started by a Schedule: keeps finding the machines that have drifted, and wakes those."""

    @workflow.run
    async def run(self, request: contracts.SurveyRequest) -> contracts.SurveyResult:
        return await run_activity(
            contracts.SURVEY_VMS, request, f"List the VMs on {request.provider}"
        )

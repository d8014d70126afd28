"""Rolling back an import that has no status, by what Temporal remembers of it."""

import json

from temporalio.client import Client, WorkflowExecutionStatus

from wherry.client.run import Run, translated
from wherry.contracts.base import shortened
from wherry.contracts.imports import ImportRequest, ImportResult
from wherry.contracts.rollback import FinishedImport
from wherry.errors import Permanent
from wherry.resources.models import parse
from wherry.temporal.status import describe_run, status_of


def rollback_id(id: str) -> str:
    return shortened(f"rollback/{id}")


async def was_rolled_back(temporal: Client, id: str) -> bool:
    status = await status_of(temporal, rollback := rollback_id(id))
    if status in (None, WorkflowExecutionStatus.COMPLETED):
        return status is not None
    # A reset of a rollback that had completed fails, and takes nothing back.
    query = f"WorkflowId = {json.dumps(rollback, ensure_ascii=False)}"
    runs = temporal.list_workflows(f"{query} AND ExecutionStatus = 'Completed'")
    return await translated(anext(runs, None)) is not None


async def past_rollbacks(temporal: Client, id: str, again: bool) -> str:
    """An import names its volumes by its id, so a rollback's kept volumes use that id up."""
    while await was_rolled_back(temporal, id):
        following = shortened(f"{id}/again")
        if not (again or await status_of(temporal, following)):
            message = f"{id} was rolled back; pass again=True to import the VM anew"
            raise Permanent("RolledBack", message)
        id = following
    return id


async def finished_import(temporal: Client, run: Run[ImportResult]) -> FinishedImport:
    request = parse(ImportRequest, await run.request(), run.id)
    if request.owner:
        raise _mistake(f"{run.id} belongs to {request.owner}; roll that back by its name")
    # Before the result: should a later run come between the two, the rollback refuses.
    latest = await describe_run(temporal, run.id)
    if (status := (await run.describe()).status) == "Running":
        raise _mistake(f"{run.id} has not finished; cancel it instead")
    result = await run.result() if status == "Completed" else None
    if not (latest and result and result.name and result.outcome in ("Running", "Halted")):
        raise _mistake(f"{run.id} has moved no VM")
    return FinishedImport(
        workflow_id=run.id,
        run_id=latest.run_id,
        namespace=request.namespace,
        source_cluster=request.spec.source_cluster,
        virtual_machine_name=request.spec.virtual_machine_name,
        folder=request.spec.folder,
        target=result.name,
        origin=result.origin,
    )


def _mistake(message: str) -> Permanent:
    return Permanent("NotPossible", message)

"""The status with which an import ends."""

from wherry.contracts.base import Failure
from wherry.contracts.imports import ImportResult
from wherry.resources.imports import DRY_RUN_REASON, ImportStatusValue
from wherry.resources.objects import Object
from workflows.common.base import Reporter

_READY, _NO_MORE = "the instance is ready", "which does not show that its guest has booted"


async def report_success(reporter: Reporter, result: ImportResult, generation: int | None) -> None:
    """`generation` is the one that preflight checked. Editing a dry run starts a new one."""
    fields: Object = {"origin": result.origin.wire()} if result.origin else {}
    if result.outcome == "Running":
        fields |= {
            "importStatus": ImportStatusValue.RUNNING,
            "progress": "100%",
            "downtimeSeconds": result.downtime_seconds,
            "proved": [_READY, *result.proved] if result.proved else [f"{_READY}, {_NO_MORE}"],
        }
        message = "; ".join([f"{result.name} is running", *result.proved])
        await reporter.report("Running", message, fields, state="Ready")
    elif result.outcome == "Halted":
        message = f"{result.name} is imported and halted"
        fields |= {"progress": "100%", "proved": ["the VM exists, and has never been started"]}
        await reporter.report("Halted", message, fields, state="Ready")
    elif result.plan:
        message = f"{result.plan.vm.name} can be imported as {result.name}; see status.plan"
        fields = {"plan": result.plan.outline()}
        await reporter.report(DRY_RUN_REASON, message, fields, state="Ready", generation=generation)


async def report_refusal(
    reporter: Reporter, cause: Failure, left: list[str], generation: int | None
) -> None:
    """The source VM was not touched, so an edit after `generation` starts a new run."""
    await _report_stalled(reporter, ImportStatusValue.INVALID, cause, left, generation)


async def report_failure(reporter: Reporter, cause: Failure, left: list[str]) -> None:
    """`left` is what the rollback says about the state that things are left in."""
    await _report_stalled(reporter, ImportStatusValue.FAILED, cause, left, None)


async def _report_stalled(
    reporter: Reporter,
    phase: ImportStatusValue,
    cause: Failure,
    left: list[str],
    generation: int | None,
) -> None:
    message = "; ".join([cause.message, *left])
    fields = {"importStatus": phase, "downtimeSeconds": None}
    await reporter.report(cause.reason, message, fields, state="Stalled", generation=generation)

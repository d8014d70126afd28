"""The phase *check*: find everything that would spoil the import, while the VM still runs."""

from temporalio.exceptions import ApplicationError

from wherry.contracts import imports as contracts
from wherry.contracts.imports import (
    ImportInput,
    ImportRequest,
    ImportResult,
    PreflightResult,
    ResolvedImport,
)
from wherry.resources.findings import Finding, summary_of
from wherry.resources.imports import ImportStatusValue
from wherry.resources.objects import Object
from workflows.common.activity import run_activity
from workflows.common.base import Reporter
from workflows.common.failures import failure


class Preflight:
    def __init__(self, reporter: Reporter) -> None:
        self._report = reporter.report
        self.warnings: list[Finding] = []
        self.generation: int | None = None
        """That of the object whose spec was checked. A later edit calls for a new run."""

    async def check(self, request: ImportRequest) -> ResolvedImport:
        name = request.spec.virtual_machine_name
        await self._report("Preflight", f"checking {name}", {"importStatus": None, "plan": None})
        summary = f"Check that {name} can be imported"
        try:
            result = await run_activity(contracts.PREFLIGHT, request, summary)
        except ApplicationError as error:
            if error.details:
                self.generation = PreflightResult.model_validate(error.details[0]).generation
            raise
        self.generation = result.generation
        return await self._require_passed(result)

    async def check_again(self, request: ImportInput) -> ImportInput:
        summary = "Check again after the wait"
        result = await run_activity(contracts.PREFLIGHT_AGAIN, request, summary)
        return ImportInput(owner=request.owner, resolved=await self._require_passed(result))

    def dry_run_result(self, resolved: ResolvedImport) -> ImportResult:
        return ImportResult(
            outcome="DryRun",
            namespace=resolved.namespace,
            name=resolved.target,
            plan=resolved,
            warnings=self.warnings,
        )

    async def _require_passed(self, result: PreflightResult) -> ResolvedImport:
        fields: Object = {"findings": [finding.wire() for finding in result.findings] or None}
        if result.resolved is None:
            # From a worker of an older release, whose activity did not fail.
            reason, message = summary_of(result.findings)
            await self._report("PreflightFailed", message, fields, warning=True)
            raise failure(reason, message)
        self.warnings = result.findings
        fields |= {
            "importStatus": ImportStatusValue.VALID,
            "importedVirtualMachineName": result.resolved.target,
            "bytesToCopy": result.resolved.spool_bytes,
            "targetNamespace": result.resolved.own_namespace and result.resolved.namespace,
        }
        message = "; ".join(["preflight passed", *map(str, self.warnings)])
        await self._report("PreflightPassed", message, fields, warning=bool(self.warnings))
        return result.resolved

"""The phase *convert guest*, and the guest's part in *verify*. Each is only for those who ask."""

from wherry.contracts import guest as contracts
from wherry.contracts.imports import CopyInput, ImportInput
from wherry.resources.objects import Object
from workflows.common.activity import run_activity
from workflows.common.base import Reporter
from workflows.imports.preflight import Preflight
from workflows.imports.transfer import listed_disks, volume_state


class GuestPhases:
    def __init__(self, reporter: Reporter, preflight: Preflight) -> None:
        self._report, self._preflight = reporter.report, preflight

    async def try_conversion_pod(self, request: ImportInput) -> None:
        if request.resolved.spec.convert_guest:
            await run_activity(contracts.TRY_CONVERSION_POD, request, "Try the conversion pod")

    async def convert(self, request: CopyInput) -> CopyInput:
        """Returns the import with the manifest that suits the converted guest."""
        if not request.resolved.spec.convert_guest:
            return request
        await self._report("Converting", "converting the guest", _volumes(request, "converting"))
        converted = await run_activity(contracts.CONVERT_GUEST, request, "Convert the guest")
        request, status = (
            request.model_copy(update={"resolved": converted.resolved}),
            converted.status,
        )
        findings = status.findings or []
        self._preflight.warnings = list(dict.fromkeys(self._preflight.warnings + findings))
        fields = _volumes(request, "converted") | {"conversion": status.wire()}
        if findings:
            fields["findings"] = [finding.wire() for finding in self._preflight.warnings]
        message = "; ".join([status.summary, *map(str, findings)])
        await self._report("Converted", message, fields, warning=bool(findings))
        return request

    async def check(self, request: ImportInput) -> list[str]:
        """Returns what was proved."""
        if not request.resolved.spec.guest_check:
            return []
        await self._report("CheckingGuest", f"checking that {request.resolved.target} is up")
        return await run_activity(contracts.CHECK_GUEST, request, "Check that the guest is up")


def _volumes(request: ImportInput, state: str) -> Object:
    return {
        "diskImportStatus": listed_disks(request.resolved.disks, **volume_state(request, state))
    }

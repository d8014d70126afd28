"""The phases *create*, *start* and *verify*."""

from dataclasses import dataclass

from temporalio.exceptions import ApplicationError

from wherry.contracts import imports as contracts
from wherry.contracts.base import Failure
from wherry.contracts.imports import ConfirmInput, CopyInput, ImportInput, ImportResult
from wherry.resources.imports import ImportStatusValue
from workflows.common import patches
from workflows.common.activity import run_activity
from workflows.common.base import Reporter
from workflows.imports.gates import Gates
from workflows.imports.transfer import DiskTransfer


@dataclass
class TargetPhases:
    reporter: Reporter
    gates: Gates
    transfer: DiskTransfer

    async def create(self, request: CopyInput) -> None:
        """Make the new VM, halted, and let the next import have the export slot."""
        resolved, name = request.resolved, request.resolved.target
        summary = f"Create {resolved.namespace}/{name}, halted"
        await run_activity(contracts.CREATE_TARGET, request, summary)
        fields = {"importStatus": ImportStatusValue.CREATED, "newVirtualMachine": name}
        await self.reporter.report("Created", f"created VirtualMachine {name}", fields)
        await run_activity(contracts.RELEASE_EXPORT_SLOT, request, "Free the export slot")
        if resolved.spec.hold:
            # The rest of a wave may need the room.
            await self.transfer.release(request)

    async def start(self, request: CopyInput) -> None:
        spec = request.resolved.spec
        await self.gates.hold(request, "BeforeStart")
        if not spec.leave_halted:
            await run_activity(contracts.START_TARGET, request, f"Start {request.resolved.target}")
        elif spec.hold == "BeforeStart":
            # Here a copy that went stale during the hold can still be made anew.
            await _confirm(_to_confirm(request))

    async def wait_until_ready(self, request: ImportInput) -> ConfirmInput:
        await self.transfer.release(request)
        if not request.resolved.spec.leave_halted:
            summary = f"Wait for {request.resolved.target} to be ready"
            await run_activity(contracts.WAIT_FOR_TARGET, request, summary)
        return _to_confirm(request)

    async def if_up(self, request: ImportInput) -> ConfirmInput | None:
        """Like `wait_until_ready`, but it looks only once. None unless the new VM is running."""
        if not await _is_running(request):
            return None
        await self.transfer.release(request)
        return _to_confirm(request)

    async def discard_stale(self, request: CopyInput, why: Failure) -> None:
        await self.reporter.report(why.reason, f"{why.message}; copying again", warning=True)
        await run_activity(contracts.REMOVE_TARGET, request, "Remove the stale VM, if any")

    async def verify(self, request: ConfirmInput, downtime_seconds: int | None) -> ImportResult:
        """The last look at both VMs, after the last hold."""
        await self.gates.hold(request, "BeforeFinish", {"downtimeSeconds": downtime_seconds})
        is_running, origin = await _confirm(request), request.resolved.origin()
        message = f"{request.resolved.target} is {'running' if is_running else 'halted'}"
        if origin.identity:
            power = "was shut down" if origin.was_running else "was off already"
            message += f"; the source VM {power}, and is kept"
        return ImportResult(
            outcome="Running" if is_running else "Halted",
            namespace=request.resolved.namespace,
            name=request.resolved.target,
            downtime_seconds=downtime_seconds,
            message=message,
            origin=origin,
        )


def _to_confirm(request: ImportInput) -> ConfirmInput:
    # Once the new VM has been started, it has the newer data whatever the source does.
    is_unstarted = request.resolved.spec.leave_halted
    revision = request.disk_revision if isinstance(request, CopyInput) and is_unstarted else None
    return ConfirmInput(owner=request.owner, resolved=request.resolved, disk_revision=revision)


async def _confirm(request: ConfirmInput) -> bool:
    """Returns whether the new VM runs."""
    if not patches.import_confirms_target():
        return not request.resolved.spec.leave_halted
    summary = f"Look at {request.resolved.target} and its source"
    return await run_activity(contracts.CONFIRM_TARGET, request, summary)


async def _is_running(request: ImportInput) -> bool:
    spec = request.resolved.spec
    if spec.leave_halted:
        return False
    at_once = request.with_spec(timeouts=spec.timeouts.model_copy(update={"boot_seconds": 1}))
    try:
        return await _confirm(_to_confirm(at_once))
    except ApplicationError as error:
        if error.type == contracts.BOTH_RUNNING:
            raise
        return False

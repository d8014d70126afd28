"""Waiting for people, who answer by editing the import or by signalling its run."""

from wherry.contracts import imports as contracts
from wherry.contracts.imports import HoldInput, ImportInput
from wherry.contracts.signals import AMEND_SPEC, APPROVAL, RELEASE, AmendSpecInput, rehearsal_patch
from wherry.contracts.warm import RECORD_SIGNAL, SignalInput
from wherry.resources.imports import AT_GATE_REASON, Hold, ImportStatusValue, held_reason
from wherry.resources.objects import Object
from wherry.resources.warm import Rehearsal
from workflows.common.activity import run_activity
from workflows.common.base import Reporter
from workflows.common.cancellation import wait_unless


class Gates:
    def __init__(self, reporter: Reporter) -> None:
        self._report = reporter.report
        self._approve_signalled = self._release_signalled = False
        self._holds_are_over = False
        self._rehearsal_signalled: Rehearsal | None = None

    @property
    def has_signals(self) -> bool:
        return self._approve_signalled or self._rehearsal_signalled is not None

    def approve(self) -> None:
        self._approve_signalled = True

    def lift_hold(self) -> None:
        self._release_signalled = True

    def rehearse(self, rehearsal: Rehearsal) -> None:
        self._rehearsal_signalled = rehearsal

    def forget_signals(self) -> None:
        """An approval that came during a cutover was not meant for the next."""
        self._approve_signalled, self._rehearsal_signalled = False, None

    async def record_signals(self, request: ImportInput) -> ImportInput:
        if self._approve_signalled:
            self._approve_signalled = False
            await _record_signal(request, APPROVAL)
            gate = request.resolved.spec.gate.model_copy(update={"approved": True})
            request = request.with_spec(gate=gate)
        rehearsal, self._rehearsal_signalled = self._rehearsal_signalled, None
        if rehearsal and request.resolved.spec.warm:
            await _record_signal(request, rehearsal_patch(rehearsal))
            request = request.with_spec(rehearsal=rehearsal)
        return request

    async def wait_until_open(self, request: ImportInput) -> tuple[ImportInput, bool]:
        """Wait until the source VM may be shut down. Also returns whether that took a while."""
        fields = {"importStatus": ImportStatusValue.VALID, "importConditions": None}
        await self._report(AT_GATE_REASON, f"{request.resolved.vm.name} is at the gate", fields)
        was_interrupted = False
        while True:
            request = await self.record_signals(request)
            waiting = run_activity(contracts.WAIT_AT_GATE, request, "Wait at the gate")
            if (waited := await wait_unless(lambda: self._approve_signalled, waiting)) is not None:
                return request, waited or was_interrupted
            was_interrupted = True

    async def hold(self, request: ImportInput, point: Hold, fields: Object | None = None) -> None:
        """Stay, able to roll back, for as long as `spec.hold` says."""
        resolved = request.resolved
        if self._holds_are_over or not resolved.spec.holds(point):
            return
        await self._report(held_reason(point), f"{resolved.target} is held", fields)
        held = HoldInput(owner=request.owner, resolved=resolved, point=point)
        waiting = run_activity(contracts.WAIT_FOR_RELEASE, held, f"Hold {resolved.target}")
        has_later_hold = await wait_unless(lambda: self._release_signalled, waiting)
        if has_later_hold is None:
            await _record_signal(request, RELEASE)
        self._holds_are_over = not has_later_hold
        await self._report("Released", f"{resolved.target} goes on")


async def _record_signal(request: ImportInput, patch: Object) -> None:
    """In the object's spec, where it outlives the run."""
    if request.resolved.spec.warm:
        signal = SignalInput(**dict(request), patch=patch)
        await run_activity(RECORD_SIGNAL, signal, "Record the signal")
    elif request.owner:
        amendment = AmendSpecInput(owner=request.owner, patch=patch)
        await run_activity(AMEND_SPEC, amendment, "Record the signal")

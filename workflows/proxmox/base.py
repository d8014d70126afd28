"""The skeleton of a workflow that keeps a set, a snapshot, a policy or a download."""

from abc import ABC, abstractmethod

from wherry.contracts import proxmox as contracts
from wherry.contracts.base import Failure
from wherry.contracts.machines import NEEDS_EDIT
from wherry.contracts.proxmox import ObjectRequest
from wherry.resources.objects import Object
from wherry.resources.proxmox_modes import seen_condition
from workflows.common.activity import run_activity
from workflows.common.converging import ConvergingWorkflow


class ObjectWorkflow(ConvergingWorkflow, ABC):
    """An activity reports its own success, having just seen it. The run reports failures."""

    _version = ""

    async def reconcile(self, request: ObjectRequest) -> None:
        self.owner = request.owner
        await self.converge(
            request,
            lambda: self.unless_changed(
                self.keep_trying(lambda: self._attempt(request), self._stall, final=NEEDS_EDIT)
            ),
        )

    @abstractmethod
    async def apply(self, request: ObjectRequest) -> None:
        """Make the spec true."""

    @abstractmethod
    async def remove(self, request: ObjectRequest) -> None:
        """Tidy up after the deleted object, and drop its finalizer."""

    def failure_fields(self, problem: Failure) -> Object:
        """What the kind's status says of a failure, besides the conditions."""
        return {}

    async def _attempt(self, request: ObjectRequest) -> None:
        found = await run_activity(contracts.EXAMINE_OBJECT, request, f"Look at {request.owner}")
        self._version = found.version
        if found.action == "apply":
            await self.apply(request)
        elif found.action == "remove":
            await self.remove(request)
        elif found.action == "hold":
            await self._hold()

    async def _hold(self) -> None:
        seen = seen_condition(self._version, done=True)
        await self.report(
            "Held",
            f"nothing is done in the reconcile mode {seen['message']!r}",
            {"conditions": [seen]},
            state="Stalled",
            generation=seen["observedGeneration"],
        )

    async def _stall(self, problem: Failure) -> None:
        fields, generation = self.failure_fields(problem), None
        if self._version:
            seen = seen_condition(self._version, done=problem.reason in NEEDS_EDIT)
            fields["conditions"] = [*fields.get("conditions", []), seen]
            generation = seen["observedGeneration"]
        await self.report(
            problem.reason, problem.message, fields, state="Stalled", generation=generation
        )

"""What a Vino's run reports, and when a wait has lasted long enough to be reported as a failure."""

from datetime import datetime

from temporalio import workflow

from wherry.contracts.base import State
from wherry.resources.conditions import condition
from wherry.resources.objects import Object
from workflows.common.converging import ConvergingWorkflow
from workflows.common.failures import failure

# For causes whose end no watch announces, such as a full quota.
RETRY_SECONDS = 300
# Bounds the history of a rollout over many nodes, or of the deletion of many hosts.
PACE_SECONDS = 1

_REASONS = {
    "Ready": "ReconciliationSucceeded",
    "Reconciling": "Progressing",
    "Stalled": "ReconciliationFailed",
}


class VinoWorkflow(ConvergingWorkflow):
    def __init__(self) -> None:
        super().__init__()
        self.generation: int | None = None
        self.fields: Object = {}
        """What this pass has found out, for the status."""
        self.has_hosts = False
        self.first_seen: dict[str, datetime] = {}
        """When the wait began, by the DaemonSet's revision."""
        self._stalls = 0

    def begin_pass(self, generation: int | None, has_hosts: bool) -> None:
        if generation != self.generation:
            self._stalls = 0
        self.generation, self.has_hosts = generation, has_hosts
        self.fields = dict.fromkeys(("configMapReady", "desiredNodes", "readyNodes"))

    def retry_seconds(self) -> float:
        """Hosts also depend on Secrets, which nothing watches, and which may come a moment late."""
        self._stalls += 1
        return min(1 << self._stalls, RETRY_SECONDS) if self.has_hosts else RETRY_SECONDS

    async def show_waiting(
        self, revision: str, message: str, *, part: str, blocked_by: str | None, timeout: int
    ) -> float:
        """Returns how long to wait before looking again."""
        since = self.first_seen.get(revision, workflow.now())
        self.first_seen = {revision: since}
        left = timeout - (workflow.now() - since).total_seconds()
        if blocked_by or left <= 0:
            late = "" if blocked_by else f"not ready after {timeout} s: "
            message = f"Could not reconcile {part}: {late}{message}"
            if self.owner is None:
                raise failure(blocked_by or "TimedOut", message)
            await self.show_state("Stalled", message)
        else:
            await self.show_state("Reconciling", message)
        return left if left > 0 else RETRY_SECONDS

    async def show_state(self, state: State, message: str) -> None:
        ready, reason = state == "Ready", _REASONS[state]
        if ready:
            self.first_seen, self._stalls = {}, 0
        pods_ready = ready or bool(self.fields.get("daemonSetReady"))
        pods_reason = _REASONS["Ready"] if pods_ready else reason
        conditions = [condition("DaemonSetReady", pods_ready, pods_reason, message)]
        if self.has_hosts:
            conditions.append(condition("BMHReady", ready, reason, message))
        conditions += self.fields.get("conditions", [])
        fields = self.fields | {
            # Upstream omits a boolean that is false.
            "daemonSetReady": pods_ready or None,
            "conditions": [one | {"observedGeneration": self.generation} for one in conditions],
        }
        await self.report(reason, message, fields, state=state, generation=self.generation)

"""A migration's status, in the words of the kind that asked for it."""

from dataclasses import dataclass

from wherry.contracts.base import Failure, State
from wherry.contracts.migrations import MigrationAttempt, MigrationStatus
from wherry.resources.kind import ObjectRef
from wherry.resources.migrations import VIRTINK_MIGRATION, Phase
from wherry.resources.objects import Object
from workflows.common.base import Reporter


@dataclass
class StatusReporter:
    reporter: Reporter
    owner: ObjectRef | None

    @property
    def is_own_kind(self) -> bool:
        """Virtink's kind has three status fields, and its webhook can trap a finalizer."""
        return self.owner is None or self.owner.kind != VIRTINK_MIGRATION.kind

    async def report(
        self,
        reason: str,
        message: str,
        fields: Object,
        *,
        state: State = "Reconciling",
        warning: bool = False,
    ) -> None:
        own = {"reason": reason} if self.is_own_kind else {}
        await self.reporter.report(reason, message, fields | own, state=state, warning=warning)

    async def report_intent(self, move: MigrationAttempt) -> None:
        """A run that resumes this one reads it, and then migrates this very guest or none."""
        guest = move.guest
        intent: Object = {"sourceNodeName": guest.node}
        if self.is_own_kind:
            intent |= {
                "phase": Phase.PENDING,
                "targetNodeName": None,
                "backend": guest.backend,
                "vmName": guest.name,
                "vmUID": guest.uid,
                "sourceInstance": guest.instance or None,
                "attempts": move.attempt,
                "startedAt": move.started_at.isoformat(),
            }
        await self.report("Migrating", f"moving {guest.name} off {guest.node}", intent)

    def failure_fields(self, cause: Failure) -> Object:
        is_cancelled = cause.reason == Phase.CANCELLED and self.is_own_kind
        return {"phase": Phase.CANCELLED if is_cancelled else Phase.FAILED}


def progress_fields(seen: MigrationStatus) -> Object:
    target = {"targetNodeName": seen.target_node} if seen.target_node else {}
    return {"phase": seen.phase, **target}

"""What every workflow has: a status to report, and its object's finalizers."""

from collections.abc import Sequence
from typing import Protocol

from temporalio import workflow

from wherry.contracts.base import (
    CHANGE_FINALIZERS,
    PROGRESS_QUERY,
    WRITE_STATUS,
    FinalizerChange,
    Progress,
    State,
    StatusUpdate,
)
from wherry.contracts.ui import as_markdown
from wherry.resources.kind import ObjectRef
from wherry.resources.objects import Object
from workflows.common.activity import run_activity
from workflows.common.undo import Undo


class Reporter(Protocol):
    """All that a part of a workflow may do to the workflow as a whole."""

    def show(self) -> None: ...

    async def report(
        self,
        reason: str,
        message: str,
        fields: Object | None = None,
        *,
        state: State = "Reconciling",
        warning: bool = False,
        generation: int | None = None,
    ) -> None: ...


class BaseWorkflow:
    def __init__(self) -> None:
        self.owner: ObjectRef | None = None
        self.undo = Undo()
        self._progress = Progress()

    @workflow.query(name=PROGRESS_QUERY, description="Where the run stands")
    def progress(self) -> Progress:
        return self._progress

    def details(self) -> list[str]:
        """Lines of Markdown to show in the Temporal UI, below the current message."""
        return []

    def show(self) -> None:
        """Bring the Temporal UI up to date."""
        headline = f"**{self._progress.reason}**: {as_markdown(self._progress.message)}"
        workflow.set_current_details("\n".join([headline, "", *self.details()]))

    async def report(
        self,
        reason: str,
        message: str,
        fields: Object | None = None,
        *,
        state: State = "Reconciling",
        warning: bool = False,
        generation: int | None = None,
    ) -> None:
        """Tell the Temporal UI, the `progress` query, and the owner's status and Events."""
        self._progress = Progress(state=state, reason=reason, message=message)
        self.show()
        if self.owner:
            update = StatusUpdate(
                owner=self.owner,
                state=state,
                reason=reason,
                message=message,
                generation=generation,
                fields=fields or {},
                event="Warning" if warning or state == "Stalled" else "Normal",
            )
            await run_activity(WRITE_STATUS, update, f"Report {reason}")

    async def change_finalizers(
        self, *, add: Sequence[str] = (), remove: Sequence[str] = ()
    ) -> bool:
        """Returns False if the owner is gone or being deleted."""
        if self.owner is None:
            return True
        change = FinalizerChange(owner=self.owner, add=list(add), remove=list(remove))
        return await run_activity(
            CHANGE_FINALIZERS, change, "Add finalizer" if add else "Drop finalizer"
        )

"""What every lifecycle's workflow has: a status to report, and a list of things to undo."""

from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any, TypeVar

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from wherry.contracts.base import (
    CHANGE_FINALIZERS,
    CHANGED_SIGNAL,
    PROGRESS_QUERY,
    WRITE_STATUS,
    Failure,
    FinalizerChange,
    Progress,
    State,
    StatusUpdate,
)
from wherry.resources.base import Object, ObjectRef
from workflows.steps import regardless, step, unless

T = TypeVar("T")


def describe(error: BaseException) -> Failure:
    if isinstance(error, ApplicationError):
        return Failure(reason=error.type or "Failed", message=error.message)
    return Failure(reason="Cancelled", message="cancelled")


class Undo:
    """Register an undo before its step: a step that failed may still have had its effect."""

    def __init__(self) -> None:
        self._actions: list[Callable[[], Awaitable[object]]] = []

    def push(self, action: Callable[[], Awaitable[object]]) -> None:
        self._actions.append(action)

    async def run(self) -> None:
        """Last first, each finished before the next, whatever cancels arrive."""
        await regardless(self._run())

    async def _run(self) -> None:
        while self._actions:
            await self._actions.pop()()


class Lifecycle:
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
        headline = f"**{self._progress.reason}**: {self._progress.message}"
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
            await step(WRITE_STATUS, update, f"Report {reason}")

    async def change_finalizers(
        self, *, add: Sequence[str] = (), remove: Sequence[str] = ()
    ) -> bool:
        """Returns False if the owner is gone or being deleted."""
        if self.owner is None:
            return True
        change = FinalizerChange(owner=self.owner, add=list(add), remove=list(remove))
        return await step(CHANGE_FINALIZERS, change, "Add finalizer" if add else "Drop finalizer")


class Converging(Lifecycle):
    """A lifecycle that is started by signal, and exits once its object is as specified."""

    def __init__(self) -> None:
        super().__init__()
        self._dirty = False

    @workflow.signal(name=CHANGED_SIGNAL, description="Look at the object again")
    def changed(self) -> None:
        self._dirty = True

    async def converge(self, given: object, once: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Run `once` until no signal came while it ran. Return its result at once: an `await`
        after this would lose a signal. `given` is the input to continue as new with."""
        while True:
            self._dirty = False
            try:
                result = await once()
                if not self._dirty:
                    return result
            except ApplicationError:
                if not self._dirty:
                    raise
            if workflow.info().is_continue_as_new_suggested():
                workflow.continue_as_new(given, memo=self.memo())

    def memo(self) -> Object | None:
        """What the next run must know, besides its input."""
        return None

    async def unless_changed(self, wait: Coroutine[Any, Any, T]) -> T | None:
        """Await something that is safe to abandon; None if a signal came first."""
        return await unless(lambda: self._dirty, wait)

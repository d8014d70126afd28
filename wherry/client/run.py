"""Following one run in Temporal."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Generic, TypeVar

from temporalio import client
from temporalio.client import WorkflowExecutionStatus
from temporalio.exceptions import ApplicationError, CancelledError, TerminatedError
from temporalio.service import RPCError, RPCStatusCode

from wherry.contracts.base import PROGRESS_QUERY, Heartbeat, Progress
from wherry.contracts.imports import IMPORT_VM
from wherry.contracts.signals import APPROVE_SIGNAL, RELEASE_SIGNAL
from wherry.contracts.updates import Transfer, Update
from wherry.contracts.warm import REHEARSE_SIGNAL, WARM_QUERY
from wherry.errors import Permanent, Transient
from wherry.resources.models import Model
from wherry.resources.warm import Rehearsal, WarmStatus
from wherry.temporal.links import ui_link

T = TypeVar("T")
U = TypeVar("U")

_QUERY_TIMEOUT = timedelta(seconds=2)
_PASSING = (RPCStatusCode.UNAVAILABLE, RPCStatusCode.DEADLINE_EXCEEDED, RPCStatusCode.CANCELLED)


class RunFailed(Permanent):
    """The run ended without a result. `reason` is stable, such as `Cancelled` or `NameTaken`."""


class RunInfo(Model):
    id: str
    workflow: str
    status: str
    """Temporal's: Running, Completed, Failed, Canceled, Terminated or TimedOut."""
    namespace: str | None = None
    name: str | None = None
    started: datetime

    @classmethod
    def of(cls, run: client.WorkflowExecution) -> "RunInfo":
        named = {pair.key.name: pair.value for pair in run.typed_search_attributes}
        return cls(
            id=run.id,
            workflow=run.workflow_type,
            status=run.status.name.title().replace("_", "") if run.status else "Unknown",
            namespace=named.get("WherryNamespace"),
            name=named.get("WherryName"),
            started=run.start_time,
        )


async def translated(call: Awaitable[T], workflow_id: str | None = None) -> T:
    try:
        return await call
    except RPCError as error:
        if error.status == RPCStatusCode.NOT_FOUND and workflow_id:
            ended = "already completed" in error.message
            message = f"run {workflow_id} has ended" if ended else f"there is no run {workflow_id}"
            raise Permanent("RunEnded" if ended else "RunNotFound", message) from None
        kind = Transient if error.status in _PASSING else Permanent
        raise kind("TemporalError", f"Temporal: {error.message}") from None


class Run(Generic[T]):
    """A handle on a run. Dropping it, or the whole program, does not disturb the run."""

    def __init__(self, temporal: client.Client, id: str, result_type: type[T]) -> None:
        self.id = id
        self.url = ui_link(id, temporal.namespace)
        self._converter = temporal.data_converter
        self._handle = temporal.get_workflow_handle(id, result_type=result_type)

    async def result(self) -> T:
        """Wait for the end, through any outage of Temporal. Raises RunFailed."""
        try:
            result: T = await self._retrying_outages(self._handle.result)
        except client.WorkflowFailureError as error:
            raise _failure(error.cause) from None
        return result

    async def progress(self, interval: float = 0.5) -> AsyncIterator[Update]:
        """Each change, as seen every `interval` seconds, until the run has ended."""
        last = None
        while last is None or last.state == "Reconciling":
            if last:
                await asyncio.sleep(interval)
            if (now := await self.status(last)) != last:
                yield (last := now)

    async def status(self, earlier: Update | None = None) -> Update:
        """Only a worker can say where a run stands. If none answers, `earlier` stands."""
        run = await self._retrying_outages(self._handle.describe)
        said = Progress(**dict(earlier)) if earlier else Progress(reason="WaitingForWorker")
        with suppress(RPCError, client.WorkflowQueryFailedError):
            said = await self._handle.query(
                PROGRESS_QUERY, result_type=Progress, rpc_timeout=_QUERY_TIMEOUT
            )
        if run.status in (
            WorkflowExecutionStatus.RUNNING,
            WorkflowExecutionStatus.CONTINUED_AS_NEW,
        ):
            return await self._with_heartbeats(said, run)
        try:
            await self.result()
        except RunFailed as failed:
            # The run's own words also tell how the rollback went.
            message = said.message if said.state == "Stalled" else failed.message
            return Update(state="Stalled", reason=failed.reason, message=message)
        if said.state == "Reconciling":
            return Update(state="Ready", reason="Completed", message="completed")
        return Update(**dict(said))

    async def describe(self) -> RunInfo:
        return RunInfo.of(await translated(self._handle.describe(), self.id))

    async def cancel(self) -> None:
        """Ask the run to undo its work. `result` returns or raises when it has."""
        await translated(self._handle.cancel(), self.id)

    async def approve(self) -> None:
        """Open the gate of an import or a plan."""
        await translated(self._handle.signal(APPROVE_SIGNAL), self.id)

    async def release(self) -> None:
        """Lift an import's hold."""
        await translated(self._handle.signal(RELEASE_SIGNAL), self.id)

    async def rehearse(self, rehearsal: Rehearsal) -> None:
        """Boot a throwaway copy of a warm import, once it is in sync. `warm` tells how it went."""
        await translated(self._handle.signal(REHEARSE_SIGNAL, rehearsal), self.id)

    async def warm(self) -> WarmStatus | None:
        """The passes of a warm import, as of its last step. None for any other run, and until a
        warm import has passed its preflight. Only a worker can answer."""
        if (await self.describe()).workflow != IMPORT_VM.name:
            return None
        found = await translated(self._handle.query(WARM_QUERY), self.id)
        return None if found is None else WarmStatus.model_validate(found)

    async def request(self) -> object:
        """The JSON that the run was started with."""
        first = await translated(anext(self._handle.fetch_history_events(page_size=1)), self.id)
        payloads = first.workflow_execution_started_event_attributes.input.payloads
        return next(iter(await self._converter.decode(payloads)), None)

    async def _retrying_outages(self, call: Callable[[], Awaitable[U]]) -> U:
        while True:
            with suppress(Transient):
                return await translated(call(), self.id)
            await asyncio.sleep(1)

    async def _with_heartbeats(
        self, said: Progress, run: client.WorkflowExecutionDescription
    ) -> Update:
        doing, transfers = [], []
        for pending in run.raw_description.pending_activities:
            details = await self._converter.decode(pending.heartbeat_details.payloads)
            beat = Heartbeat.model_validate(details[0] if details else {})
            if beat.total and beat.done is not None:
                item = " ".join(filter(None, [pending.activity_type.name, beat.item]))
                transfers.append(Transfer(item=item, done=beat.done, total=beat.total))
            elif beat.message:
                doing.append(beat.message)
        transfers.sort(key=lambda transfer: transfer.item)
        return Update(
            reason=said.reason, message=said.message, doing=sorted(doing), transfers=transfers
        )


def _failure(cause: BaseException) -> RunFailed:
    if isinstance(cause, CancelledError):
        return RunFailed("Cancelled", "cancelled")
    if isinstance(cause, TerminatedError):
        return RunFailed("Terminated", "terminated, so nothing was undone; start it again to go on")
    # The SDK wraps what went wrong while it read the input.
    while isinstance(cause.__cause__, ApplicationError):
        cause = cause.__cause__
    if isinstance(cause, ApplicationError):
        return RunFailed(cause.type or "Failed", cause.message)
    return RunFailed("Failed", str(cause))

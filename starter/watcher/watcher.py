"""Watches one kind, and starts, signals or cancels its objects' workflows.

It remembers nothing that a listing would not tell it again, and every action is safe to repeat,
so it may die at any time or run twice.
"""

import asyncio
import itertools
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from enum import IntEnum

from temporalio.client import Client, WorkflowExecutionDescription
from temporalio.service import RPCError, RPCStatusCode

from starter.watcher.trigger import Periodic, Related, Trigger
from starter.watcher.versions import Versions
from wherry.contracts.base import StatusUpdate
from wherry.errors import Permanent, WherryError
from wherry.kube.client import Kube
from wherry.kube.events import record_event
from wherry.kube.status import write_status
from wherry.kube.watch import Changed, Listed, Selection, list_and_watch
from wherry.resources.kind import ObjectRef
from wherry.resources.objects import Object
from wherry.settings import Settings
from wherry.temporal.damage import find_damage
from wherry.temporal.schedules import has_schedule
from wherry.temporal.start import start_workflow
from wherry.temporal.status import describe_run, list_open_runs, listed_as_open

log = logging.getLogger(__name__)

AT_ONCE = 16
_LONGEST_PAUSE = 15
# Temporal's index may be wrong for good, so each run is asked about once in so many.
_RESYNCS_ON_TRUST = 40
# Only a restore of Temporal under running workers damages runs, so they are sought seldom.
_RESYNCS_BETWEEN_CLEANUPS = 10


class _Cause(IntEnum):
    """Why an object is looked at. When causes meet in the queue, the higher one stands."""

    RESYNC = 0
    CHANGED = 1
    RELATED = 2
    GONE = 3


@contextmanager
def _contained(obj: Object) -> Iterator[None]:
    """Whatever is wrong with one object must not stop the others."""
    try:
        yield
    except (WherryError, RPCError) as error:
        log.warning("will try again: %s", error, extra={"object": ObjectRef.of(obj)})
    except Exception:
        log.exception("cannot handle this object", extra={"object": ObjectRef.of(obj)})


class Watcher:
    def __init__(self, trigger: Trigger, kube: Kube, client: Client, settings: Settings) -> None:
        self._trigger, self._kube, self._client, self._settings = trigger, kube, client, settings
        self._known: dict[str, Object] = {}
        self._pending: dict[str, tuple[_Cause, Object]] = {}
        self._pauses: dict[str, float] = {}
        self._retries: dict[str, _Cause] = {}
        self._gathering: set[str] = set()
        self._queue: asyncio.Queue[str] = asyncio.Queue()
        self._listed = asyncio.Event()

    async def run(self) -> None:
        watchers = [self]
        if sequel := self._trigger.sequel:
            watchers.append(Watcher(sequel, self._kube, self._client, self._settings))
        async with asyncio.TaskGroup() as group:
            for watcher in watchers:
                group.create_task(watcher._serve())
            async for event in list_and_watch(self._kube, Selection(self._trigger.kind)):
                for watcher in watchers:
                    watcher._take(event)

    async def _serve(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._resync())
            group.create_task(self._end_damaged_runs())
            for related in self._trigger.related:
                group.create_task(self._watch_related(related))
            if self._trigger.periodic:
                group.create_task(self._schedule(self._trigger.periodic))
            if self._trigger.is_forgotten:
                group.create_task(self._find_forgotten(self._trigger.is_forgotten))
            for _ in range(AT_ONCE):
                group.create_task(self._work())

    def _take(self, event: Listed | Changed) -> None:
        if isinstance(event, Listed):
            present = {obj["metadata"]["uid"] for obj in event.objects}
            for uid in self._known.keys() - present:
                self._enqueue(_Cause.GONE, self._known.pop(uid))
            for obj in event.objects:
                self._note(obj)
            self._listed.set()
        elif event.deleted:
            self._known.pop(event.obj["metadata"]["uid"], None)
            self._enqueue(_Cause.GONE, event.obj)
        else:
            self._note(event.obj)

    def _note(self, obj: Object) -> None:
        obj["metadata"].pop("managedFields", None)
        uid, version = obj["metadata"]["uid"], self._trigger.version
        old, self._known[uid] = self._known.get(uid), obj
        with _contained(obj):
            if old is not None and version(old) == version(obj):
                return
        self._enqueue(_Cause.CHANGED, obj)

    async def _watch_related(self, related: Related) -> None:
        await self._listed.wait()
        versions = Versions(related.version)
        async for event in list_and_watch(self._kube, related.selection):
            if not versions.note(event):
                continue
            for obj in self._known.values():
                # After a listing, what was deleted unseen can no longer be told.
                with _contained(obj):
                    if isinstance(event, Listed) or related.concerns(event.obj, obj):
                        self._enqueue_related(obj, related.gather_seconds)

    def _enqueue_related(self, obj: Object, after_seconds: float) -> None:
        def enqueue() -> None:
            self._gathering.discard(uid)
            self._enqueue(_Cause.RELATED, obj)

        if (uid := obj["metadata"]["uid"]) not in self._gathering:
            self._gathering.add(uid)
            asyncio.get_running_loop().call_later(after_seconds, enqueue)

    async def _find_forgotten(
        self, is_forgotten: Callable[[Client, Object], Awaitable[bool]]
    ) -> None:
        while True:
            await asyncio.sleep(self._settings.resync_seconds * _RESYNCS_BETWEEN_CLEANUPS)
            for obj in list(self._known.values()):
                with _contained(obj):
                    if await is_forgotten(self._client, obj):
                        self._enqueue(_Cause.RELATED, obj)

    async def _schedule(self, periodic: Periodic) -> None:
        id, is_current = periodic.schedule_id(self._settings), False
        while True:
            try:
                if self._known or not is_current:
                    # One from before this start may have another interval, or never stop.
                    exists = await has_schedule(self._client, id)
                    if (exists and not is_current) or (self._known and not exists):
                        await periodic.schedule(self._client, self._settings)
                    is_current = True
            except RPCError as error:
                log.warning("cannot schedule %s yet: %s", periodic.id, error.message)
            await asyncio.sleep(self._settings.resync_seconds)

    async def _resync(self) -> None:
        trigger = self._trigger
        for turn in itertools.count():
            await asyncio.sleep(self._settings.resync_seconds)
            needs_run = {uid: obj for uid, obj in self._known.items() if self._needs_run(obj)}
            listed = await listed_as_open(self._client, trigger.workflow) if needs_run else set()
            for uid, obj in needs_run.items():
                trusted = (turn + hash(uid)) % _RESYNCS_ON_TRUST and not self._wants_cancel(obj)
                if not (trusted and trigger.workflow_id(obj) in listed):
                    self._enqueue(_Cause.RESYNC, obj)

    async def _end_damaged_runs(self) -> None:
        """Those that no resync asks about: children, and runs whose object has ended or is gone."""
        trigger = self._trigger
        list_filter = f"({trigger.list_filter()}) AND TaskQueue = '{self._settings.task_queue}'"
        while True:
            await asyncio.sleep(self._settings.resync_seconds * _RESYNCS_BETWEEN_CLEANUPS)
            runs = await list_open_runs(self._client, list_filter)
            awaited = filter(self._needs_run, self._known.values()) if runs else ()
            for id in {run.id for run in runs} - set(map(trigger.workflow_id, awaited)):
                with suppress(WherryError, RPCError):
                    if run := await describe_run(self._client, id):
                        await self._terminate_if_damaged(run)

    async def _terminate_if_damaged(self, run: WorkflowExecutionDescription) -> str | None:
        if damage := await find_damage(self._client, run):
            handle = self._client.get_workflow_handle(run.id, run_id=run.run_id)
            await handle.terminate(reason=damage)
        return damage

    def _needs_run(self, obj: Object) -> bool:
        with _contained(obj):
            return self._trigger.needs_run(obj)
        return False

    def _wants_cancel(self, obj: Object) -> bool:
        return self._trigger.cancel_on_delete and self._trigger.cancelled(obj)

    def _enqueue(self, cause: _Cause, obj: Object) -> None:
        uid = obj["metadata"]["uid"]
        if uid in self._pending:
            cause = max(cause, self._pending[uid][0])
        else:
            self._queue.put_nowait(uid)
        self._pending[uid] = cause, obj

    async def _work(self) -> None:
        while True:
            uid = await self._queue.get()
            cause, obj = self._pending.pop(uid)
            with _contained(obj):
                await self._act(cause, self._known.get(uid, obj))
                self._pauses.pop(uid, None)
                continue
            pause = self._pauses[uid] = min(2 * self._pauses.get(uid, 0.5), _LONGEST_PAUSE)
            if uid not in self._retries:
                self._retries[uid] = cause
                asyncio.get_running_loop().call_later(pause, self._retry, obj)
            self._retries[uid] = max(cause, self._retries[uid])

    def _retry(self, obj: Object) -> None:
        uid = obj["metadata"]["uid"]
        self._enqueue(self._retries.pop(uid), obj)

    async def _act(self, cause: _Cause, obj: Object) -> None:
        trigger = self._trigger
        if cause is _Cause.GONE:
            if trigger.cancel_on_delete and trigger.needs_run(obj):
                await self._cancel(obj)
            return
        if cause is _Cause.RESYNC:
            if await self._has_live_run(obj):
                # A run that was reset or restored has forgotten its cancel.
                if self._wants_cancel(obj):
                    await self._cancel(obj)
                return
            # Our copy may be older than the last status of the run that has just closed.
            if (fresh := await self._kube.resolve(ObjectRef.of(obj))) is None:
                return
            obj = fresh
        if cause is _Cause.RELATED or trigger.needs_run(obj):
            await self._start(obj)
            if self._wants_cancel(obj):
                await self._cancel(obj)
        elif update := trigger.notice(obj):
            await write_status(self._kube, update, amends=lambda now: bool(trigger.notice(now)))

    async def _has_live_run(self, obj: Object) -> bool:
        """Ends a run that can never go on. Its successor picks up from what is in the cluster."""
        run = await describe_run(self._client, self._trigger.workflow_id(obj))
        if run is None or run.close_time:
            return False
        if damage := await self._terminate_if_damaged(run):
            message = f"{run.id}: {damage}, so a new run takes over"
            await record_event(self._kube, ObjectRef.of(obj), "Warning", "RunReplaced", message)
        return damage is None

    async def _start(self, obj: Object) -> None:
        try:
            options = self._trigger.start_options(obj)
        except Permanent as error:
            update = StatusUpdate(
                owner=ObjectRef.of(obj),
                state="Stalled",
                reason=error.reason,
                message=error.message,
                event="Warning",
            )
            await write_status(self._kube, update)
        else:
            await start_workflow(self._client, options, self._settings.task_queue)
            named = {"object": ObjectRef.of(obj), "workflowId": options.id}
            log.info("started or joined %s", options.workflow.name, extra=named)

    async def _cancel(self, obj: Object) -> None:
        run = self._client.get_workflow_handle(self._trigger.workflow_id(obj))
        try:
            await run.cancel()
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise

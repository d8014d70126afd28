"""What every activity is given: connections, heartbeats, progress reports and waits."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from datetime import UTC, datetime
from typing import Any, TypeVar

from temporalio import activity

from activities.common.environment import WorkerEnvironment
from wherry.contracts.base import Heartbeat, StatusUpdate
from wherry.errors import Permanent, WherryError
from wherry.kube.locks import Lock, LockOwner
from wherry.kube.status import write_status
from wherry.kube.wakeups import WatchTarget
from wherry.resources.kind import ObjectRef
from wherry.resources.objects import Object
from wherry.resources.registry import kind_of
from wherry.settings import Settings
from wherry.util.waiting import Wait, Waiting

log = logging.getLogger(__name__)

T = TypeVar("T")

# A wait that has worked for this long ends a streak of failures.
_HEALTHY_SECONDS = 600
_PROMPT_SECONDS = 60


class ActivityContext:
    """One attempt at one activity."""

    def __init__(self, env: WorkerEnvironment, owner: ObjectRef | None) -> None:
        self.env, self.owner = env, owner
        self.kube, self.settings = env.kube, env.settings
        self.info = activity.info()
        self.lock_owner = LockOwner(workflow_id=self.info.workflow_id or "", owner=owner)
        earlier = Heartbeat.model_validate(next(iter(self.info.heartbeat_details), {}))
        self.details = Heartbeat(
            **earlier.model_dump(
                include={"failing_since", "failures", "furthest", "excused_seconds"}
            )
        )
        self.shown: StatusUpdate | None = None
        self.amends: Callable[[Object], bool] | None = None
        """For work on an object that has ended: whether its progress may be shown there."""
        self._began = self._changed = time.monotonic()

    @property
    def elapsed(self) -> float:
        """Seconds since the activity's first attempt was scheduled."""
        return (datetime.now(UTC) - self.info.scheduled_time).total_seconds()

    @property
    def has_waited(self) -> bool:
        """Whether so much time has passed that what the workflow saw before may be out of date."""
        return self.elapsed > _PROMPT_SECONDS

    def lock(self, subject: str) -> Lock:
        return Lock(self.kube, self.env.temporal, self.settings.system_namespace, subject)

    async def has_ended(self) -> bool:
        """Whether the owner shows a result, which no run that was reset or restored takes back."""
        obj = await self.kube.resolve(self.owner) if self.owner else None
        return obj is not None and kind_of(ObjectRef.of(obj)).is_final(obj)

    async def require_unfinished(self) -> None:
        if await self.has_ended():
            raise Permanent("AlreadyFinished", f"{self.owner} has already ended")

    def heartbeat(self, **fields: Any) -> None:
        """Sent only if a field changes: Temporal Cloud counts each heartbeat as an action."""
        if (changed := self.details.model_copy(update=fields)) != self.details:
            self.details, self._changed = changed, time.monotonic()
            self._send_heartbeat()

    async def keep_heartbeating(self) -> None:
        # A cancel reaches an activity only in the answer to a heartbeat.
        while True:
            await asyncio.sleep(heartbeat_pause(self.settings, time.monotonic() - self._changed))
            self._send_heartbeat()

    def _send_heartbeat(self) -> None:
        if not self.info.is_local:
            activity.heartbeat(self.details)

    def note_progress(self, done: int) -> None:
        """Getting further than any earlier attempt ends a streak of failures."""
        if done > self.details.furthest:
            self.heartbeat(furthest=done, failing_since=None, failures=0)

    def note_healthy(self) -> None:
        """So does a wait that goes on looking without an error."""
        healthy = min(_HEALTHY_SECONDS, self.settings.retry_seconds)
        if self.details.failing_since and time.monotonic() - self._began > healthy:
            self.heartbeat(failing_since=None, failures=0)

    async def report_message(
        self, message: str, *, reason: str = "Waiting", warning: bool = False
    ) -> None:
        """Show what the activity is doing, in the Temporal UI and on the owner."""
        if message == self.details.message:
            return
        self.heartbeat(message=message)
        if self.owner:
            update = StatusUpdate(owner=self.owner, reason=reason, message=message)
            if warning or not kind_of(self.owner).schema:
                update = update.model_copy(update={"event": "Warning" if warning else "Normal"})
            await self.write_progress(update)

    async def write_progress(
        self, update: StatusUpdate, derive: Callable[[Object], None] | None = None
    ) -> None:
        """Write progress to status. Work goes on if that fails."""
        try:
            await write_status(self.kube, update, derive=derive, amends=self.amends)
            self.shown = update
        except WherryError as error:
            log.warning("cannot show progress on %s: %s", update.owner, error.message)

    async def wait_until(
        self,
        check: Callable[[], Awaitable[T | Waiting]],
        *,
        seconds: float | None,
        on: Sequence[WatchTarget] = (),
        poll: float | None = None,
        quiet: bool = False,
        from_now: bool = False,
    ) -> T:
        """Repeat `check` on each change to `on` until it gives a result.

        Without `on` it polls. The deadline counts from the activity's first attempt, unless it is
        `from_now`. `quiet` is for a check that writes the owner's status itself.
        """
        start = self.elapsed if from_now else 0
        if not isinstance(first := await check(), Waiting):
            return first

        async def report(what: str, _: float) -> None:
            self.note_healthy()
            if quiet:
                self.heartbeat(message=f"waiting for {what}")
            await self.report_message(f"waiting for {what}")

        # Only now: most checks are satisfied at once, and a watch costs two requests.
        with self.env.wakeups.subscribe(on) as woken:
            if on:
                woken.set()  # A change may have come before the subscription.
            wait = Wait(
                interval=poll
                or (self.settings.resync_seconds if on else self.settings.poll_seconds),
                timeout=seconds,
                elapsed=lambda: self.elapsed - start - self.details.excused_seconds,
                woken=woken,
                report=report,
            )
            await wait.pause(first.what)
            return await wait.until(check)


def heartbeat_pause(settings: Settings, quiet_seconds: float) -> float:
    """The longer an activity has had no news, the rarer its heartbeats."""
    longest = min(settings.waiting_heartbeat_seconds, settings.heartbeat_seconds * 3 / 4)
    return min(max(settings.poll_seconds, quiet_seconds), longest)

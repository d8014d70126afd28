"""What every step gets: the worker's connections, heartbeats, waits and error translation."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, Generic, TypeVar

from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from wherry.contracts.base import Heartbeat, In, Out, StatusUpdate, Step
from wherry.disks.spool import Spool
from wherry.errors import Permanent, Transient, WherryError
from wherry.kube.client import Kube
from wherry.kube.locks import Holder, Lock
from wherry.kube.status import write_status
from wherry.kube.wakeups import On, Wakeups
from wherry.resources.base import Object, ObjectRef
from wherry.resources.registry import kind_of
from wherry.settings import Settings

log = logging.getLogger(__name__)

T = TypeVar("T")

# A wait that has worked for this long ends a streak of failures.
_HEALTHY_SECONDS = 600
# However far apart they are, so few failures do not end a step.
_FEWEST_FAILURES = 3


@dataclass
class Env:
    """What the steps of one worker share."""

    settings: Settings
    kube: Kube
    temporal: Client
    wakeups: Wakeups
    spool: Spool
    own_queue: str
    disk_url: str
    _shared: dict[Any, Any] = field(default_factory=dict)

    def shared(self, factory: Callable[[], T], key: Hashable = None) -> T:
        """The worker's one instance of whatever `factory` makes, or its one for `key`."""
        if (key := key or factory) not in self._shared:
            self._shared[key] = factory()
        made: T = self._shared[key]
        return made

    async def aclose(self) -> None:
        for made in self._shared.values():
            if hasattr(made, "aclose"):
                await made.aclose()


@dataclass(frozen=True)
class Waiting:
    """A check's answer while it is not satisfied."""

    what: str
    """Completes the sentence "waiting for ..."."""


class ComeBack(Exception):
    """Ends an attempt that can only wait. Temporal keeps the step until the next, at no cost."""

    def __init__(self, what: str, seconds: float) -> None:
        super().__init__(f"waiting for {what}")
        self.delay = timedelta(seconds=seconds)


class Attempt:
    """One attempt at one step."""

    def __init__(self, env: Env, owner: ObjectRef | None) -> None:
        self.env, self.owner = env, owner
        self.kube, self.settings = env.kube, env.settings
        self.info = activity.info()
        self.holder = Holder(workflow_id=self.info.workflow_id or "", owner=owner)
        earlier = Heartbeat.model_validate(next(iter(self.info.heartbeat_details), {}))
        self.heartbeat = Heartbeat(
            **earlier.model_dump(
                include={"failing_since", "failures", "furthest", "excused_seconds"}
            )
        )
        self.shown: StatusUpdate | None = None
        self._began = self._changed = time.monotonic()

    @property
    def elapsed(self) -> float:
        """Seconds since the step's first attempt was scheduled."""
        return (datetime.now(UTC) - self.info.scheduled_time).total_seconds()

    def lock(self, subject: str) -> Lock:
        return Lock(self.kube, self.env.temporal, self.settings.system_namespace, subject)

    async def has_ended(self) -> bool:
        """Whether the owner shows a result, which no run that was reset or restored takes back."""
        obj = await self.kube.resolve(self.owner) if self.owner else None
        return obj is not None and kind_of(ObjectRef.of(obj)).is_final(obj)

    async def require_unfinished(self) -> None:
        if await self.has_ended():
            raise Permanent("AlreadyFinished", f"{self.owner} has already ended")

    def beat(self, **news: Any) -> None:
        """Does nothing unless it is news: Temporal Cloud counts each heartbeat as an action."""
        if (changed := self.heartbeat.model_copy(update=news)) != self.heartbeat:
            self.heartbeat, self._changed = changed, time.monotonic()
            self._send_heartbeat()

    async def keep_beating(self) -> None:
        # A cancel reaches an activity only in the answer to a heartbeat.
        while True:
            await asyncio.sleep(heartbeat_pause(self.settings, time.monotonic() - self._changed))
            self._send_heartbeat()

    def _send_heartbeat(self) -> None:
        if not self.info.is_local:
            activity.heartbeat(self.heartbeat)

    def has_got_to(self, done: int) -> None:
        """Getting further than any earlier attempt ends a streak of failures."""
        if done > self.heartbeat.furthest:
            self.beat(furthest=done, failing_since=None, failures=0)

    def has_looked(self) -> None:
        """So does a wait that goes on looking without an error."""
        healthy = min(_HEALTHY_SECONDS, self.settings.retry_seconds)
        if self.heartbeat.failing_since and time.monotonic() - self._began > healthy:
            self.beat(failing_since=None, failures=0)

    async def say(self, message: str, *, reason: str = "Waiting", warning: bool = False) -> None:
        """Show what the step is doing, in the Temporal UI and on the owner."""
        if message == self.heartbeat.message:
            return
        self.beat(message=message)
        if self.owner:
            update = StatusUpdate(owner=self.owner, reason=reason, message=message)
            if warning or not kind_of(self.owner).schema:
                update = update.model_copy(update={"event": "Warning" if warning else "Normal"})
            await self.show(update)

    async def show(
        self, update: StatusUpdate, derive: Callable[[Object], None] | None = None
    ) -> None:
        """Write progress to status. Work goes on if that fails."""
        try:
            await write_status(self.kube, update, derive=derive)
            self.shown = update
        except WherryError as error:
            log.warning("cannot show progress on %s: %s", update.owner, error.message)

    async def until(
        self,
        check: Callable[[], Awaitable[T | Waiting]],
        *,
        seconds: float | None,
        on: Sequence[On] = (),
        poll: float | None = None,
        quiet: bool = False,
        from_now: bool = False,
    ) -> T:
        """Repeat `check` on each change to `on` until it gives a result.

        Without `on` it polls. The deadline counts from the step's first attempt, unless it is
        `from_now`. `quiet` is for a check that writes the owner's status itself.
        """
        start = self.elapsed if from_now else 0
        pause = poll or (self.settings.resync_seconds if on else self.settings.poll_seconds)
        result = await check()
        if not isinstance(result, Waiting):
            return result
        with self.env.wakeups.subscribe(on) as woken:
            if on:
                woken.set()  # A change may have come before the subscription.
            while isinstance(result, Waiting):
                spent = self.elapsed - start - self.heartbeat.excused_seconds
                left = pause if seconds is None else seconds - spent
                if left <= 0:
                    message = f"gave up after {seconds:.0f} s of waiting for {result.what}"
                    raise Permanent("TimedOut", message)
                if quiet:
                    self.beat(message=f"waiting for {result.what}")
                await self.say(f"waiting for {result.what}")
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(pause, left)):
                        await woken.wait()
                woken.clear()
                result = await check()
                self.has_looked()
        return result


@dataclass(frozen=True)
class Implementation(Generic[In, Out]):
    step: Step[In, Out]
    function: Callable[[Attempt, In], Awaitable[Out]]

    def bind(self, env: Env) -> Callable[..., Any]:
        """The Temporal activity that runs this step on one worker."""

        async def run(given: Any) -> Any:
            return await self._attempt(Attempt(env, given.owner), given)

        run.__annotations__["given"] = self.step.input
        return activity.defn(name=self.step.name)(run)

    async def _attempt(self, at: Attempt, given: In) -> Out:
        beating = asyncio.create_task(at.keep_beating())
        try:
            return await self.function(at, given)
        except asyncio.CancelledError:
            if was_asked_to_stop():
                raise
            raise ApplicationError("the worker is stopping", type="Interrupted") from None
        except ComeBack as pause:
            at.beat(failing_since=None, failures=0)
            raise ApplicationError(
                str(pause),
                type="Waiting",
                next_retry_delay=pause.delay,
                category=ApplicationErrorCategory.BENIGN,
            ) from None
        except Exception as error:
            # From None: history would store the cause, which may quote a credential.
            raise await self._translated(at, error) from None
        finally:
            beating.cancel()

    async def _translated(self, at: Attempt, error: Exception) -> ApplicationError:
        if not isinstance(error, WherryError):
            log.error("%s failed unexpectedly", self.step.name, exc_info=error)
            name = type(error).__name__
            error = Transient("InternalError", f"{name} in {self.step.name}; see the worker's log")
        now = datetime.now(UTC)
        since, failures = at.heartbeat.failing_since or now, at.heartbeat.failures + 1
        overdue = (now - since).total_seconds() > at.settings.retry_seconds
        exhausted = overdue and failures >= _FEWEST_FAILURES
        final = not self.step.persistent and (isinstance(error, Permanent) or exhausted)
        if not final and not at.info.is_local:
            at.beat(failing_since=since, failures=failures)
            await at.say(f"{error.message}; retrying", reason=error.reason, warning=True)
        return ApplicationError(error.message, type=error.reason, non_retryable=final)


def implements(
    step: Step[In, Out],
) -> Callable[[Callable[[Attempt, In], Awaitable[Out]]], Implementation[In, Out]]:
    return lambda function: Implementation(step, function)


def was_asked_to_stop() -> bool:
    """Whether the workflow cancelled this step, as against a timeout or the worker's shutdown."""
    details = activity.cancellation_details()
    return details is not None and details.cancel_requested


def heartbeat_pause(settings: Settings, quiet_seconds: float) -> float:
    """The longer a step has had no news, the rarer its heartbeats."""
    longest = min(settings.waiting_heartbeat_seconds, settings.heartbeat_seconds * 3 / 4)
    return min(max(settings.poll_seconds, quiet_seconds), longest)

"""A worker's picture of a plan, kept up to date so that no move has to list all its imports."""

import asyncio
import json
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from wherry.contracts.base import Failure
from wherry.contracts.plans import FailedAction
from wherry.errors import Permanent
from wherry.kube.client import Kube
from wherry.kube.watch import Listed, Selection, list_and_watch
from wherry.plans.decide import decide
from wherry.plans.members import MemberState, essentials_of, roster_of
from wherry.plans.roster import Roster
from wherry.plans.snapshot import PlanDecision, PlanSnapshot
from wherry.plans.store import PlanStore, as_text
from wherry.plans.waves import WaveCache
from wherry.resources.imports import IMPORT
from wherry.resources.kind import ObjectRef
from wherry.resources.models import parse
from wherry.resources.objects import Object, is_cancelled, is_deleting
from wherry.resources.plans import PLAN, PlanSpec
from wherry.util.concurrency import for_each
from wherry.util.threads import in_thread

# Long enough to bridge the activities of one run, which may go to several workers in turn.
_IDLE_SECONDS = 120


@dataclass(frozen=True)
class Look:
    plan: Object
    snapshot: PlanSnapshot
    decision: PlanDecision


class PlanFollower:
    """It learns of changes to the plan and its imports from watches, which may lag, so whatever
    acts on them takes a `confirmed_look`."""

    def __init__(self, kube: Kube, plan: ObjectRef) -> None:
        self._kube, self.store = kube, PlanStore(kube, plan)
        self.changed = asyncio.Event()
        self.imports: dict[str, str] = {}
        """The essentials of each, as JSON."""
        self._known_gone: set[str] = set()
        self._listed = asyncio.Event()
        self._plan: Object | None = None
        self._doubts_plan = True
        self._spec: tuple[int, PlanSpec | Failure] | None = None
        self._waves = WaveCache(plan)
        self.shown_at = -math.inf
        """When the plan's status was last written from here."""
        self._import_watch = asyncio.create_task(self._watch_imports())
        self._plan_watch = asyncio.create_task(self._watch_plan())

    def close(self) -> None:
        self._import_watch.cancel()
        self._plan_watch.cancel()

    async def look(self, failed_action: FailedAction | None = None) -> Look | None:
        """None if the plan is gone."""
        await self._listed.wait()
        if (plan := await self._latest_plan()) is None:
            return None
        roster, imports = await self.store.roster(), dict(self.imports)
        # The first look at 10,000 VMs takes a second.
        return await in_thread(lambda: self._decide(plan, roster, imports, failed_action))

    async def confirmed_look(self, failed_action: FailedAction | None = None) -> Look | None:
        """With a fresh copy of each import that the decision rests on."""
        fresh: set[str] = set()
        self._doubts_plan = True
        while look := await self.look(failed_action):
            snapshot, decision = look.snapshot, look.decision
            if decision.state != "Reconciling" or (decision.action and snapshot.needs_selecting):
                return await self._look_at_all(failed_action)
            suspects = snapshot.having(MemberState.IMPORTING, MemberState.ROLLING_BACK)
            names = {member.import_name for member in suspects + decision.members}
            # One that another worker has only just made would pass for deleted.
            lost = snapshot.having(MemberState.DELETED, MemberState.FAILED)
            names |= {one.import_name for one in lost if not one.import_text} - self._known_gone
            if not (stale := names - fresh):
                break
            await for_each(stale, self.refresh)
            fresh |= stale
        return look

    async def refresh(self, name: str) -> None:
        before = self.imports.get(name)
        found = await self._kube.get(IMPORT, self.store.plan.namespace, name)
        # Whatever the watch brought meanwhile may be newer, and if not, it will bring this too.
        if self.imports.get(name) is before:
            self._note(name, json.dumps(essentials_of(found)) if found else None)

    def note_status_write(self) -> None:
        self.shown_at, self._doubts_plan = time.monotonic(), True

    async def _latest_plan(self) -> Object | None:
        """Even asking for its version costs the API server 40 ms, if it names 10,000 VMs."""
        if self._doubts_plan:
            self._doubts_plan = False
            try:
                if not (self._plan and await self._kube.is_latest(PLAN, self._plan)):
                    self._plan = await self._kube.resolve(self.store.plan)
            except BaseException:
                self._doubts_plan = True
                raise
        return self._plan

    async def _look_at_all(self, failed_action: FailedAction | None) -> Look | None:
        self._import_watch.cancel()
        self._listed.clear()
        self._doubts_plan = True
        self._import_watch = asyncio.create_task(self._watch_imports())
        return await self.look(failed_action)

    async def _watch_imports(self) -> None:
        selection = replace(self.store.selection, transform=lambda obj: as_text(essentials_of(obj)))
        async for event in list_and_watch(self._kube, selection):
            if isinstance(event, Listed):
                self.imports = {one["name"]: one["text"] for one in event.objects}
                self._listed.set()
                self.changed.set()
            else:
                self._note(event.obj["name"], None if event.deleted else event.obj["text"])

    async def _watch_plan(self) -> None:
        plan, seen = self.store.plan, None
        selection = Selection(
            PLAN, plan.namespace, fields=f"metadata.name={plan.name}", metadata_only=True
        )
        async for event in list_and_watch(self._kube, selection):
            self._doubts_plan = True
            is_edit = isinstance(event, Listed) or event.deleted or is_deleting(event.obj)
            generation = None if isinstance(event, Listed) else event.obj["metadata"]["generation"]
            if is_edit or generation != seen:
                self.changed.set()
            seen = generation

    def _note(self, name: str, text: str | None) -> None:
        before = self.imports.pop(name, None)
        if text:
            self.imports[name] = text
            self._known_gone.discard(name)
        else:
            self._known_gone.add(name)
        if _gist(before) != _gist(text):
            self.changed.set()

    def _decide(
        self,
        plan: Object,
        roster: Roster,
        imports: dict[str, str],
        failed_action: FailedAction | None,
    ) -> Look:
        generation = plan["metadata"]["generation"]
        if not self._spec or self._spec[0] != generation:
            self._spec = generation, _spec_of(plan)
        read, problem = self._spec[1], None
        spec = read if isinstance(read, PlanSpec) else None
        if isinstance(read, Failure):
            problem = read
        elif failed_action and failed_action.generation == generation:
            problem = failed_action
        if not roster.selection and (problem or is_cancelled(plan)):
            # Otherwise the VMs are selected anew.
            roster = roster_of(imports)
        waves = self._waves.waves(roster, imports)
        snapshot = PlanSnapshot(spec, roster, waves, datetime.now(UTC), is_cancelled(plan), problem)
        return Look(plan, snapshot, decide(snapshot))


class PlanFollowers:
    """One for each plan, for as long as this worker's activities come back to it."""

    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._idle: dict[str, tuple[PlanFollower, asyncio.TimerHandle]] = {}

    @contextmanager
    def lend(self, plan: ObjectRef) -> Iterator[PlanFollower]:
        """To one activity at a time. An attempt that overlaps with another gets its own."""
        follower = self._take(plan.uid) or PlanFollower(self._kube, plan)
        try:
            yield follower
        finally:
            self._close(plan.uid)
            expiry = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._close, plan.uid)
            self._idle[plan.uid] = follower, expiry

    async def aclose(self) -> None:
        for uid in list(self._idle):
            self._close(uid)

    def _take(self, uid: str) -> PlanFollower | None:
        if uid not in self._idle:
            return None
        follower, expiry = self._idle.pop(uid)
        expiry.cancel()
        return follower

    def _close(self, uid: str) -> None:
        if follower := self._take(uid):
            follower.close()


def _spec_of(plan: Object) -> PlanSpec | Failure:
    try:
        return parse(PlanSpec, plan["spec"], "spec").without_vms()
    except Permanent as error:
        return Failure(reason=error.reason, message=error.message)


def _gist(text: str | None) -> Object | None:
    obj: Object | None = json.loads(text or "null")
    return obj and obj | {"metadata": obj["metadata"] | {"resourceVersion": None}}

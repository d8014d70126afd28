"""Gathers the facts for `safety.decide`, afresh for each action."""

import asyncio
from contextlib import nullcontext
from dataclasses import dataclass, field

from activities.common.context import ActivityContext
from activities.imports.common import journal_of, source_lock, source_of, vm_index, volumes_of
from wherry.contracts.imports import ResolvedImport
from wherry.errors import Permanent, WherryError
from wherry.imports.copies import other_copy_state, target_state
from wherry.imports.safety import (
    MINDING_OTHER_COPIES,
    UNDOING,
    Decision,
    Facts,
    GuardedAction,
    JournalState,
    Refusal,
    SourceState,
    Verdict,
    VmState,
    decide,
)
from wherry.imports.source import Power, Source, VmGone


@dataclass
class Guard:
    ctx: ActivityContext
    resolved: ResolvedImport
    disk_revision: str | None = None
    """That of the copy, for an action that depends on the copy being current."""
    source: Source | None = None
    """A login that the activity has open anyway."""
    facts: Facts = field(init=False)
    """Those of the last decision."""
    _source_error: WherryError | None = field(init=False, default=None)

    async def decide(self, action: GuardedAction) -> Decision:
        """Raises the source's own error where the decision has to wait for the source."""
        decision: Decision = Verdict.LOOK_AT_SOURCE
        if self.source is None:
            decision = await self._decide(action, SourceState.UNSEEN)
        if decision is Verdict.LOOK_AT_SOURCE:
            # The slow look comes first, so that the journal and the claim are the freshest facts.
            decision = await self._decide(action, await self._see_source(action))
        if decision is Verdict.WAIT_FOR_SOURCE and self._source_error:
            raise self._source_error
        return decision

    async def require(self, action: GuardedAction) -> Verdict:
        if isinstance(decision := await self.decide(action), Refusal):
            raise Permanent(decision.reason, self.explain(decision))
        return decision

    def explain(self, refusal: Refusal) -> str:
        return refusal.template.format(source=self.resolved.vm.name, target=self.resolved.target)

    async def _decide(self, action: GuardedAction, source: SourceState) -> Decision:
        ctx, resolved, journal = self.ctx, self.resolved, journal_of(self.ctx)
        volumes_ready = action is GuardedAction.DELETE_SPOOL and await self._volumes_ready()
        entry, ended, lock_lost, target, other_copy = await asyncio.gather(
            journal.read(),
            ctx.has_ended(),
            self._lock_lost(),
            target_state(ctx.kube, resolved, journal.key),
            self._other_copy(action, source),
        )
        if entry and action not in UNDOING:
            entry.require_known_to(resolved)
        state = JournalState.FAILED if entry and entry.failure else JournalState.OPEN
        self.facts = Facts(
            journal=state if entry and not ended else JournalState.GONE,
            source_was_stopped=bool(entry and entry.stopped_at),
            target_was_started=bool(entry and entry.target_started),
            lock_lost=lock_lost,
            source=source,
            target=target,
            other_copy=other_copy,
            volumes_ready=volumes_ready,
        )
        return decide(action, self.facts)

    async def _lock_lost(self) -> bool:
        vm_lock = source_lock(self.ctx, self.resolved.vm)
        return bool(vm_lock and await vm_lock.others(self.ctx.lock_owner))

    async def _other_copy(self, action: GuardedAction, source: SourceState) -> VmState:
        if action not in MINDING_OTHER_COPIES or source is SourceState.UNSEEN:
            return VmState.ABSENT
        return await other_copy_state(vm_index(self.ctx), self.resolved, journal_of(self.ctx).key)

    async def _volumes_ready(self) -> bool:
        destination, volumes = volumes_of(self.ctx, self.resolved)
        states = [await destination.state(volume) for volume in volumes]
        return all(state and state.ready for state in states)

    async def _see_source(self, action: GuardedAction) -> SourceState:
        vm = self.resolved.vm
        login = nullcontext(self.source) if self.source else source_of(self.ctx, self.resolved)
        try:
            async with login as source:
                if action in UNDOING and not await source.has_disks(vm):
                    return SourceState.INCOMPLETE
                if await source.power(vm) is not Power.OFF:
                    return SourceState.RUNNING
                if (
                    self.disk_revision
                    and await source.disk_revision(vm, self.disk_revision) != self.disk_revision
                ):
                    return SourceState.RAN_SINCE_COPY
                return SourceState.OFF
        except VmGone:
            return SourceState.GONE
        except WherryError as error:
            self._source_error = error
            return SourceState.UNREACHABLE

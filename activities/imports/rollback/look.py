"""Gathers the facts for a rollback's `decide`, afresh before each action."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from activities.common.context import ActivityContext
from activities.imports.common import journal_of, source_lock, source_of, vm_index
from wherry.contracts.base import Failure
from wherry.contracts.imports import ResolvedImport
from wherry.contracts.rollback import Step
from wherry.contracts.sources import SourceVm
from wherry.errors import WherryError
from wherry.imports.journal import JournalRecord
from wherry.imports.rollback.decide import Facts, Obstacle, Turn, decide
from wherry.imports.rollback.record import RollbackRecord
from wherry.imports.rollback.target import Target, find_rival
from wherry.imports.safety import SourceState
from wherry.imports.source import Power, Source, VmGone
from wherry.resources.objects import Object, is_deleting

# So many failures in a row, in about fifteen seconds, are no longer taken for a hiccup.
PATIENCE = 4

_SWITCHING_POWER: tuple[Step, ...] = ("HaltTarget", "StartSource", "RestartTarget")


@dataclass(frozen=True)
class Sight:
    step: Step
    facts: Facts
    target: Target
    entry: JournalRecord
    record: RollbackRecord


@dataclass(frozen=True)
class Look:
    ctx: ActivityContext
    resolved: ResolvedImport
    source: Source

    async def next(self) -> Sight | None:
        """None if the journal is gone, or has ended. Raises if the source must be waited for."""
        while True:
            # The slow look comes first, so that the journal and the claim are the freshest facts.
            source, lacks_disks, error = await self._see_source()
            entry = await journal_of(self.ctx).read()
            if not (entry and (record := entry.rollback)) or record.end:
                return None
            target = await Target.read(self.ctx.kube, self.resolved, record)
            lock = source_lock(self.ctx, self.resolved.vm)
            facts = Facts(
                has_failed=entry.failure is not None,
                lock_lost=bool(lock and await lock.others(self.ctx.lock_owner)),
                source=source,
                source_lacks_disks=lacks_disks,
                source_is_to_run=self.resolved.vm.running,
                source_has_run=entry.runs_again,
                target=target.state,
                target_is_marked=target.strategy_before is not None,
                target_is_to_run=target.strategy_before not in (None, "Halted"),
                target_lingers=bool(target.vm and is_deleting(target.vm)),
            )
            rival = None
            if decide(facts) in _SWITCHING_POWER:
                rival = await find_rival(self.ctx.kube, self.resolved, record, vm_index(self.ctx))
            decision = decide(facts := replace(facts, rival_runs=rival is not None))
            if isinstance(decision, str):
                return Sight(decision, facts, target, entry, record)
            if error and (decision is Turn.WAIT_FOR_SOURCE or self.ctx.details.failures < PATIENCE):
                raise error
            cause = None
            if isinstance(decision, Obstacle):
                message = explain(self.ctx, self.resolved, decision, rival)
                message += f": {error.message}" if error else ""
                cause = Failure(reason=decision.reason, message=message)
            await journal_of(self.ctx).write(failure=cause)

    async def _see_source(self) -> tuple[SourceState, bool, WherryError | None]:
        try:
            return *await see_source(self.source, self.resolved.vm), None
        except WherryError as error:
            return SourceState.UNREACHABLE, False, error


@asynccontextmanager
async def looking(ctx: ActivityContext, resolved: ResolvedImport) -> AsyncIterator[Look]:
    async with source_of(ctx, resolved) as source:
        yield Look(ctx, resolved, source)


async def see_source(source: Source, vm: SourceVm) -> tuple[SourceState, bool]:
    """Also returns whether it lacks a disk that was imported."""
    try:
        lacks_disks = not await source.has_disks(vm)
        is_off = await source.power(vm) is Power.OFF
    except VmGone:
        return SourceState.GONE, False
    return SourceState.OFF if is_off else SourceState.RUNNING, lacks_disks


def explain(
    ctx: ActivityContext, resolved: ResolvedImport, obstacle: Obstacle, rival: Object | None = None
) -> str:
    named = "a VirtualMachine of another namespace"
    if rival and ctx.settings.may_name(rival["metadata"]["namespace"], resolved.home):
        named = f"VirtualMachine {rival['metadata']['namespace']}/{rival['metadata']['name']}"
    return obstacle.template.format(source=resolved.vm.name, target=resolved.target, rival=named)

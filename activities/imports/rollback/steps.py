"""The steps that switch power and delete. Each acts only while it is the one called for."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime

from activities.common.context import ActivityContext
from activities.common.implementation import implements
from activities.imports.common import journal_of
from activities.imports.power import await_power
from activities.imports.rollback.look import PATIENCE, Look, Sight, looking
from activities.imports.target import target_changes
from wherry.contracts import rollback as contracts
from wherry.contracts.base import Failure, Owned
from wherry.contracts.rollback import Headway
from wherry.errors import Permanent, WherryError
from wherry.imports.rollback.decide import Obstacle
from wherry.imports.safety import VmState
from wherry.kube.errors import Conflict, NotFound
from wherry.resources.rollback import is_rolling_back
from wherry.util.waiting import Waiting, WaitTimedOut

_Action = Callable[[Look, Sight], Awaitable[Waiting | None]]


@implements(contracts.HALT_TARGET)
async def halt_target(ctx: ActivityContext, _: Owned) -> Headway:
    async def halt(look: Look, sight: Sight) -> Waiting | None:
        if not sight.entry.shutdown_asked_at:
            # From here on the sweeper keeps the journal, and the VM counts as one that is off.
            await journal_of(ctx).write(shutdown_asked_at=datetime.now(UTC))
        try:
            with suppress(Conflict, NotFound):
                await sight.target.halt(ctx.kube)
        except Permanent as error:
            if sight.facts.target not in (VmState.STARTING, VmState.READY):
                raise
            message = f"VirtualMachine {look.resolved.target} cannot be halted: {error.message}"
            await journal_of(ctx).write(failure=Failure(reason="VmRefused", message=message))
            return None
        is_stopping = sight.facts.target is VmState.STOPPING
        return Waiting(f"the instance of {look.resolved.target} to stop") if is_stopping else None

    return await _while_called_for(ctx, halt)


@implements(contracts.START_SOURCE)
async def start_source(ctx: ActivityContext, _: Owned) -> Headway:
    async def start(look: Look, sight: Sight) -> None:
        vm, journal = look.resolved.vm, journal_of(ctx)
        try:
            await look.source.power_on(vm)
        except WherryError as error:
            # Someone has deleted the new VM meanwhile, so the source is all that can run.
            is_last = sight.record.target_uid and sight.facts.target is VmState.ABSENT
            if is_last or ctx.details.failures < PATIENCE:
                raise
            message = f"{vm.name} cannot be started: {error.message}"
            await journal.write(failure=Failure(reason="SourceNotStarted", message=message))
            return
        try:
            await await_power(ctx, look.source, look.resolved, running=True)
        except WaitTimedOut:
            stopped = Obstacle.SOURCE_STOPPED
            message = stopped.template.format(source=vm.name)
            await journal.write(failure=Failure(reason=stopped.reason, message=message))
        else:
            await journal.write(runs_again=True)

    return await _while_called_for(ctx, start)


@implements(contracts.DELETE_TARGET)
async def delete_target(ctx: ActivityContext, _: Owned) -> Headway:
    async def delete(look: Look, sight: Sight) -> Waiting | None:
        with suppress(Conflict, NotFound):
            await sight.target.delete(ctx.kube)
        lingers = sight.facts.target_lingers
        return Waiting(f"VirtualMachine {look.resolved.target} to be deleted") if lingers else None

    return await _while_called_for(ctx, delete)


@implements(contracts.RESTART_TARGET)
async def restart_target(ctx: ActivityContext, _: Owned) -> Headway:
    async def restart(_: Look, sight: Sight) -> None:
        with suppress(Conflict, NotFound):
            await sight.target.restart(ctx.kube)

    return await _while_called_for(ctx, restart)


async def _while_called_for(ctx: ActivityContext, act: _Action) -> Headway:
    """Each write to the new VM is of the version that was seen. After a conflict it looks again."""
    ctx.amends = is_rolling_back
    if (entry := await journal_of(ctx).read()) is None:
        return Headway(next="ReportRollback")

    async with looking(ctx, entry.resolved) as look:

        async def advance() -> Headway | Waiting:
            while (sight := await look.next()) and sight.step == ctx.info.activity_type:
                if waiting := await act(look, sight):
                    return waiting
            return Headway(next=sight.step if sight else "ReportRollback")

        return await ctx.wait_until(advance, seconds=None, on=target_changes(entry.resolved))

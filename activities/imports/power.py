"""Switching the source off, and on again."""

import asyncio
from datetime import UTC, datetime

from activities.common.context import ActivityContext
from activities.common.implementation import implements
from activities.imports.common import journal_of, source_of
from activities.imports.gates import at_the_gate
from activities.imports.guard import Guard
from activities.imports.guest.jobs import not_restarted, run_job, void_job_before_shutdown
from activities.imports.warm.common import standing_of
from activities.imports.warm.snapshots import leave_as_found
from wherry.contracts import imports as contracts
from wherry.contracts.base import StatusUpdate
from wherry.contracts.imports import ImportInput, ResolvedImport, ShutdownResult
from wherry.errors import Permanent
from wherry.imports.copies import find_target
from wherry.imports.journal import Journal, JournalRecord
from wherry.imports.safety import Decision, GuardedAction, Refusal, Verdict
from wherry.imports.source import Power, Source, VmGone
from wherry.resources.conditions import condition
from wherry.util.threads import await_despite_cancel
from wherry.util.waiting import Waiting, WaitTimedOut

# Cutting power takes seconds; this only bounds a hypervisor that never reports.
_POWER_OFF_SECONDS = 900
# vCenter's power state may lag a little behind the task that changed it.
_POWER_ON_SECONDS = 30
# A rollback gives a slow guest this many times its grace, since it is in no hurry.
_ROLLBACK_PATIENCE = 10


@implements(contracts.SHUT_DOWN_SOURCE)
async def shut_down(ctx: ActivityContext, request: ImportInput) -> ShutdownResult:
    resolved, vm, journal = request.resolved, request.resolved.vm, journal_of(ctx)
    entry = await journal.update_unless_failed()
    async with source_of(ctx, resolved) as source:
        guard = Guard(ctx, resolved, source=source)
        power = await source.power(vm)
        if not (entry.shutdown_asked_at or entry.stopped_at):
            await _require_open_gate(ctx, resolved)
            await _require_short_downtime(ctx, resolved)
            if (asked := resolved.spec.before_shutdown) and power is not Power.OFF:
                await guard.require(GuardedAction.SHUT_DOWN_SOURCE)
                await run_job(ctx, resolved, "before-shutdown", asked.job, asked.timeout_seconds)
                await _require_open_gate(ctx, resolved)
                power = await source.power(vm)
        elif power is Power.ON and not entry.stopped_at:
            # The intent may be all that an earlier attempt got to. Only the window's end counts.
            await at_the_gate(ctx, resolved)
        await guard.require(GuardedAction.SHUT_DOWN_SOURCE)
        if power is not Power.OFF and not entry.stopped_at:
            entry = await _ask(source, resolved, journal, entry, power)
            sent_at, grace = entry.shutdown_sent_at, resolved.spec.shutdown_seconds
            if (
                not sent_at
                or await _await_off(ctx, source, resolved, sent_at, grace) is not Power.OFF
            ):
                if resolved.spec.on_shutdown_timeout == "Fail":
                    message = (
                        f"{vm.name} has not shut down in {grace} s, and power is not to be cut"
                    )
                    raise Permanent("ShutdownTimedOut", message)
                await guard.require(GuardedAction.SHUT_DOWN_SOURCE)
                await _cut_power(ctx, source, resolved)
        stopped_at = entry.stopped_at or datetime.now(UTC)
        await journal.update_unless_failed(stopped_at=stopped_at)
        return ShutdownResult(
            disk_revision=await source.disk_revision(vm),
            since=entry.shutdown_asked_at or stopped_at,
        )


async def _ask(
    source: Source, resolved: ResolvedImport, journal: Journal, entry: JournalRecord, power: Power
) -> JournalRecord:
    """Record the intent and, unless power is to be cut at once, ask the guest to shut down."""

    async def both() -> JournalRecord:
        noted = await journal.update_unless_failed(
            shutdown_asked_at=entry.shutdown_asked_at or datetime.now(UTC),
            guest_answered=entry.guest_answered or power is Power.ON,
        )
        if resolved.spec.force_power_off or noted.shutdown_sent_at:
            return noted
        await source.shut_down(resolved.vm)
        # The guest's time counts from here, however long ago an earlier attempt meant to ask.
        return await journal.update_unless_failed(shutdown_sent_at=datetime.now(UTC))

    # A cancel between the two would have the rollback wait for a shutdown that never comes.
    return await await_despite_cancel(asyncio.create_task(both()))


@implements(contracts.RESTORE_SOURCE)
async def restore_source(ctx: ActivityContext, request: ImportInput) -> str:
    """Returns what became of the source, if we asked it to stop, and of a new VM that is kept."""
    resolved, journal, news = request.resolved, journal_of(ctx), []
    entry = await journal.read()
    if entry and entry.shutdown_asked_at:
        async with source_of(ctx, resolved) as source:
            try:
                news.append(await _switch_on(ctx, source, resolved, entry))
            except VmGone as gone:
                news.append(f"{resolved.vm.name} was not switched on: {gone.message}")
    elif entry and entry.jobs.get("before-shutdown"):
        news.append(not_restarted(resolved))
    if entry and await find_target(ctx.kube, resolved, journal.key):
        why = "since it may be the only whole copy"
        news.append(f"VirtualMachine {resolved.target} is left as it is, {why}")
    return "; ".join(news)


async def _switch_on(
    ctx: ActivityContext, source: Source, resolved: ResolvedImport, entry: JournalRecord
) -> str:
    vm, journal, guard = resolved.vm, journal_of(ctx), Guard(ctx, resolved, source=source)

    async def decided() -> Decision | Waiting:
        decision = await guard.decide(GuardedAction.POWER_ON_SOURCE)
        stopping = Waiting(f"the instance of {resolved.target} to stop")
        return stopping if decision is Verdict.WAIT_FOR_TARGET else decision

    await source.end_exports(vm, journal)
    if entry.stopped_at is None:
        power = await _see_shutdown_through(ctx, source, resolved, entry)
        # Power is cut only to a guest that is seen to be shutting down, and only to restart it.
        hangs = power is Power.STOPPING and _was_asked(resolved, entry)
        if hangs and resolved.spec.on_shutdown_timeout != "Fail" and await decided() is Verdict.GO:
            await _cut_power(ctx, source, resolved)
        elif power is not Power.OFF:
            return f"{vm.name} never stopped, but its guest may yet shut down as asked"
        await journal.write(stopped_at=datetime.now(UTC))
    if await source.power(vm) is Power.OFF:
        if isinstance(decision := await ctx.wait_until(decided, seconds=None), Refusal):
            return f"{vm.name} was not switched on: {guard.explain(decision)}"
        await source.power_on(vm)
        try:
            await await_power(ctx, source, resolved, running=True)
        except WaitTimedOut:
            return f"{vm.name} was switched on, but is off again"
    await journal.write(runs_again=True)
    return f"{vm.name} is running at the source"


def _was_asked(resolved: ResolvedImport, entry: JournalRecord) -> bool:
    return entry.guest_answered and not resolved.spec.force_power_off


async def _see_shutdown_through(
    ctx: ActivityContext, source: Source, resolved: ResolvedImport, entry: JournalRecord
) -> Power:
    """A shutdown cannot be called back: a guest that is on now may be off in a minute."""
    # With no record of the request, it may have got through only a moment ago.
    since = entry.shutdown_sent_at or ctx.info.scheduled_time
    patience = _ROLLBACK_PATIENCE if _was_asked(resolved, entry) else 1
    return await _await_off(ctx, source, resolved, since, resolved.spec.shutdown_seconds * patience)


@implements(contracts.TIDY_SOURCE)
async def tidy_source(ctx: ActivityContext, request: ImportInput) -> None:
    journal = journal_of(ctx)
    if request.resolved.spec.warm:
        await leave_as_found(ctx, request.resolved)
    if await journal.read_notes():
        async with source_of(ctx, request.resolved) as source:
            await source.tidy(request.resolved.vm, journal)


async def _require_open_gate(ctx: ActivityContext, resolved: ResolvedImport) -> None:
    """The last look: a queue, an outage or a dead worker may lie between the gate and here."""
    try:
        waiting = await at_the_gate(ctx, resolved)
        why = waiting and f"waiting for {waiting.what}"
    except Permanent as error:
        why = error.message
    if why:
        if resolved.spec.before_shutdown:
            await void_job_before_shutdown(ctx, resolved)
        raise Permanent(contracts.GATE_SHUT, why)


async def _require_short_downtime(ctx: ActivityContext, resolved: ResolvedImport) -> None:
    if resolved.spec.warm and not (await standing_of(ctx)).may_shut_down:
        raise Permanent(contracts.GATE_SHUT, "no pass has just shown that the downtime is short")


async def _await_off(
    ctx: ActivityContext, source: Source, resolved: ResolvedImport, since: datetime, seconds: int
) -> Power:
    """The power state once the VM is off, or the time is over."""

    async def check() -> Power | Waiting:
        power = await source.power(resolved.vm)
        waited = (datetime.now(UTC) - since).total_seconds()
        if power is Power.OFF or waited >= seconds:
            return power
        return Waiting(f"{resolved.vm.name} to shut down, at most {seconds} s")

    return await ctx.wait_until(check, seconds=None)


async def _cut_power(ctx: ActivityContext, source: Source, resolved: ResolvedImport) -> None:
    fields = {"importConditions": [condition("VMPoweringOff")]}
    await ctx.write_progress(StatusUpdate(owner=ctx.owner, fields=fields))
    await source.power_off(resolved.vm)
    await await_power(ctx, source, resolved, running=False)


async def await_power(
    ctx: ActivityContext, source: Source, resolved: ResolvedImport, *, running: bool
) -> None:
    async def check() -> Waiting | None:
        if (await source.power(resolved.vm) is not Power.OFF) == running:
            return None
        return Waiting(f"{resolved.vm.name} to power {'on' if running else 'off'}")

    seconds = _POWER_ON_SECONDS if running else _POWER_OFF_SECONDS
    await ctx.wait_until(check, seconds=seconds, from_now=True)

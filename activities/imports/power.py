"""Switching the source off, and on again."""

import asyncio
from datetime import UTC, datetime

from activities.imports.common import journal_of, restarted, source_of
from activities.imports.gates import at_the_gate
from activities.runtime import Attempt, Waiting, implements
from wherry.contracts import imports as steps
from wherry.contracts.base import StatusUpdate
from wherry.contracts.imports import Plan, Planned, Stopped
from wherry.errors import Permanent
from wherry.hypervisors.source import Power, Source, VmGone
from wherry.imports.journal import Entry, Journal
from wherry.resources.base import condition
from wherry.threads import outlast

# Cutting or restoring power takes seconds; this only bounds a hypervisor that never reports.
_POWER_SECONDS = 900
# A rollback gives a slow guest this many times its grace, since it is in no hurry.
_ROLLBACK_PATIENCE = 10


@implements(steps.SHUT_DOWN)
async def shut_down(at: Attempt, about: Planned) -> Stopped:
    plan, vm, journal = about.plan, about.plan.vm, journal_of(at)
    entry = await journal.proceed()
    async with source_of(at, plan) as source:
        power = await source.power(vm)
        if not (entry.shutdown_asked_at or entry.stopped_at):
            await _require_open_gate(at, plan)
        elif power is Power.ON and not entry.stopped_at:
            # The intent may be all that an earlier attempt got to. Only the window's end counts.
            await at_the_gate(at, plan)
        if power is not Power.OFF:
            if entry.stopped_at:
                raise restarted(vm)
            entry = await _ask(source, plan, journal, entry, power)
            sent_at, grace = entry.shutdown_sent_at, plan.spec.shutdown_seconds
            if not sent_at or await _await_off(at, source, plan, sent_at, grace) is not Power.OFF:
                await journal.proceed()
                await _cut_power(at, source, plan)
        stopped_at = entry.stopped_at or datetime.now(UTC)
        await journal.proceed(stopped_at=stopped_at)
        return Stopped(epoch=await source.epoch(vm), since=entry.shutdown_asked_at or stopped_at)


async def _ask(source: Source, plan: Plan, journal: Journal, entry: Entry, power: Power) -> Entry:
    """Record the intent and, unless power is to be cut at once, ask the guest to shut down."""

    async def both() -> Entry:
        noted = await journal.proceed(
            shutdown_asked_at=entry.shutdown_asked_at or datetime.now(UTC),
            guest_answered=entry.guest_answered or power is Power.ON,
        )
        if plan.spec.force_power_off or noted.shutdown_sent_at:
            return noted
        await source.shut_down(plan.vm)
        # The guest's time counts from here, however long ago an earlier attempt meant to ask.
        return await journal.proceed(shutdown_sent_at=datetime.now(UTC))

    # A cancel between the two would have the rollback wait for a shutdown that never comes.
    return await outlast(asyncio.create_task(both()))


@implements(steps.RESTORE_SOURCE)
async def restore_source(at: Attempt, about: Planned) -> str:
    """Returns what became of the source, or nothing if we never asked it to stop."""
    plan, vm, journal = about.plan, about.plan.vm, journal_of(at)
    entry = await journal.read()
    if entry is None or entry.shutdown_asked_at is None:
        return ""
    async with source_of(at, plan) as source:
        try:
            await source.end_exports(vm, journal)
            if entry.stopped_at is None:
                # With no record of the request, it may have got through only a moment ago.
                since = entry.shutdown_sent_at or at.info.scheduled_time
                if not await _see_shutdown_through(at, source, plan, since, entry.guest_answered):
                    return f"{vm.name} never stopped, but its guest may yet shut down as asked"
                await journal.write(stopped_at=datetime.now(UTC))
            if await source.power(vm) is Power.OFF:
                await source.power_on(vm)
                await _until(at, source, plan, running=True)
        except VmGone as gone:
            return f"{vm.name} was not switched on: {gone.message}"
    return f"{vm.name} is running at the source"


async def _see_shutdown_through(
    at: Attempt, source: Source, plan: Plan, since: datetime, guest_answered: bool
) -> bool:
    """A shutdown cannot be called back: a guest that is on now may be off in a minute.

    Returns whether the VM is off. Power is cut only to one that is seen to be shutting down.
    """
    grace = plan.spec.shutdown_seconds
    power = await _await_off(at, source, plan, since, grace)
    if power is not Power.OFF and guest_answered and not plan.spec.force_power_off:
        power = await _await_off(at, source, plan, since, grace * _ROLLBACK_PATIENCE)
        if power is Power.STOPPING:
            await _cut_power(at, source, plan)
            return True
    return power is Power.OFF


@implements(steps.TIDY_SOURCE)
async def tidy_source(at: Attempt, about: Planned) -> None:
    journal = journal_of(at)
    if await journal.read_notes():
        async with source_of(at, about.plan) as source:
            await source.tidy(about.plan.vm, journal)


async def _require_open_gate(at: Attempt, plan: Plan) -> None:
    """The last look: a queue, an outage or a dead worker may lie between the gate and here."""
    try:
        waiting = await at_the_gate(at, plan)
    except Permanent as error:
        raise Permanent(steps.GATE_SHUT, error.message) from None
    if waiting:
        raise Permanent(steps.GATE_SHUT, f"waiting for {waiting.what}")


async def _await_off(
    at: Attempt, source: Source, plan: Plan, since: datetime, seconds: int
) -> Power:
    """The power state once the VM is off, or the time is over."""

    async def check() -> Power | Waiting:
        power = await source.power(plan.vm)
        waited = (datetime.now(UTC) - since).total_seconds()
        if power is Power.OFF or waited >= seconds:
            return power
        return Waiting(f"{plan.vm.name} to shut down, at most {seconds} s")

    return await at.until(check, seconds=None)


async def _cut_power(at: Attempt, source: Source, plan: Plan) -> None:
    fields = {"importConditions": [condition("VMPoweringOff")]}
    await at.show(StatusUpdate(owner=at.owner, fields=fields))
    await source.power_off(plan.vm)
    await _until(at, source, plan, running=False)


async def _until(at: Attempt, source: Source, plan: Plan, *, running: bool) -> None:
    async def check() -> Waiting | None:
        if (await source.power(plan.vm) is not Power.OFF) == running:
            return None
        return Waiting(f"{plan.vm.name} to power {'on' if running else 'off'}")

    await at.until(check, seconds=_POWER_SECONDS, from_now=True)

"""Switching the source off, and on again."""

import asyncio
from datetime import UTC, datetime

from activities.common.context import Attempt, Waiting
from activities.common.implementation import implements
from activities.imports.common import journal_of, source_of
from activities.imports.gates import at_the_gate
from activities.imports.guard import Guard
from wherry.contracts import imports as steps
from wherry.contracts.base import StatusUpdate
from wherry.contracts.imports import Plan, Planned, Stopped
from wherry.errors import Permanent
from wherry.imports.copies import find_target
from wherry.imports.journal import Entry, Journal
from wherry.imports.safety import Action, Decision, Refusal, Verdict
from wherry.imports.source import Power, Source, VmGone
from wherry.resources.conditions import condition
from wherry.util.threads import outlast

# Cutting or restoring power takes seconds; this only bounds a hypervisor that never reports.
_POWER_SECONDS = 900
# A rollback gives a slow guest this many times its grace, since it is in no hurry.
_ROLLBACK_PATIENCE = 10


@implements(steps.SHUT_DOWN)
async def shut_down(at: Attempt, about: Planned) -> Stopped:
    plan, vm, journal = about.plan, about.plan.vm, journal_of(at)
    entry = await journal.proceed()
    async with source_of(at, plan) as source:
        guard = Guard(at, plan, source=source)
        power = await source.power(vm)
        if not (entry.shutdown_asked_at or entry.stopped_at):
            await _require_open_gate(at, plan)
        elif power is Power.ON and not entry.stopped_at:
            # The intent may be all that an earlier attempt got to. Only the window's end counts.
            await at_the_gate(at, plan)
        await guard.require(Action.SHUT_DOWN_SOURCE)
        if power is not Power.OFF and not entry.stopped_at:
            entry = await _ask(source, plan, journal, entry, power)
            sent_at, grace = entry.shutdown_sent_at, plan.spec.shutdown_seconds
            if not sent_at or await _await_off(at, source, plan, sent_at, grace) is not Power.OFF:
                if plan.spec.on_shutdown_timeout == "Fail":
                    message = (
                        f"{vm.name} has not shut down in {grace} s, and power is not to be cut"
                    )
                    raise Permanent("ShutdownTimedOut", message)
                await guard.require(Action.SHUT_DOWN_SOURCE)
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
    """Returns what became of the source, if we asked it to stop, and of a new VM that is kept."""
    plan, journal, news = about.plan, journal_of(at), []
    entry = await journal.read()
    if entry and entry.shutdown_asked_at:
        async with source_of(at, plan) as source:
            try:
                news.append(await _switch_on(at, source, plan, entry))
            except VmGone as gone:
                news.append(f"{plan.vm.name} was not switched on: {gone.message}")
    if entry and await find_target(at.kube, plan, journal.key):
        news.append(
            f"VirtualMachine {plan.target} is left as it is, since it may be the only whole copy"
        )
    return "; ".join(news)


async def _switch_on(at: Attempt, source: Source, plan: Plan, entry: Entry) -> str:
    vm, journal, guard = plan.vm, journal_of(at), Guard(at, plan, source=source)

    async def decided() -> Decision | Waiting:
        decision = await guard.decide(Action.POWER_ON_SOURCE)
        stopping = Waiting(f"the instance of {plan.target} to stop")
        return stopping if decision is Verdict.WAIT_FOR_TARGET else decision

    await source.end_exports(vm, journal)
    if entry.stopped_at is None:
        power = await _see_shutdown_through(at, source, plan, entry)
        # Power is cut only to a guest that is seen to be shutting down, and only to restart it.
        hangs = power is Power.STOPPING and _was_asked(plan, entry)
        if hangs and plan.spec.on_shutdown_timeout != "Fail" and await decided() is Verdict.GO:
            await _cut_power(at, source, plan)
        elif power is not Power.OFF:
            return f"{vm.name} never stopped, but its guest may yet shut down as asked"
        await journal.write(stopped_at=datetime.now(UTC))
    if await source.power(vm) is Power.OFF:
        if isinstance(decision := await at.until(decided, seconds=None), Refusal):
            return f"{vm.name} was not switched on: {guard.explain(decision)}"
        await source.power_on(vm)
        await _until(at, source, plan, running=True)
    await journal.write(runs_again=True)
    return f"{vm.name} is running at the source"


def _was_asked(plan: Plan, entry: Entry) -> bool:
    return entry.guest_answered and not plan.spec.force_power_off


async def _see_shutdown_through(at: Attempt, source: Source, plan: Plan, entry: Entry) -> Power:
    """A shutdown cannot be called back: a guest that is on now may be off in a minute."""
    # With no record of the request, it may have got through only a moment ago.
    since = entry.shutdown_sent_at or at.info.scheduled_time
    patience = _ROLLBACK_PATIENCE if _was_asked(plan, entry) else 1
    return await _await_off(at, source, plan, since, plan.spec.shutdown_seconds * patience)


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

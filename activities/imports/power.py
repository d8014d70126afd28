"""Switching the source off, and on again."""

from datetime import UTC, datetime

from activities.imports.common import journal_of, restarted, source_of
from activities.imports.gates import at_the_gate
from activities.runtime import Attempt, Waiting, implements
from wherry.contracts import imports as steps
from wherry.contracts.base import StatusUpdate
from wherry.contracts.imports import Plan, Planned, Stopped
from wherry.errors import Permanent
from wherry.hypervisors.source import Power, Source, VmGone
from wherry.resources.base import condition

# Cutting or restoring power takes seconds; this only bounds a hypervisor that never reports.
_POWER_SECONDS = 900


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
            asked_at = entry.shutdown_asked_at or datetime.now(UTC)
            entry = await journal.proceed(shutdown_asked_at=asked_at)
            if not plan.spec.force_power_off:
                await source.shut_down(vm)
            if (
                plan.spec.force_power_off
                or await _after_grace(at, source, plan, asked_at) != Power.OFF
            ):
                await journal.proceed()
                await _cut_power(at, source, plan)
        stopped_at = entry.stopped_at or datetime.now(UTC)
        await journal.proceed(stopped_at=stopped_at)
        return Stopped(epoch=await source.epoch(vm), since=entry.shutdown_asked_at or stopped_at)


@implements(steps.RESTORE_SOURCE)
async def restore_source(at: Attempt, about: Planned) -> bool:
    """Returns whether the source, which we had asked to stop, runs."""
    plan, vm, journal = about.plan, about.plan.vm, journal_of(at)
    entry = await journal.read()
    if entry is None or entry.shutdown_asked_at is None:
        return False
    async with source_of(at, plan) as source:
        try:
            await source.end_exports(vm, journal)
            if entry.stopped_at is None:
                # A shutdown cannot be called back: a guest that is on now may be off in a minute.
                if await _after_grace(at, source, plan, entry.shutdown_asked_at) is Power.STOPPING:
                    await _cut_power(at, source, plan)
                await journal.write(stopped_at=datetime.now(UTC))
            if await source.power(vm) is Power.OFF:
                await source.power_on(vm)
                await _until(at, source, plan, running=True)
        except VmGone as gone:
            await at.say(gone.message, reason=gone.reason, warning=True)
            return False
    return True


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


async def _after_grace(at: Attempt, source: Source, plan: Plan, asked_at: datetime) -> Power:
    """The power state once the VM is off, or the guest's time to shut down is over."""

    async def check() -> Power | Waiting:
        power = await source.power(plan.vm)
        waited = (datetime.now(UTC) - asked_at).total_seconds()
        if power is Power.OFF or waited >= plan.spec.shutdown_seconds:
            return power
        return Waiting(f"{plan.vm.name} to shut down, at most {plan.spec.shutdown_seconds} s")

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

    await at.until(check, seconds=at.elapsed + _POWER_SECONDS)

"""Booting a throwaway copy of a warm import's VM, while its source runs."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from activities.common.context import ActivityContext
from activities.common.implementation import implements
from activities.imports.common import (
    journal_of,
    rehearsal_vm_of,
    remove_rehearsal_vm,
    transfer_pod_of,
)
from activities.imports.direct.attempt import Attempt
from activities.imports.gates import live_controls
from activities.imports.guest.convert import run_pod
from activities.imports.warm.common import show, standing_of
from activities.imports.warm.disks import update_passes
from activities.imports.warm.next_step import shut_by
from wherry.contracts import warm as contracts
from wherry.contracts.imports import JOURNAL_CLOSED, ResolvedImport
from wherry.contracts.warm import RehearsalInput
from wherry.errors import Permanent, WherryError
from wherry.imports.guest import proof
from wherry.imports.guest.outcome import fitted, status_of
from wherry.kube.wakeups import WatchTarget
from wherry.resources.conditions import find_condition
from wherry.resources.external import KUBEVIRT_VM, KUBEVIRT_VMI
from wherry.resources.objects import dig, is_deleting
from wherry.resources.warm import RehearsalStatus, WarmStatus
from wherry.util.threads import await_despite_cancel
from wherry.util.waiting import Waiting


@implements(contracts.REHEARSE)
async def rehearse(ctx: ActivityContext, request: RehearsalInput) -> WarmStatus:
    """How it went is a result. Only what keeps it from being recorded is a failure."""
    last = (await journal_of(ctx).update_unless_failed()).rehearsal
    if not (last and last.name == request.rehearsal.name and last.has_ended):
        await _Rehearsal(ctx, request).run()
    return (await standing_of(ctx)).status()


class _Rehearsal:
    def __init__(self, ctx: ActivityContext, request: RehearsalInput) -> None:
        self._ctx, self._resolved, self._asked = ctx, request.resolved, request.rehearsal
        self._vm = rehearsal_vm_of(ctx, request.resolved)
        self._status = RehearsalStatus(
            name=self._asked.name,
            phase="Booting",
            message="booting a copy",
            virtual_machine=self._vm.name,
            started_at=datetime.now(UTC).replace(microsecond=0),
        )

    async def run(self) -> None:
        ctx, resolved = self._ctx, self._resolved
        attempt = await Attempt.taken_over(ctx, resolved)
        last = (await journal_of(ctx).update_unless_failed()).rehearsal
        # A person may be using a copy that an earlier call has kept.
        if last and (last.name, last.phase) == (self._asked.name, "Kept"):
            self._status = last
        try:
            if self._status.phase == "Booting":
                await update_passes(attempt, gate_was_open_at_rehearsal=await self._is_gate_open())
                await self._record()
                await self._boot(attempt)
                if self._asked.keep_seconds:
                    # The workflow tells of that, and then calls again.
                    return await self._record(phase="Kept", kept_until=self._kept_until())
            await self._keep()
            outcome = {"phase": "Passed"}
        except Permanent as error:
            if error.reason == JOURNAL_CLOSED:
                raise
            outcome = {"phase": "Failed", "message": error.message}
        await attempt.update()
        await remove_rehearsal_vm(ctx, resolved)
        return await self._record(**outcome)

    async def _boot(self, attempt: Attempt) -> None:
        ctx, resolved, timeouts = self._ctx, self._resolved, self._resolved.spec.timeouts
        await remove_rehearsal_vm(ctx, resolved)
        manifest = await self._vm.checked_manifest(self._asked.network)
        # Longhorn takes a second user of a volume for a live migration.
        pod = transfer_pod_of(ctx, resolved)
        seconds = timeouts.transfer_pod_seconds
        await ctx.wait_until(pod.remove, seconds=seconds, on=[pod.changes], from_now=True)
        standing = await standing_of(ctx)
        if not standing.in_sync or standing.entry.shutdown_asked_at or standing.entry.stopped_at:
            raise Permanent("NotInSync", "the copy is no longer in sync, or the cutover has begun")
        if resolved.spec.convert_guest:
            converted = replace(self._vm, resolved=await self._convert(attempt))
            manifest = await converted.checked_manifest(self._asked.network)
        began = ctx.elapsed
        await await_despite_cancel(asyncio.create_task(ctx.kube.create(KUBEVIRT_VM, manifest)))
        await self._remove_unless_current(attempt)
        seconds = timeouts.boot_seconds
        await ctx.wait_until(self._ready, seconds=seconds, on=self._vm.changes, from_now=True)
        boot_seconds = round(ctx.elapsed - began)
        where = f"on {self._asked.network}" if self._asked.network else "with no NIC"
        news = {
            "message": f"a copy {where} was ready after {boot_seconds} s",
            "boot_seconds": boot_seconds,
        }
        self._status = self._status.model_copy(update=news)
        await self._check_guest()

    async def _remove_unless_current(self, attempt: Attempt) -> None:
        try:
            await attempt.update()
        except WherryError:
            # The import has moved on, and will not look for what was just made.
            with suppress(WherryError):
                await self._vm.remove()
            raise

    async def _convert(self, attempt: Attempt) -> ResolvedImport:
        claims, pod, began = self._vm.own_claims, self._vm.conversion_pod, self._ctx.elapsed
        await self._record(message="converting a copy")
        await claims.create_missing()
        made = await pod.create()
        await self._remove_unless_current(attempt)

        async def require_wanted() -> None:
            await self._require_wanted()
            if await self._has_gate_opened():
                raise Permanent("Withdrawn", "the gate has opened before the copy was converted")

        report = await run_pod(self._ctx, pod, made, require_wanted)
        seconds = self._resolved.spec.timeouts.transfer_pod_seconds
        await self._ctx.wait_until(pod.remove, seconds=seconds, on=[pod.changes], from_now=True)
        status = status_of(report, self._ctx.elapsed - began)
        await update_passes(attempt, conversion_seconds=status.seconds)
        await self._record(message="booting a copy", conversion=status)
        return fitted(claims.resolved, report)

    async def _check_guest(self) -> None:
        """Only by its agent. A connection to its address, or a Job's, would reach the source."""
        ctx, resolved, check = self._ctx, self._resolved, self._resolved.spec.guest_check
        if not (check and check.needs_agent):
            return
        expected = proof.expected_addresses(resolved) if self._asked.network else []

        async def proved() -> list[str] | Waiting:
            await self._require_wanted()
            instance = await ctx.kube.get(KUBEVIRT_VMI, resolved.namespace, self._vm.name)
            return proof.proved_by_agent(instance, expected)

        seconds, changes = check.timeout_seconds, self._vm.changes
        facts = await ctx.wait_until(proved, seconds=seconds, on=changes, from_now=True)
        message = f"{self._status.message}, and {', '.join(facts)}"
        self._status = self._status.model_copy(update={"proved": facts, "message": message})

    async def _require_wanted(self) -> None:
        if await self._is_withdrawn():
            raise Permanent("Withdrawn", "spec.rehearsal was changed before the copy was ready")

    async def _ready(self) -> Waiting | None:
        vm = await self._vm.find()
        if vm is None or is_deleting(vm):
            raise Permanent("TargetDeleted", f"someone deleted VirtualMachine {self._vm.name}")
        if dig(vm, "status", "ready"):
            return None
        await self._require_wanted()
        news = (dig(vm, "status", "printableStatus"), find_condition(vm, "Ready").get("message"))
        return Waiting(": ".join(filter(None, [f"{self._vm.name} to be ready", *news])))

    def _kept_until(self) -> datetime:
        now = datetime.now(UTC).replace(microsecond=0)
        return now + timedelta(seconds=self._asked.keep_seconds)

    async def _keep(self) -> None:
        """Not beyond the opening of the gate, whose window may be short."""
        ctx, until = self._ctx, self._status.kept_until
        if not until:
            return

        async def is_over() -> Waiting | None:
            has_opened = await self._has_gate_opened()
            is_unwanted = await self._is_withdrawn() or not await self._vm.find()
            if has_opened or is_unwanted or datetime.now(UTC) >= until:
                return None
            return Waiting(f"the rehearsal with {self._vm.name} to end at {until:%H:%M:%S} UTC")

        changes = [*WatchTarget.owner(ctx.owner), *self._vm.changes]
        await ctx.wait_until(is_over, seconds=None, on=changes)

    async def _is_withdrawn(self) -> bool:
        controls = await live_controls(self._ctx, self._resolved)
        return not isinstance(controls, Waiting) and controls.rehearsal != self._asked

    async def _has_gate_opened(self) -> bool:
        """Raises once the import has failed."""
        was_open = (await standing_of(self._ctx)).passes.gate_was_open_at_rehearsal
        return not was_open and await self._is_gate_open()

    async def _is_gate_open(self) -> bool:
        return not shut_by(await live_controls(self._ctx, self._resolved), self._resolved)

    async def _record(self, **fields: object) -> None:
        self._status = self._status.model_copy(update=fields)
        entry = await journal_of(self._ctx).update_unless_failed(rehearsal=self._status)
        await show(self._ctx, (await standing_of(self._ctx, entry)).status())

"""A first-come, first-served queue for counting locks, with one Lease for each waiter.

Nobody polls it. Whoever joins or leaves hands the free places to those who are next.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime

from temporalio.client import Client

from wherry.kube.client import Kube
from wherry.kube.errors import Conflict
from wherry.kube.locks import Lock, LockOwner, LockSlot
from wherry.resources.external import LEASE
from wherry.resources.models import Model
from wherry.resources.objects import Object, annotations
from wherry.util.names import digest

_WAITER = "wherry.dev/waiter"
"""The label of such a Lease, and the annotation that holds the waiter."""


class Waiter(Model):
    holder: LockOwner
    slots: list[LockSlot]
    """It is given all of them together."""
    since: datetime
    urgent: bool = False
    """Goes before all who are not."""


class Queue:
    def __init__(
        self,
        kube: Kube,
        temporal: Client,
        namespace: str,
        wake: Callable[[LockOwner], Awaitable[bool]],
    ) -> None:
        """`wake` tells a waiter that it has its slots, and returns False if it is gone for good."""
        self._kube, self._temporal, self._namespace, self._wake = kube, temporal, namespace, wake
        # Only spares conflicts: the locks themselves are safe between workers.
        self._serving = asyncio.Lock()

    async def join(self, waiter: Waiter) -> int | None:
        """The number of rivals ahead, or None once it has its slots. It may join again."""
        async with self._serving:
            line = await self._line()
            is_new = waiter.holder not in line
            line.setdefault(waiter.holder, (waiter, None))
            left = await self._serve(line, waiter.holder, check_holders=not is_new)
            if _ahead(waiter, left) is None:
                return None
            if is_new:
                with suppress(Conflict):
                    await self._kube.create(LEASE, self._lease(waiter))
            if is_new and _ahead(waiter, left) == 0:
                # It may have just missed the last leaver, and the holders may all be dead.
                left = await self._serve(await self._line(), waiter.holder, check_holders=True)
            return _ahead(waiter, left)

    async def leave(self, holder: LockOwner, slots: list[LockSlot]) -> None:
        """Give up a place in the queue, or the slots."""
        async with self._serving:
            line = await self._line()
            if lease := line.pop(holder, (None, None))[1]:
                await self._kube.delete(LEASE, lease)
            for slot in slots:
                await self._lock(slot).release(holder)
            await self._serve(line, holder, check_holders=False)

    async def _serve(
        self,
        line: dict[LockOwner, tuple[Waiter, Object | None]],
        caller: LockOwner,
        *,
        check_holders: bool,
    ) -> list[Waiter]:
        """Returns who still waits, in order."""
        locks = {
            slot.subject: self._lock(slot) for queued, _ in line.values() for slot in queued.slots
        }
        held = {subject: await lock.holders(prune=check_holders) for subject, lock in locks.items()}
        awaited: set[str] = set()
        left = []
        for waiter, lease in sorted(
            line.values(), key=lambda queued: (not queued[0].urgent, queued[0].since)
        ):
            holder = waiter.holder
            # A busy host holds up only those who need that host.
            lacking = {
                slot.subject
                for slot in waiter.slots
                if holder not in held[slot.subject]
                and (slot.subject in awaited or not slot.fits(held[slot.subject]))
            }
            if lacking or not await self._grant(waiter):
                awaited |= lacking
                left.append(waiter)
                continue
            is_there = holder == caller or await self._wake(holder)
            for slot in waiter.slots:
                if is_there:
                    held[slot.subject][holder] = slot.weight
                else:
                    await self._lock(slot).release(holder)
            if lease:
                await self._kube.delete(LEASE, lease)
        return left

    async def _grant(self, waiter: Waiter) -> bool:
        for slot in waiter.slots:
            lock = self._lock(slot)
            if await lock.acquire(
                waiter.holder, slot.limit, weight=slot.weight, capacity=slot.capacity
            ):
                return False
        return True

    async def _line(self) -> dict[LockOwner, tuple[Waiter, Object | None]]:
        leases = await self._kube.list(LEASE, self._namespace, labels=_WAITER)
        waiters = [Waiter.model_validate_json(annotations(lease)[_WAITER]) for lease in leases]
        return {
            queued.holder: (queued, lease) for queued, lease in zip(waiters, leases, strict=True)
        }

    def _lease(self, waiter: Waiter) -> Object:
        metadata = {
            "namespace": self._namespace,
            "name": f"wherry-waiter-{digest(waiter.holder.workflow_id, length=20)}",
            "labels": {_WAITER: ""},
            "annotations": {_WAITER: waiter.model_dump_json(exclude_defaults=True)},
        }
        return {"metadata": metadata}

    def _lock(self, slot: LockSlot) -> Lock:
        return Lock(self._kube, self._temporal, self._namespace, slot.subject)


def _ahead(waiter: Waiter, left: list[Waiter]) -> int | None:
    subjects = {slot.subject for slot in waiter.slots}
    rivals = [
        queued.holder for queued in left if any(slot.subject in subjects for slot in queued.slots)
    ]
    return rivals.index(waiter.holder) if waiter.holder in rivals else None

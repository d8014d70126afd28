"""Counting locks that all workers share, each kept in one Lease.

A hold does not expire: a run may be stuck for a day and still own its VM. It is dropped only
when its run is over and nothing will resume it.
"""

import json
from contextlib import suppress

from temporalio.client import Client

from wherry.kube.client import Kube
from wherry.kube.errors import Conflict, NotFound
from wherry.kube.wakeups import WatchTarget
from wherry.resources.external import LEASE
from wherry.resources.kind import ObjectRef
from wherry.resources.models import Model
from wherry.resources.objects import FINALIZER, ROLLBACK_FINALIZER, Object, annotations, finalizers
from wherry.temporal.status import is_open
from wherry.util.names import digest

_HOLDERS = "wherry.dev/holders"
_SUBJECT = "wherry.dev/subject"


class LockOwner(Model):
    workflow_id: str
    owner: ObjectRef | None = None

    def __str__(self) -> str:
        return str(self.owner or f"workflow {self.workflow_id}")

    async def is_alive(self, kube: Kube, temporal: Client) -> bool:
        if await is_open(temporal, self.workflow_id):
            return True
        # The starter resumes a terminated run for as long as its object has our finalizer.
        found = await kube.resolve(self.owner) if self.owner else None
        return found is not None and bool({FINALIZER, ROLLBACK_FINALIZER} & {*finalizers(found)})


_Weights = dict[LockOwner, int]


class LockSlot(Model):
    """A place in a lock that has `limit` holders, whose weights add up to at most `capacity`."""

    subject: str
    limit: int = 1
    weight: int = 1
    capacity: int | None = None

    def fits(self, held: _Weights) -> bool:
        heavy = self.capacity is not None and sum(held.values()) + self.weight > self.capacity
        return len(held) < self.limit and not heavy


class Lock:
    def __init__(self, kube: Kube, temporal: Client, namespace: str, subject: str) -> None:
        self._kube, self._temporal = kube, temporal
        self._namespace, self._subject = namespace, subject
        self._name = f"wherry-lock-{digest(subject, length=20)}"

    @property
    def changes(self) -> WatchTarget:
        return WatchTarget(LEASE, self._namespace, self._name)

    async def others(self, holder: LockOwner) -> list[LockOwner]:
        """The live holders besides `holder`."""
        held = _holders(await self._read())
        held.pop(holder, None)
        return list(await self._alive(held))

    async def holders(self, *, prune: bool) -> _Weights:
        """With `prune`, only the live ones, which costs a call to Temporal for each."""
        held = _holders(await self._read())
        return await self._alive(held) if prune else held

    async def acquire(
        self, holder: LockOwner, limit: int = 1, *, weight: int = 1, capacity: int | None = None
    ) -> list[LockOwner]:
        """Take a slot and return nothing, or return those who fill the lock."""
        slot = LockSlot(subject=self._subject, limit=limit, weight=weight, capacity=capacity)
        while True:
            lease = await self._read()
            held = _holders(lease)
            if holder in held:
                return []
            if not slot.fits(held) and not slot.fits(held := await self._alive(held)):
                return list(held)
            with suppress(Conflict):
                await self._write(lease, held | {holder: weight})
                return []

    async def release(self, holder: LockOwner) -> None:
        while holder in (held := _holders(lease := await self._read())):
            del held[holder]
            with suppress(Conflict):
                await self._write(lease, held)
                return

    async def _alive(self, held: _Weights) -> _Weights:
        return {
            holder: held[holder]
            for holder in held
            if await holder.is_alive(self._kube, self._temporal)
        }

    async def _read(self) -> Object | None:
        return await self._kube.get(LEASE, self._namespace, self._name)

    async def _write(self, lease: Object | None, held: _Weights) -> None:
        listed = [
            lock_owner.wire() | ({"weight": weight} if weight > 1 else {})
            for lock_owner, weight in held.items()
        ]
        notes = {_SUBJECT: self._subject, _HOLDERS: json.dumps(listed)}
        if lease is None:
            meta = {"namespace": self._namespace, "name": self._name, "annotations": notes}
            await self._kube.create(LEASE, {"metadata": meta})
        elif not held:
            await self._kube.delete(LEASE, lease, if_unchanged=True)
        else:
            lease["metadata"]["annotations"] = notes
            try:
                await self._kube.replace(LEASE, lease)
            except NotFound as error:
                raise Conflict(error.reason, error.message) from None


def _holders(lease: Object | None) -> _Weights:
    listed = json.loads(annotations(lease).get(_HOLDERS, "[]")) if lease else []
    return {LockOwner.model_validate(item): item.get("weight", 1) for item in listed}

"""The status writer and the locks, against the real API server."""

import asyncio

import pytest

from tests.support.objects import conditions, events
from wherry.contracts.base import StatusUpdate
from wherry.kube.finalizers import change_finalizers
from wherry.kube.locks import Lock, LockOwner
from wherry.kube.status import write_status
from wherry.resources.conditions import condition
from wherry.resources.external import CONFIG_MAP, LEASE
from wherry.resources.imports import IMPORT
from wherry.resources.kind import ObjectRef
from wherry.resources.objects import FINALIZER


@pytest.fixture
async def owner(lab, kube, namespace):
    """An import that has no result yet, and no run that would write one."""
    lab.process("starter").kill()
    spec = {"virtualMachineName": "a", "sourceCluster": {"kind": "None", "name": "a"}}
    metadata = {"namespace": namespace, "name": "a"}
    return ObjectRef.of(await kube.create(IMPORT, {"metadata": metadata, "spec": spec}))


async def test_writers_at_once_lose_nothing(kube, owner):
    def update(index):
        disk = {"diskName": f"d{index % 4}", "diskConditions": [condition(f"C{index}")]}
        return StatusUpdate(owner=owner, fields={"diskImportStatus": [disk]})

    await asyncio.gather(*(write_status(kube, update(index)) for index in range(12)))
    disks = (await kube.resolve(owner))["status"]["diskImportStatus"]
    assert [len(disk["diskConditions"]) for disk in disks] == [3] * 4


async def test_a_repeated_write_changes_nothing_and_counts_its_event(lab, kube, owner):
    update = StatusUpdate(owner=owner, state="Ready", reason="Done", message="done", event="Normal")
    await write_status(kube, update)
    first = await kube.resolve(owner)
    await write_status(kube, update)
    assert await kube.resolve(owner) == first
    assert {name: one["status"] for name, one in conditions(first).items()} == {
        "Ready": "True",
        "Reconciling": "False",
        "Stalled": "False",
    }
    assert [
        one["count"] for one in events(lab, owner.namespace, "a") if one["reason"] == "Done"
    ] == [2]


async def test_a_result_is_not_taken_back(lab, kube, owner):
    await write_status(
        kube, StatusUpdate(owner=owner, state="Ready", reason="Running", message="a")
    )
    result = await kube.resolve(owner)
    stale = StatusUpdate(owner=owner, state="Stalled", reason="Stale", message="b", event="Warning")
    await write_status(kube, stale)
    assert await kube.resolve(owner) == result
    assert events(lab, owner.namespace, "a") == []


async def test_a_later_object_of_the_same_name_is_not_written(kube, owner):
    earlier, before = owner.model_copy(update={"uid": "another"}), await kube.resolve(owner)
    await write_status(kube, StatusUpdate(owner=earlier, message="stale"))
    assert not await change_finalizers(kube, earlier, add=[FINALIZER])
    assert await kube.resolve(owner) == before


async def test_a_lock_admits_its_limit_and_drops_only_dead_holders(kube, temporal, namespace):
    async def holder(index):
        meta = {"namespace": namespace, "name": f"h{index}", "finalizers": [FINALIZER]}
        return LockOwner(
            workflow_id=f"{namespace}-{index}",
            owner=ObjectRef.of(await kube.create(CONFIG_MAP, {"metadata": meta})),
        )

    lock, holders = Lock(kube, temporal, namespace, "subject"), [await holder(i) for i in range(8)]
    blockers = await asyncio.gather(*(lock.acquire(one, 3) for one in holders))
    inside = [one for one, blocked in zip(holders, blockers, strict=True) if not blocked]
    outsider = next(one for one in holders if one not in inside)
    assert len(inside) == 3
    assert await lock.acquire(inside[0], 3) == []

    await change_finalizers(kube, inside[0].owner, remove=[FINALIZER])
    assert await lock.acquire(outsider, 3) == []
    await asyncio.gather(*(lock.release(one) for one in holders))
    assert await kube.list(LEASE, namespace) == []

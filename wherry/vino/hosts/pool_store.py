"""Reads and writes the pools of a namespace, without a lock that a killed worker could keep.

An allocation depends on every pool, but only one object can be written against its version. So a
writer first touches all pools, each against the version that it read. Of two writers that overlap,
at least one then meets a conflict, and begins again from what the other has written.
"""

import asyncio
import copy
import random
import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from wherry.kube.client import Kube
from wherry.kube.errors import Conflict, NotFound
from wherry.resources.ippools import IP_POOL
from wherry.resources.objects import Object, annotations
from wherry.vino.hosts.ipam import Ipam
from wherry.vino.hosts.marks import Marks
from wherry.vino.hosts.pool import Pool, empty_pool
from wherry.vino.hosts.spec import Network

T = TypeVar("T")

_TOUCHED = "wherry.dev/touched"
_TRIES = 20


def ipam_of(objects: Sequence[Object], marks: Marks) -> Ipam:
    return Ipam([Pool.of(obj) for obj in objects], marks.holder, marks.prefix)


async def create_missing(kube: Kube, marks: Marks, networks: Sequence[Network]) -> None:
    for network in networks:
        if ipam_of(await kube.list(IP_POOL, marks.namespace), marks).find(network) is None:
            with suppress(Conflict):
                await kube.create(IP_POOL, empty_pool(marks.namespace, network))


async def change_pools(kube: Kube, marks: Marks, edit: Callable[[Ipam], T]) -> T:
    for attempt in range(_TRIES):
        objects = await kube.list(IP_POOL, marks.namespace)
        ipam = ipam_of(objects, marks)
        # In a thread, because the first allocation for many nodes would hold up heartbeats.
        result = await asyncio.to_thread(edit, ipam)
        with suppress(Conflict, NotFound):
            await _write(kube, objects, ipam.pools)
            return result
        await asyncio.sleep(random.uniform(0, 0.05 * attempt))
    raise Conflict("Conflict", f"the IPPools in {marks.namespace} keep changing")


async def _write(kube: Kube, objects: list[Object], pools: list[Pool]) -> None:
    changed = [place for place, obj in enumerate(objects) if Pool.of(obj) != pools[place]]
    if changed and len(objects) > 1:
        objects = [await _touch(kube, obj) for obj in objects]
    for place in changed:
        pools[place].write_into(objects[place])
        await kube.replace(IP_POOL, objects[place], strict=True)


async def _touch(kube: Kube, obj: Object) -> Object:
    touched = copy.deepcopy(obj)
    touched["metadata"]["annotations"] = annotations(obj) | {_TOUCHED: secrets.token_hex(8)}
    return await kube.replace(IP_POOL, touched)

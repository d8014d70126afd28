"""Removes spooled disks, journals and transfer pods that no run will come back for."""

import asyncio
import logging
from contextlib import suppress
from functools import partial
from typing import NoReturn

from temporalio.common import MetricMeter

from activities.common.environment import WorkerEnvironment
from wherry.contracts.imports import IMPORT_VM
from wherry.errors import WherryError
from wherry.imports.direct.holder import TRANSFER_POD_LABEL
from wherry.imports.direct.pod import remove_transfer_pod
from wherry.imports.journal import SHUT_DOWN_LABEL, Journal, import_key, journal_keys, read_journals
from wherry.imports.spool import Reservation
from wherry.kube.errors import Forbidden
from wherry.resources.external import POD
from wherry.resources.objects import OWNER_LABEL, labels
from wherry.temporal.status import listed_as_open, status_of
from wherry.util.threads import in_thread

log = logging.getLogger(__name__)


async def sweep_for_ever(env: WorkerEnvironment, meter: MetricMeter) -> NoReturn:
    free = meter.create_gauge("wherry_spool_free_bytes", "What further imports may reserve")
    while True:
        try:
            free.set(await in_thread(lambda: env.spool.room("")))
            for key, reservation in (await in_thread(env.spool.reservations)).items():
                if reservation is None or not await _is_wanted(env, reservation):
                    log.info("sweeping the orphaned spool %s", key)
                    await in_thread(partial(env.spool.remove, key))
            with suppress(Forbidden):
                await _sweep_journals(env)
                await _sweep_transfer_pods(env)
        except (WherryError, OSError) as error:
            log.warning("cannot sweep: %s", error)
        await asyncio.sleep(env.settings.sweep_seconds)


async def _is_wanted(env: WorkerEnvironment, reservation: Reservation) -> bool:
    holder = reservation.holder
    if not reservation.kept:
        return await holder.is_alive(env.kube, env.temporal)
    if holder.owner:
        return await env.kube.resolve(holder.owner) is not None
    return reservation.last_copy or await status_of(env.temporal, holder.workflow_id) is not None


async def _sweep_journals(env: WorkerEnvironment) -> None:
    """A journal holds a password. One whose source was shut down stays: it is the way back."""
    namespace = env.settings.system_namespace
    keys = await journal_keys(env.kube, namespace, f"{OWNER_LABEL},!{SHUT_DOWN_LABEL}")
    if keys:
        keys -= set(map(import_key, await listed_as_open(env.temporal, IMPORT_VM)))
    for key in keys:
        for entry in await read_journals(env.kube, namespace, f"{OWNER_LABEL}={key}"):
            # A terminated run may be started again for as long as Temporal knows it.
            untouched = not (entry.shutdown_asked_at or entry.stopped_at)
            if untouched and await status_of(env.temporal, entry.workflow_id) is None:
                log.info("sweeping the orphaned journal %s", key)
                await Journal(env.kube, namespace, entry.workflow_id).close()


async def _sweep_transfer_pods(env: WorkerEnvironment) -> None:
    """One without a journal serves nobody, and keeps a VM from its volumes."""
    namespace = env.settings.system_namespace
    for pod in await env.kube.list(POD, labels=f"{TRANSFER_POD_LABEL}={namespace}"):
        meta, key = pod["metadata"], labels(pod).get(OWNER_LABEL)
        if key and not await journal_keys(env.kube, namespace, f"{OWNER_LABEL}={key}"):
            log.info("sweeping the orphaned pod %s/%s", meta["namespace"], meta["name"])
            await remove_transfer_pod(env.kube, meta["namespace"], meta["name"], key)

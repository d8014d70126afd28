"""Removes spooled disks that no run will come back for."""

import asyncio
import logging
from functools import partial
from typing import NoReturn

from temporalio.common import MetricMeter

from activities.runtime import Env
from wherry.disks.spool import Reservation
from wherry.errors import WherryError
from wherry.threads import in_thread

log = logging.getLogger(__name__)


async def sweep_for_ever(env: Env, meter: MetricMeter) -> NoReturn:
    free = meter.create_gauge("wherry_spool_free_bytes", "What further imports may reserve")
    while True:
        try:
            free.set(await in_thread(lambda: env.spool.room("")))
            for key, reservation in (await in_thread(env.spool.reservations)).items():
                if reservation is None or not await _is_wanted(env, reservation):
                    log.info("sweeping the orphaned spool %s", key)
                    await in_thread(partial(env.spool.remove, key))
        except (WherryError, OSError) as error:
            log.warning("cannot sweep the spool: %s", error)
        await asyncio.sleep(env.settings.sweep_seconds)


async def _is_wanted(env: Env, reservation: Reservation) -> bool:
    holder = reservation.holder
    if reservation.kept:
        return holder.owner is None or await env.kube.resolve(holder.owner) is not None
    return await holder.is_alive(env.kube, env.temporal)

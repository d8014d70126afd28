"""Assembles the starter process."""

import asyncio
import logging

from starter.watcher.enabled import enabled_routes
from starter.watcher.watcher import Watcher
from wherry.kube import client as kube_client
from wherry.runtime.probes import serving_probes
from wherry.runtime.process import connect_patiently
from wherry.settings import Settings
from wherry.temporal.start import register_search_attributes

log = logging.getLogger(__name__)


async def serve(settings: Settings) -> None:
    routes = enabled_routes(settings)
    async with kube_client.connect() as kube:
        client = await connect_patiently()
        await register_search_attributes(client)
        async with serving_probes(settings, kube, client), asyncio.TaskGroup() as group:
            for route in routes:
                group.create_task(Watcher(route, kube, client, settings).run())
            log.info("starter ready for %s", ", ".join(route.kind.resource for route in routes))

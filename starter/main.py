"""Assembles the starter process."""

import asyncio
import logging

from starter.watcher.enabled import enabled_triggers
from starter.watcher.watcher import Watcher
from wherry.kube import client as kube_client
from wherry.runtime.probes import serving_probes
from wherry.runtime.process import connect_with_retries
from wherry.settings import Settings
from wherry.temporal.start import register_search_attributes

log = logging.getLogger(__name__)


async def serve(settings: Settings) -> None:
    triggers = enabled_triggers(settings)
    async with kube_client.connect() as kube:
        client = await connect_with_retries()
        await register_search_attributes(client)
        async with serving_probes(settings, kube, client), asyncio.TaskGroup() as group:
            for trigger in triggers:
                group.create_task(Watcher(trigger, kube, client, settings).run())
            log.info(
                "starter ready for %s", ", ".join(trigger.kind.resource for trigger in triggers)
            )

"""Assembles the starter process."""

import asyncio
import logging

import starter.routes
from starter.route import Route
from starter.watcher import Watcher
from wherry import temporal
from wherry.discovery import members
from wherry.errors import Permanent
from wherry.kube import client as kube_client
from wherry.service import connect_patiently
from wherry.settings import Settings

log = logging.getLogger(__name__)


def enabled_routes(settings: Settings) -> list[Route]:
    """WHERRY_KINDS lists resources by name, `default`, or `all`, which adds the opt-in ones."""
    routes: list[Route] = members(starter.routes, lambda value: isinstance(value, Route))
    wanted = settings.kinds or {"default"}
    known = {route.kind.resource for route in routes}
    if unknown := wanted - known - {"default", "all"}:
        message = (
            f"WHERRY_KINDS: {min(unknown)} is not one of default, all, {', '.join(sorted(known))}"
        )
        raise Permanent("UnknownKind", message)
    return [
        route
        for route in routes
        if wanted & {route.kind.resource, "all"} or ("default" in wanted and not route.opt_in)
    ]


async def serve(settings: Settings) -> None:
    routes = enabled_routes(settings)
    async with kube_client.connect() as kube:
        client = await connect_patiently()
        await temporal.register_search_attributes(client)
        async with asyncio.TaskGroup() as group:
            for route in routes:
                group.create_task(Watcher(route, kube, client, settings).run())
            log.info("starter ready for %s", ", ".join(route.kind.resource for route in routes))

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
from wherry.lifecycles import LIFECYCLES, Lifecycle
from wherry.probes import serving_probes
from wherry.service import connect_patiently
from wherry.settings import Settings

log = logging.getLogger(__name__)


def enabled_routes(settings: Settings) -> list[Route]:
    """WHERRY_KINDS lists lifecycles, resources, `default`, or `all`, which adds the opt-in ones."""
    routes: list[Route] = members(starter.routes, lambda value: isinstance(value, Route))
    wanted = settings.kinds or {"default"}
    if unknown := wanted.difference(*map(_words_for, routes)):
        names = ", ".join(one.name for one in LIFECYCLES)
        message = f"WHERRY_KINDS: {min(unknown)} is not default, all, {names} or a watched kind"
        raise Permanent("UnknownKind", message)
    return [route for route in routes if wanted & _words_for(route)]


def enabled_lifecycles(settings: Settings) -> list[Lifecycle]:
    words = set().union(*map(_words_for, enabled_routes(settings)))
    return [one for one in LIFECYCLES if one.name in words]


def _words_for(route: Route) -> set[str]:
    resource = route.kind.resource
    lifecycles = (x.name for x in LIFECYCLES if resource in x.kinds and x.opt_in == route.opt_in)
    return {resource, *lifecycles, "all"} | (set() if route.opt_in else {"default"})


async def serve(settings: Settings) -> None:
    routes = enabled_routes(settings)
    async with kube_client.connect() as kube:
        client = await connect_patiently()
        await temporal.register_search_attributes(client)
        async with serving_probes(settings, kube, client), asyncio.TaskGroup() as group:
            for route in routes:
                group.create_task(Watcher(route, kube, client, settings).run())
            log.info("starter ready for %s", ", ".join(route.kind.resource for route in routes))

"""What a kubelet asks of the worker and the starter."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from temporalio.client import Client
from temporalio.service import RPCError

from wherry.errors import WherryError
from wherry.kube.client import Kube
from wherry.runtime.http_server import listening
from wherry.settings import Settings

_ANSWER_SECONDS = 3


@asynccontextmanager
async def serving_probes(settings: Settings, kube: Kube, client: Client) -> AsyncIterator[None]:
    """`/healthz` asks nobody else: a restart would not end another server's outage."""

    async def ready(_: web.Request) -> web.Response:
        asking = "Kubernetes"
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                await kube.request("GET", "/version")
                asking = "Temporal"
                await client.service_client.check_health()
        except (WherryError, RPCError, TimeoutError):
            return web.Response(status=503, text=f"{asking} does not answer\n")
        return web.Response(text="ok\n")

    if settings.health_port is None:
        yield
        return
    routes = [web.get("/readyz", ready)]
    async with listening(
        routes, settings.bind, settings.health_port, what="probes", setting="WHERRY_HEALTH_PORT"
    ):
        yield

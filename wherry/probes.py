"""What a kubelet asks of the worker and the starter."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from temporalio.client import Client
from temporalio.service import RPCError

from wherry.errors import Permanent, WherryError
from wherry.kube.client import Kube
from wherry.settings import Settings

_ANSWER_SECONDS = 3


@asynccontextmanager
async def serving_probes(settings: Settings, kube: Kube, client: Client) -> AsyncIterator[None]:
    """`/healthz` asks nobody else: a restart would not end another server's outage."""

    async def alive(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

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

    app = web.Application()
    app.add_routes([web.get("/healthz", alive), web.get("/readyz", ready)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        if settings.health_port is not None:
            try:
                await web.TCPSite(runner, settings.bind, settings.health_port).start()
            except OSError as error:
                message = f"cannot serve probes: {error.strerror}; set WHERRY_HEALTH_PORT"
                raise Permanent("BadAddress", message) from None
        yield
    finally:
        await runner.cleanup()

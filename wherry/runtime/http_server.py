"""Serving HTTP on one of the operator's ports."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from aiohttp import web

from wherry.errors import Permanent


async def _healthy(_: web.Request) -> web.Response:
    return web.Response(text="ok\n")


@asynccontextmanager
async def listening(
    routes: Iterable[web.RouteDef], bind: str, port: int, *, what: str, setting: str
) -> AsyncIterator[int]:
    """Serves `routes` and `/healthz`, and yields the port. `what` and `setting` go in the error."""
    app = web.Application()
    app.add_routes([*routes, web.get("/healthz", _healthy)])
    # No access log: a path is the only key to a disk.
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, bind, port).start()
        except OSError as error:
            message = f"cannot serve {what}: {error.strerror}; set {setting}"
            raise Permanent("BadAddress", message) from None
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()

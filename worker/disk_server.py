"""Serves spooled disks to the destination, each at an unguessable URL."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from aiohttp import web
from temporalio.common import MetricCounter, MetricMeter

from wherry.disks.image import Extent, Image, window
from wherry.disks.sparse import SparseDisk
from wherry.disks.spool import Spool
from wherry.disks.transfer import IMAGE_FORMATS
from wherry.errors import Permanent
from wherry.settings import Settings
from wherry.threads import in_thread


@asynccontextmanager
async def serving_disks(
    spool: Spool, settings: Settings, meter: MetricMeter = MetricMeter.noop
) -> AsyncIterator[str]:
    """Yields the address at which the cluster reaches this worker."""
    served = meter.create_counter("wherry_served_bytes", "Disk images sent to destinations")

    async def disk(request: web.Request) -> web.StreamResponse:
        found = spool.find(*(request.match_info[part] for part in ("key", "slot", "file")))
        if found is None:
            raise web.HTTPNotFound
        slot, sealed = found
        with SparseDisk(slot.directory) as sparse:
            image = await in_thread(lambda: IMAGE_FORMATS[sealed.image_format](sparse))
            return await _send(request, image, served)

    async def healthy(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    app = web.Application()
    app.add_routes([web.get("/disks/{key}/{slot}/{file}", disk), web.get("/healthz", healthy)])
    # No access log: a path is the only key to a disk.
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, settings.bind, settings.disk_port).start()
        except OSError as error:
            message = f"cannot serve disks: {error.strerror}; set WHERRY_DISK_PORT or WHERRY_BIND"
            raise Permanent("BadAddress", message) from None
        yield (settings.disk_url or f"http://{settings.bind}:{runner.addresses[0][1]}").rstrip("/")
    finally:
        await runner.cleanup()


async def _send(request: web.Request, image: Image, served: MetricCounter) -> web.StreamResponse:
    try:
        start, stop, _ = request.http_range.indices(image.size)
    except ValueError:
        start = stop = 0
    if start >= stop:
        raise web.HTTPRequestRangeNotSatisfiable(headers={"Content-Range": f"bytes */{image.size}"})
    response = web.StreamResponse(headers={"Accept-Ranges": "bytes"})
    response.content_type, response.content_length = "application/octet-stream", stop - start
    if "Range" in request.headers:
        response.set_status(206)
        response.headers["Content-Range"] = f"bytes {start}-{stop - 1}/{image.size}"
    await response.prepare(request)
    if request.method == "HEAD":
        return response
    loop = asyncio.get_running_loop()
    with suppress(ConnectionError):
        for segment in window(image, start, stop):
            if not isinstance(segment, Extent):
                await response.write(segment)
                served.add(len(segment))
            elif request.transport and not request.transport.is_closing():
                served.add(await loop.sendfile(request.transport, image.disk.file, *segment))
            else:
                break
    return response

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
from wherry.listening import listening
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

    routes = [web.get("/disks/{key}/{slot}/{file}", disk)]
    setting = "WHERRY_DISK_PORT or WHERRY_BIND"
    async with listening(
        routes, settings.bind, settings.disk_port, what="disks", setting=setting
    ) as port:
        yield (settings.disk_url or f"http://{settings.bind}:{port}").rstrip("/")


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

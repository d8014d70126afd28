"""Serves spooled disks to the destination, each at an unguessable URL.

Longhorn before 1.9.2 drops a download that is silent for four seconds, and starts again from the
first byte. So the server has an event loop of its own, and reads the spool ahead in a thread.
"""

import asyncio
import os
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, asynccontextmanager, suppress

from aiohttp import web
from temporalio.common import MetricCounter, MetricMeter

from wherry.disks.extents import Extent
from wherry.disks.image import Image, Segment, window
from wherry.disks.sparse import SparseDisk
from wherry.disks.writer import IMAGE_FORMATS
from wherry.imports.spool import Spool
from wherry.runtime.http_server import listening
from wherry.settings import Settings
from wherry.util.threads import in_thread, on_own_loop
from wherry.util.units import MIB

_BATCH, _BATCHES_AHEAD = 8 * MIB, 8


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
    server = listening(routes, settings.bind, settings.disk_port, what="disks", setting=setting)
    async with on_own_loop(server) as port:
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
    batches = _cached_batches(image, start, stop)
    with suppress(ConnectionError):
        async with aclosing(_ahead(batches)) as segments:
            async for segment in segments:
                if not isinstance(segment, Extent):
                    await response.write(segment)
                    served.add(len(segment))
                elif request.transport and not request.transport.is_closing():
                    served.add(await loop.sendfile(request.transport, image.disk.file, *segment))
                else:
                    break
    return response


async def _ahead(batches: Iterator[list[Segment]]) -> AsyncGenerator[Segment]:
    loop = asyncio.get_running_loop()
    pool = ThreadPoolExecutor(1, "read-ahead")

    def ask() -> asyncio.Future[list[Segment]]:
        return loop.run_in_executor(pool, lambda: next(batches, []))

    asked = deque(ask() for _ in range(_BATCHES_AHEAD))
    try:
        while batch := await asked.popleft():
            asked.append(ask())
            for segment in batch:
                yield segment
    finally:
        # The disk's file is closed next.
        await in_thread(lambda: pool.shutdown(cancel_futures=True))


def _cached_batches(image: Image, start: int, stop: int) -> Iterator[list[Segment]]:
    """The image's segments, each read once, so that sendfile finds it in the page cache."""
    batch: list[Segment] = []
    size, buffer = 0, memoryview(bytearray(MIB))
    for segment in window(image, start, stop):
        for piece in _pieces(segment):
            batch.append(piece)
            if isinstance(piece, Extent):
                size += os.preadv(image.disk.file.fileno(), [buffer[: piece.length]], piece.offset)
            else:
                size += len(piece)
            if size >= _BATCH:
                yield batch
                batch, size = [], 0
    yield batch


def _pieces(segment: Segment) -> Iterator[Segment]:
    if not isinstance(segment, Extent):
        yield segment
        return
    for done in range(0, segment.length, MIB):
        yield Extent(segment.offset + done, min(MIB, segment.length - done))

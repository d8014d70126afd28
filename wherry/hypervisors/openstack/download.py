"""A Glance image into a transfer: streamed, resumed where it broke, and verified. Blocking."""

import hashlib
from contextlib import ExitStack, closing, suppress
from typing import Any

from wherry.disks.errors import BadDisk, BadTransfer
from wherry.disks.formats import decode_disk
from wherry.disks.transfer import Digesting, Transfer
from wherry.download import Response, fetch
from wherry.errors import Transient
from wherry.hypervisors.openstack.cloud import Cloud
from wherry.units import MIB

# In a row, with no byte between them. The pauses add up to half a minute.
_RESUMES = 6


def download_image(cloud: Cloud, image: Any, transfer: Transfer) -> str | None:
    """Returns `algorithm:hex` of the file, if Glance has a digest of it."""
    if image.container_format not in (None, "bare", "ovf", "ami"):
        message = f"Glance holds the disk in a {image.container_format} container, not bare"
        raise BadDisk(message, "UnsupportedFormat")
    algorithm, expected = image.hash_algo, image.hash_value
    if not expected or algorithm not in hashlib.algorithms_available:
        algorithm, expected = "md5", image.checksum
    transfer.size = image.size

    def verify() -> None:
        if expected and read.hexdigest() != expected.lower():
            message = f"image {image.name} does not match Glance's {algorithm} digest"
            raise BadTransfer("ChecksumMismatch", message) from None

    with closing(_Stream(cloud, image, transfer)) as stream:
        read = Digesting(stream.read, algorithm)
        try:
            decode_disk(read, transfer, image.disk_format)
        except BadDisk:
            # Damage on the way looks the same, and another download cures that.
            while read(MIB):
                transfer.pause(0)
            verify()
            raise
    verify()
    return f"{algorithm}:{expected.lower()}" if expected else None


class _Stream:
    def __init__(self, cloud: Cloud, image: Any, transfer: Transfer) -> None:
        self._cloud, self._image, self._transfer = cloud, image, transfer
        self._url = f"{cloud.glance.get_endpoint().rstrip('/')}/images/{image.id}/file"
        self._open = ExitStack()
        self._response: Response | None = None
        self._position = 0
        self._ranges_work = True

    def read(self, size: int) -> bytes:
        size = min(size, self._image.size - self._position)
        for attempt in range(_RESUMES - 1):
            with suppress(Transient):
                return self._read(size)
            self.close()
            self._transfer.pause(2**attempt if attempt else 0)
        return self._read(size)

    def close(self) -> None:
        self._response = None
        self._open.close()

    def _read(self, size: int) -> bytes:
        if not size:
            return b""
        if self._response is None:
            self._response = self._connect()
        data = self._next(self._response, size)
        self._position += len(data)
        return data

    def _next(self, response: Response, size: int) -> bytes:
        if data := response.read(size):
            return data
        raise BadTransfer("StreamCut", f"the download of image {self._image.name} ended early")

    def _connect(self) -> Response:
        session, start = self._cloud.session, self._position
        ranged = {"Range": f"bytes={start}-"} if start and self._ranges_work else {}
        headers = session.get_auth_headers() | ranged
        response = self._open.enter_context(fetch(self._cloud.dialer, self._url, headers))
        self._transfer.on_stop(response.connection.interrupt)
        sent = response.headers.get("Content-Range", "")
        if response.status == 206 and sent.startswith(f"bytes {start}-"):
            return response
        if response.status == 200:
            while start:
                start -= len(self._next(response, min(start, MIB)))
            return response
        if response.status == 401:
            session.invalidate()
        elif ranged and response.status in (206, 400, 416):
            # A store without random access: ask for it all, and skip what we have.
            self._ranges_work = False
        message = f"Glance answered {response.status} to the download of image {self._image.name}"
        raise (Transient if response.status >= 500 else BadTransfer)("DownloadFailed", message)

"""A Glance image into a transfer: streamed, resumed where it broke, and verified. Blocking."""

import hashlib
from collections.abc import Mapping
from functools import partial
from typing import Any

from wherry.disks.errors import BadDisk
from wherry.disks.formats import decode_disk
from wherry.disks.resuming import SeekableFile
from wherry.disks.writer import Digesting, DiskWriter, reading
from wherry.errors import BadTransfer, Permanent, Transient
from wherry.net.download import Response
from wherry.net.resuming_file import ResumingFile
from wherry.util.units import MIB
from wherry.vendors.openstack.cloud import Cloud


def download_image(cloud: Cloud, image: Any, writer: DiskWriter) -> str | None:
    """Returns `algorithm:hex` of the file, if Glance has a digest of it."""
    if image.container_format not in (None, "bare", "ovf", "ami"):
        message = f"Glance holds the disk in a {image.container_format} container, not bare"
        raise BadDisk(message, "UnsupportedFormat")
    algorithm, expected = image.hash_algo, image.hash_value
    if not expected or algorithm not in hashlib.algorithms_available:
        algorithm, expected = "md5", image.checksum
    writer.size = image.size

    def verify() -> None:
        if expected and read.hexdigest() != expected.lower():
            message = f"image {image.name} does not match Glance's {algorithm} digest"
            raise BadTransfer("ChecksumMismatch", message) from None

    with _ImageFile(cloud, image) as file:
        writer.on_stop(file.interrupt)
        file.paced = writer.paced
        read: Digesting | SeekableFile
        if writer.resumes and SeekableFile.supports(algorithm):
            read = writer.seekable = SeekableFile(partial(reading, file), algorithm)
        else:
            read = Digesting(reading(file), algorithm)
        try:
            decode_disk(read, writer, image.disk_format)
        except BadDisk:
            # Damage on the way looks the same, and another download cures that.
            while read(MIB):
                pass
            verify()
            raise
    verify()
    return f"{algorithm}:{expected.lower()}" if expected else None


class _ImageFile(ResumingFile):
    def __init__(self, cloud: Cloud, image: Any) -> None:
        url = f"{cloud.glance.get_endpoint().rstrip('/')}/images/{image.id}/file"
        super().__init__(cloud.dialer, url, image.size)
        self._session, self._name = cloud.session, image.name
        self._ranges_work = True

    def _headers(self, offset: int) -> Mapping[str, str]:
        ranged = {"Range": f"bytes={offset}-"} if offset and self._ranges_work else {}
        return {**self._session.get_auth_headers(), **ranged}

    def _accept(self, response: Response, offset: int) -> None:
        status = response.status
        if status == 200 or (status == 206 and response.start == offset):
            return
        message = f"Glance answered {status} to the download of image {self._name}"
        if status == 401:
            self._session.invalidate()
        elif status == 403:
            remedy = "its download_image policy must allow the Secret's user"
            raise Permanent("NoPermission", f"{message}; {remedy}")
        elif offset and status in (206, 400, 416):
            # A store without random access: ask for it all, and skip what we have.
            self._ranges_work = False
        raise (Transient if status >= 500 else BadTransfer)("DownloadFailed", message)

"""A file on a web server, read by Range where the server allows and from its start where not."""

import re
import threading
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace

from wherry.disks.errors import BadTransfer
from wherry.download import Dialer, Response, fetch
from wherry.errors import Permanent, Transient
from wherry.units import MIB

_CONTENT_RANGE = re.compile(r"bytes (\d{1,20})-\d+/(\d{1,20}|\*)")
# Reading this much and dropping it is cheaper than a new connection.
_SHORT_SKIP = MIB
# Before each try at a read that has failed. Progress starts the count again.
_PAUSES = (0.1, 0.5, 2, 5, 10)
# A wait for the headers cannot be interrupted, so a cancel may take this long.
_ANSWER_SECONDS = 60


class RemoteFile:
    def __init__(
        self, dialer: Dialer, url: str, headers: Mapping[str, str], silence: float | None
    ) -> None:
        self._dialer = replace(dialer, timeout=min(silence or _ANSWER_SECONDS, _ANSWER_SECONDS))
        self._url, self._headers, self._silence = url, headers, silence
        self._open = ExitStack()
        self._response: Response | None = None
        self._position = 0
        self._stopped = threading.Event()
        self.length: int | None = None
        self.seeks = False
        self.version: str | None = None
        """Differs once the file has been replaced, as far as the server lets on."""

    def __enter__(self) -> "RemoteFile":
        try:
            self._connect(0)
        except BaseException:
            self._close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._close()

    def interrupt(self) -> None:
        self._stopped.set()
        if response := self._response:
            response.connection.interrupt()

    def read_at(self, offset: int, size: int) -> bytes:
        if self.length is not None and offset >= self.length:
            return b""
        for pause in _PAUSES if self.seeks else ():
            try:
                return self._read(offset, size)
            except Transient:
                self._close()
                self._wait(pause)
        return self._read(offset, size)

    def _read(self, offset: int, size: int) -> bytes:
        ahead, response = offset - self._position, self._response
        if not response or ahead < 0 or (self.seeks and ahead > _SHORT_SKIP):
            response = self._connect(offset)
        while True:
            self._wait(0)
            ahead = offset - self._position
            data = response.read(min(ahead, MIB) or size)
            self._position += len(data)
            if not data:
                self._wait(0)
                if self._position < (self.length or 0):
                    raise BadTransfer("StreamCut", f"the download ended at byte {self._position}")
            if not ahead or not data:
                return data

    def _connect(self, offset: int) -> Response:
        self._close()
        headers = {**self._headers, "Range": f"bytes={offset}-"}
        response = self._open.enter_context(fetch(self._dialer, self._url, headers))
        _require_success(response)
        self.seeks = response.status == 206
        stated, self._position = response.headers.get("Content-Length", ""), 0
        if self.seeks:
            part = _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", ""))
            if not part or int(part[1]) > offset:
                raise BadTransfer("DownloadFailed", "the server answered with the wrong range")
            stated, self._position = part[2], int(part[1])
        self.length = int(stated) if stated.isdecimal() else None
        # The date first: mirrors of one file share that, but not their ETags.
        mark = response.headers.get("Last-Modified") or response.headers.get("ETag")
        version = f"{self.length} {mark}"
        if self.version not in (None, version):
            raise replaced()
        self.version, self._response = version, response
        response.connection.allow_silence(self._silence)
        return response

    def _wait(self, seconds: float) -> None:
        if self._stopped.wait(seconds):
            raise Transient("Interrupted", "the download was stopped")

    def _close(self) -> None:
        self._response = None
        self._open.close()


def replaced() -> Permanent:
    return Permanent("SourceChanged", "the OVA was replaced on its server during the import")


def _require_success(response: Response) -> None:
    answered = f"{response.connection.host} answered {response.status}"
    if response.status in (401, 403):
        remedy = "check username and password in the Secret, or whether the URL has expired"
        raise Transient("LoginFailed", f"{answered}; {remedy}")
    if response.status in (404, 410):
        raise Permanent("OvaNotFound", f"{answered}: there is no file at that URL")
    if response.status == 416:
        raise Permanent("BadOva", f"{answered}: the file is empty or truncated")
    if response.status not in (200, 206):
        raise Transient("DownloadFailed", answered)

"""A file on a web server, read by Range where the server allows and from its start where not."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Self

from wherry.errors import Permanent, Transient
from wherry.net.dialer import Dialer
from wherry.net.download import Response
from wherry.net.resuming_file import ResumingFile

# A wait for the headers cannot be interrupted, so a cancel may take this long.
_ANSWER_SECONDS = 60


class RemoteFile(ResumingFile):
    def __init__(
        self, dialer: Dialer, url: str, headers: Mapping[str, str], silence: float | None
    ) -> None:
        timeout = min(silence or _ANSWER_SECONDS, _ANSWER_SECONDS)
        super().__init__(replace(dialer, timeout=timeout), url)
        self._login, self._silence = headers, silence
        self.version: str | None = None
        """Differs once the file has been replaced, as far as the server lets on."""

    def __enter__(self) -> Self:
        # How an archive is read depends on its length, and on whether the server seeks.
        self._connect(0)
        return self

    def _headers(self, offset: int) -> Mapping[str, str]:
        return {**self._login, "Range": f"bytes={offset}-"}

    def _accept(self, response: Response, offset: int) -> None:
        _require_success(response)
        if response.start is None:
            return  # It tells nothing about the file, and is refused as a wrong range.
        # The date first: mirrors of one file share that, but not their ETags.
        mark = response.headers.get("Last-Modified") or response.headers.get("ETag")
        version = f"{response.file_length} {mark}"
        if self.version not in (None, version):
            raise replaced()
        self.version, self.length = version, response.file_length
        response.connection.allow_silence(self._silence)

    def _may_resume(self) -> bool:
        return self.seeks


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

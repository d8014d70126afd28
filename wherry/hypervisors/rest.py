"""HTTPS to a hypervisor's JSON API: guarded, verified, and never overtaken by its own undo."""

import asyncio
import json
import socket
import ssl
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar
from urllib.parse import quote

import aiohttp

from wherry.addresses import check_address
from wherry.errors import Transient
from wherry.settings import Settings
from wherry.threads import outlast

Pause = Callable[[str], Awaitable[None]]
"""Waits a little for the thing that it is told, between two looks at a task."""

_TIMEOUT = aiohttp.ClientTimeout(sock_connect=10, sock_read=60)


@dataclass(frozen=True)
class Reply:
    status: int
    reason: str
    headers: Mapping[str, str]
    body: dict[str, Any]
    """Empty for an error that is not a JSON object."""


class Rest:
    """The connections to one server. Redirects are not followed, and no proxy is used."""

    def __init__(
        self, url: str, tls: ssl.SSLContext, *, allow_loopback: bool, to_trust: str
    ) -> None:
        """`to_trust` is the remedy for a certificate that is not trusted."""
        self.url, self._to_trust = url, to_trust

        def guarded_socket(found: aiohttp.AddrInfoType) -> socket.socket:
            check_address(found[4][0], allow_loopback=allow_loopback)
            return socket.socket(*found[:3])

        # One address at a time, or the guard's refusal would be lost in the race between them.
        connector = aiohttp.TCPConnector(
            ssl=tls, socket_factory=guarded_socket, happy_eyeballs_delay=None
        )
        self._http = aiohttp.ClientSession(
            connector=connector, cookie_jar=aiohttp.DummyCookieJar(), timeout=_TIMEOUT
        )

    async def aclose(self) -> None:
        await self._http.close()

    async def send(self, method: str, path: str, **options: Any) -> Reply:
        """`options` are aiohttp's. A cancel waits for the answer to anything but a GET."""
        sending = self._send(method, path, options)
        return await (sending if method == "GET" else outlast(asyncio.create_task(sending)))

    async def _send(self, method: str, path: str, options: dict[str, Any]) -> Reply:
        url = f"{self.url}/{quote(path, safe='/:@!$=')}"
        try:
            async with self._http.request(method, url, allow_redirects=False, **options) as answer:
                raw = await answer.read()
        except aiohttp.ClientConnectorCertificateError:
            message = f"the certificate of {self.url} is not trusted; {self._to_trust}"
            raise Transient("UntrustedCertificate", message) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            message = f"no answer from {self.url} ({type(error).__name__})"
            raise Transient("Unreachable", message) from None
        body = None
        with suppress(ValueError):
            body = json.loads(raw)
        if not isinstance(body, dict):
            if answer.status < 300:
                raise Transient("Unreachable", f"{self.url} does not answer in JSON")
            body = {}
        return Reply(answer.status, answer.reason or "", answer.headers, body)


class _Closable(Protocol):
    async def aclose(self) -> None: ...


L = TypeVar("L")
S = TypeVar("S", bound=_Closable)


class Sessions(Generic[L, S]):
    """A worker's sessions with one kind of hypervisor: one for each login, shared by all steps."""

    def __init__(self, make: Callable[..., S]) -> None:
        self._make = make
        self._open: dict[L, S] = {}

    def session_for(self, login: L, settings: Settings) -> S:
        if login not in self._open:
            self._open[login] = self._make(
                login,
                allow_loopback=settings.allow_loopback_urls,
                refusal_seconds=settings.resync_seconds,
            )
        return self._open[login]

    async def aclose(self) -> None:
        for session in self._open.values():
            await session.aclose()

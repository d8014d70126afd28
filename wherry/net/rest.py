"""HTTPS to a hypervisor's JSON API: guarded, verified, and never overtaken by its own undo."""

import asyncio
import json
import socket
import ssl
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar
from urllib.parse import quote

import aiohttp

from wherry.errors import Transient
from wherry.net.addresses import check_address
from wherry.settings import Settings
from wherry.util.threads import await_despite_cancel

"""Waits a little for the thing that it is told, between two looks at a task."""

_TIMEOUT = aiohttp.ClientTimeout(sock_connect=10, sock_read=60)


@dataclass(frozen=True)
class Reply:
    status: int
    reason: str
    headers: Mapping[str, str]
    body: dict[str, Any]
    """Empty for an error that is not a JSON object."""
    cookie: str
    """What it has set, as a Cookie header."""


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
            connector=connector,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=_TIMEOUT,
            middlewares=[_only_once],
        )
        self._writes: set[asyncio.Task[Reply]] = set()
        self._is_closing = False

    async def aclose(self) -> None:
        self._is_closing = True
        await asyncio.gather(*self._writes, return_exceptions=True)
        await self._http.close()

    async def send(self, method: str, path: str, **options: Any) -> Reply:
        """`options` are aiohttp's. A cancel waits for the answer to anything but a GET."""
        if self._is_closing:
            raise Transient("LoginReplaced", f"the credentials for {self.url} have been replaced")
        if method == "GET":
            return await self._send(method, path, options)
        self._writes.add(write := asyncio.create_task(self._send(method, path, options)))
        write.add_done_callback(self._writes.discard)
        return await await_despite_cancel(write)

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
        cookie = "; ".join(
            f"{name}={morsel.coded_value}" for name, morsel in answer.cookies.items()
        )
        return Reply(answer.status, answer.reason or "", answer.headers, body, cookie)


async def _only_once(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """After these two errors aiohttp repeats a PUT or a DELETE. By then the id may be another's."""
    try:
        return await send(request)
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        if request.method == "GET":
            raise
        raise aiohttp.ClientConnectionError from error


class _Closable(Protocol):
    async def aclose(self) -> None: ...


L = TypeVar("L")
S = TypeVar("S", bound=_Closable)


class Sessions(Generic[L, S]):
    """A worker's sessions with one kind of hypervisor: one for each login, for all activities."""

    def __init__(self, make: Callable[..., S]) -> None:
        self._make = make
        self._open: dict[L, S] = {}
        self._logins_in_use: dict[Hashable, L] = {}

    async def session_for(self, origin: Hashable, login: L, settings: Settings) -> S:
        """`origin` is where the login was read. The session that it gave before is ended."""
        self._logins_in_use[origin] = login
        if login not in self._open:
            self._open[login] = self._make(
                login,
                allow_loopback=settings.allow_loopback_urls,
                refusal_seconds=settings.resync_seconds,
            )
        session = self._open[login]
        await self._close_unused()
        return session

    async def end(self, origin: Hashable) -> None:
        self._logins_in_use.pop(origin, None)
        await self._close_unused()

    async def _close_unused(self) -> None:
        unused = self._open.keys() - set(self._logins_in_use.values())
        for session in [self._open.pop(login) for login in unused]:
            await session.aclose()

    async def aclose(self) -> None:
        for session in self._open.values():
            await session.aclose()

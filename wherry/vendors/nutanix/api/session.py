"""One login to Prism Central: paced calls, pages, tasks, and what its errors mean."""

import asyncio
import base64
import itertools
import re
import time
import uuid
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from wherry.errors import Permanent, Transient, WherryError
from wherry.net.login_backoff import LoginBackoff
from wherry.net.rest import Rest
from wherry.net.tls import tls_context
from wherry.resources.objects import Object, dig
from wherry.util.cache import AnswerCache
from wherry.util.waiting import Pause

_PAGE = 100
_THROTTLED_TRIES = 10
_Headers = dict[str, str]
_IDS = re.compile(r"[^/]*[0-9a-f]{8}-[-0-9a-f]{27}")


class VmNotFound(Permanent):
    """Prism Central said so by its error code. A bare 404 may come from any proxy."""


class ImageNotFound(Permanent):
    """Likewise."""


class NoSuchPath(Transient):
    """A 404 that says nothing about a VM."""


class Stale(Transient):
    """The VM changed since its ETag was read."""


class Throttled(Transient):
    pass


class LoginFailed(Transient):
    pass


@dataclass(frozen=True)
class Login:
    host: str
    port: int
    username: str
    password: str = field(repr=False)
    ca: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Answer:
    body: Object
    etag: str | None

    @property
    def data(self) -> Any:
        return self.body.get("data")


def translate(status: int, problems: list[Object]) -> WherryError:
    """`status` is 0 for the errors with which a task ended."""
    codes = {problem.get(name) for problem in problems for name in ("code", "errorGroup")}
    text = "; ".join(str(problem["message"]) for problem in problems if problem.get("message"))
    message = f"Prism Central: {text or f'status {status}'}"
    if status == 429 or "RATE_LIMIT_EXCEEDED" in codes:
        return Throttled("Throttled", message)
    if status == 401:
        return LoginFailed("LoginFailed", "Prism Central refused the credentials; check the Secret")
    if status == 403:
        return Transient("Forbidden", f"{message}; give the Secret's user that permission")
    if "VMM-30100" in codes:
        return VmNotFound("VmNotFound", message)
    if "VMM-20005" in codes:
        return ImageNotFound("ImageNotFound", message)
    if status == 412 or codes & {"VMM-30303", "VM_ETAG_MISMATCH"}:
        return Stale("Busy", message)
    if status == 404:
        return NoSuchPath("NotServed", f"{message}; the v4 API needs pc.2024.3 or later")
    if status == 408 or status >= 500 or 300 <= status < 400:
        return Transient("Unreachable", message)
    return Permanent("Refused" if status else "TaskFailed", message)


def problems_in(body: Any) -> list[Object]:
    """An error is a list, or a schema violation, or a bare message."""
    error = dig(body, "data", "error")
    if isinstance(error, list):
        return error
    violations = dig(error, "validationErrorMessages", default=[])
    return violations or [{"message": dig(body, "message")}]


def odata(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


class _Pace:
    """Spaces the calls of one operation as the server's rate limit headers ask."""

    def __init__(self) -> None:
        self._lock, self._gap, self._last = asyncio.Lock(), 0.0, 0.0

    async def wait(self) -> None:
        async with self._lock:
            await asyncio.sleep(self._last + self._gap - time.monotonic())
            self._last = time.monotonic()

    def learn(self, headers: Mapping[str, str]) -> None:
        with suppress(KeyError, ValueError, ZeroDivisionError):
            period = float(headers.get("X-Api-Ratelimit-Refresh-Period-Seconds", 1))
            self._gap = period / float(headers["X-Api-Ratelimit-Limit"])


class Session:
    """Shared by all activities of a worker that use the same credentials."""

    def __init__(self, login: Login, *, allow_loopback: bool, refusal_seconds: float) -> None:
        host = f"[{login.host}]" if ":" in login.host else login.host
        self._rest = Rest(
            f"https://{host}:{login.port}/api",
            tls_context(login.ca),
            allow_loopback=allow_loopback,
            to_trust="put its CA in the credentials Secret under caCert",
        )
        pair = base64.b64encode(f"{login.username}:{login.password}".encode()).decode()
        self._password = {"Authorization": f"Basic {pair}"}
        self._cookie: _Headers = {}
        self._is_password_good = False
        self._paces: defaultdict[str, _Pace] = defaultdict(_Pace)
        self._trial, self._backoff = asyncio.Lock(), LoginBackoff(refusal_seconds)
        self.cache = AnswerCache()
        self.unsent: set[str] = set()
        """Reservations that this worker has just made, and has sent no create for."""

    async def aclose(self) -> None:
        await self._rest.aclose()

    async def call(self, method: str, path: str, **options: Any) -> Answer:
        """`options` are aiohttp's: params, json and headers."""
        pace = self._paces[f"{method} {_IDS.sub('', path)}"]
        for attempt in range(_THROTTLED_TRIES):
            await pace.wait()
            with suppress(Throttled):
                return await self._guarded(partial(self._send, pace, method, path, options))
            await asyncio.sleep(0.3 * (attempt + 1))
        raise Throttled("Throttled", "Prism Central keeps limiting the rate of requests")

    async def all(self, path: str, where: str = "", select: str = "") -> list[Object]:
        rows: list[Object] = []
        query = {name: text for name, text in (("$filter", where), ("$select", select)) if text}
        for page in itertools.count():
            params = {"$page": page, "$limit": _PAGE} | query
            found = (await self.call("GET", path, params=params)).data or []
            rows += found
            if len(found) < _PAGE:
                break
        return rows

    async def submit(
        self,
        method: str,
        path: str,
        *,
        body: Object | None = None,
        etag: str | None = None,
        request_id: str | None = None,
    ) -> str:
        """Start a task, and return its id."""
        headers = {"NTNX-Request-Id": request_id or str(uuid.uuid4())}
        headers |= {"If-Match": etag} if etag else {}
        # Left to itself, aiohttp calls an empty body application/octet-stream.
        content: Object = {"json": body} if body else {"skip_auto_headers": ["Content-Type"]}
        return str((await self.call(method, path, headers=headers, **content)).data["extId"])

    async def outcome(self, task_id: str, pause: Pause, what: str) -> Object:
        """The task once it has ended, well or not."""
        while True:
            await pause(what)
            task: Object = (await self.call("GET", f"prism/v4.0/config/tasks/{task_id}")).data
            if task["status"] in ("SUCCEEDED", "FAILED", "CANCELED"):
                return task

    async def _guarded(self, send: Callable[[_Headers], Awaitable[Answer]]) -> Answer:
        """The password is tried by one call at a time: a bad one locks the account."""
        if cookie := self._cookie:
            try:
                return await send(cookie)
            except LoginFailed:
                # The session has expired. A 401 comes before any effect, so repeating is safe.
                if cookie == self._cookie:
                    self._cookie, self._is_password_good = {}, False
        if not self._is_password_good:
            async with self._trial:
                self._backoff.check()
                if not self._is_password_good:
                    return await send(self._password)
        return await send(self._cookie or self._password)

    async def _send(
        self, pace: _Pace, method: str, path: str, options: Object, login: _Headers
    ) -> Answer:
        sent = options | {"headers": options.get("headers", {}) | login}
        reply = await self._rest.send(method, path, **sent)
        pace.learn(reply.headers)
        if login == self._password and reply.status < 500:
            self._is_password_good = reply.status != 401
            if reply.status == 401:
                self._backoff.note(translate(401, []))
            elif reply.cookie:
                self._cookie = {"Cookie": reply.cookie}
        if reply.status >= 300:
            raise translate(reply.status, problems_in(reply.body))
        return Answer(reply.body, reply.headers.get("ETag"))


def failure_of(task: Object) -> WherryError | None:
    if task["status"] == "SUCCEEDED":
        return None
    legacy = task.get("legacyErrorMessage") or f"the task is {task['status']}"
    return translate(0, task.get("errorMessages") or [{"message": legacy}])

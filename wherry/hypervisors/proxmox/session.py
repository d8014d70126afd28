"""One login to a Proxmox cluster: its calls, its tasks, and what its errors mean."""

import asyncio
import re
import ssl
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import requests
from proxmoxer.backends.https import JsonSerializer
from proxmoxer.core import ProxmoxResource, ResourceException
from requests.adapters import HTTPAdapter

from wherry.addresses import guarded_connection, parse_url
from wherry.download import tls_context
from wherry.errors import Permanent, Transient, WherryError
from wherry.machines.memo import Memo
from wherry.threads import in_thread

Pause = Callable[[str], Awaitable[None]]

_CALLS_AT_ONCE = 16
_CLONES_AT_ONCE = 10
_TIMEOUT = (10, 60)
_TICKET_SECONDS = 3600  # Half of its life.
_BUSY = re.compile(
    r"is locked|can't lock file|got timeout|checksum mismatch|no quorum|unexpected status"
    r"|already running|not running|is running - destroy|interrupted by signal"
)


class NotHere(Transient):
    """The node does not have the guest. It may have moved, so this never means "gone"."""


class IdTaken(Transient):
    """A guest or container has the id."""


@dataclass(frozen=True)
class Login:
    url: str
    user: str
    """With `!name` at its end, an API token."""
    secret: str = field(repr=False)
    ca: str | None = field(default=None, repr=False)
    insecure: bool = False


def api_url(endpoint: str) -> str:
    endpoint = endpoint.strip().rstrip("/")
    parts = parse_url(
        endpoint if "://" in endpoint else f"https://{endpoint}", "endpoint", ("https",)
    )
    if parts.path.endswith("/api2/json"):
        return f"https://{parts.netloc}{parts.path}"
    return f"https://{parts.netloc}{'' if parts.port else ':8006'}{parts.path}/api2/json"


def translate(status: int, text: str) -> WherryError:
    """`status` is 0 for the text with which a task ended."""
    message = f"Proxmox: {text}"
    if status == 401:
        return Transient("LoginFailed", "Proxmox refused the credentials; check the connection")
    if status == 403:
        return Transient("Forbidden", f"{message}; grant that privilege")
    if re.search(r"Configuration file '.*' does not exist", text):
        return NotHere("GuestMoved", message)
    if re.search(r"VM \d+ already exists|config file already exists|CT \d+ already exists", text):
        return IdTaken("IdTaken", message)
    if _BUSY.search(text):
        return Transient("Busy", message)
    if status in (0, 400, 500):
        return Permanent("Refused" if status else "TaskFailed", message)
    return Transient("Unreachable", f"Proxmox answered {status}: {text}")


class _Replies(JsonSerializer):  # type: ignore[misc]
    def loads(self, response: requests.Response) -> Any:
        return response.json()["data"]

    def loads_errors(self, response: requests.Response) -> list[str]:
        # A proxy may replace the reason phrase; newer servers repeat it in the body.
        with suppress(ValueError, AttributeError):
            body = response.json()
            fields = [f"{name}: {text}" for name, text in (body.get("errors") or {}).items()]
            return [body.get("message") or response.reason, *fields]
        return [response.reason]


class _Transport(HTTPAdapter):
    """proxmoxer's own takes a CA only as a file, and reads an outage at login as a refusal."""

    def __init__(self, context: ssl.SSLContext) -> None:
        self._context = context
        super().__init__(pool_maxsize=_CALLS_AT_ONCE)

    def build_connection_pool_key_attributes(self, request: Any, *_: Any, **__: Any) -> Any:
        host, _unused = super().build_connection_pool_key_attributes(request, False)
        return host, {"ssl_context": self._context, "cert_reqs": self._context.verify_mode}

    def cert_verify(self, *_: Any, **__: Any) -> None:
        """The context decides."""

    def send(self, request: Any, *_: Any, **__: Any) -> requests.Response:
        return super().send(request, timeout=_TIMEOUT)


class Session:
    """Shared by all steps of a worker that use the same credentials."""

    def __init__(self, login: Login, *, allow_loopback: bool, refusal_seconds: float) -> None:
        self.login, self._allow_loopback = login, allow_loopback
        self.memo = Memo()
        self.clones = asyncio.Semaphore(_CLONES_AT_ONCE)
        self.spoken_for: dict[int, float] = {}
        """Ids not to hand out, each with the time at which that was learnt."""
        self._http = requests.Session()
        self._http.trust_env, self._http.max_redirects = False, 0
        self._http.mount("https://", _Transport(tls_context(login.ca, insecure=login.insecure)))
        self._api = ProxmoxResource(base_url=login.url, session=self._http, serializer=_Replies())
        self._calls, self._logging_in = asyncio.Semaphore(_CALLS_AT_ONCE), asyncio.Lock()
        self._refusal_seconds = refusal_seconds
        self._valid_until = self._refused_until = 0.0

    async def get(self, path: str, /, **params: Any) -> Any:
        return await self.call("get", path, **params)

    async def call(self, method: str, path: str, /, **params: Any) -> Any:
        """`method` is get, post, put or delete; `path` is such as `cluster/resources`."""
        try:
            return await self._call(method, path, params)
        except Transient as error:
            if error.reason != "LoginFailed":
                raise
        # The ticket may have expired. A 401 comes before any effect, so repeating is safe.
        return await self._call(method, path, params)

    async def run(self, pause: Pause, what: str, method: str, path: str, /, **params: Any) -> None:
        """Make a call, and wait for its task if it starts one."""
        if upid := await self.call(method, path, **params):
            await self.finish(upid, pause, what)

    async def finish(self, upid: str, pause: Pause, what: str) -> None:
        path = f"nodes/{upid.split(':')[1]}/tasks/{upid}/status"
        await pause(what)
        while (task := await self.get(path))["status"] != "stopped":
            await pause(what)
        outcome = task.get("exitstatus", "unexpected status")
        if outcome != "OK" and not outcome.startswith("WARNINGS"):
            raise translate(0, outcome)

    async def _call(self, method: str, path: str, params: dict[str, Any]) -> Any:
        async with self._calls:
            async with self._logging_in:
                if time.monotonic() >= self._valid_until:
                    await self._log_in()
            used = self._valid_until
            try:
                return await in_thread(partial(self._send, method, path, params))
            except Transient as error:
                if error.reason == "LoginFailed" and used == self._valid_until:
                    self._valid_until = 0
                raise

    async def _log_in(self) -> None:
        # A thousand machines must not each try a wrong password: realms lock accounts.
        if time.monotonic() < self._refused_until:
            raise translate(401, "")
        try:
            await in_thread(self._authenticate)
        except Transient as error:
            if error.reason == "LoginFailed":
                self._refused_until = time.monotonic() + self._refusal_seconds
            raise
        self._valid_until = time.monotonic() + _TICKET_SECONDS

    def _authenticate(self) -> None:
        login, parts = self.login, parse_url(self.login.url, "endpoint")
        address = parts.hostname or "", parts.port or 443
        guarded_connection(*address, timeout=10, allow_loopback=self._allow_loopback).close()
        if "!" in login.user:
            headers = {"Authorization": f"PVEAPIToken={login.user}={login.secret}"}
        else:
            form = {"username": login.user, "password": login.secret}
            granted = self._send("post", "access/ticket", form)
            headers = {
                "Cookie": f"PVEAuthCookie={granted['ticket']}",
                "CSRFPreventionToken": granted["CSRFPreventionToken"],
            }
        self._http.headers = {**self._http.headers, **headers}
        if "!" in login.user:
            self._send("get", "version", {})

    def _send(self, method: str, path: str, params: dict[str, Any]) -> Any:
        try:
            return getattr(self._api(path), method)(**params)
        except ResourceException as error:
            text = " ".join(str(part).strip() for part in error.errors)
            raise translate(error.status_code, text) from None
        except requests.exceptions.SSLError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise Transient(
                    "UntrustedCertificate",
                    f"the certificate of {self.login.url} is not trusted; put its CA in the "
                    "connection's Secret under caCert, or set spec.insecureSkipVerify",
                ) from None
            cause = "TLS failed"
        except (requests.RequestException, KeyError, TypeError) as error:
            cause = type(error).__name__
        raise Transient("Unreachable", f"no usable answer from {self.login.url} ({cause})")

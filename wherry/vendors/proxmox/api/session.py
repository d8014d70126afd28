"""One login to a Proxmox cluster: its calls, its tasks, and what its errors mean."""

import asyncio
import re
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from wherry.errors import Permanent, Transient, WherryError
from wherry.net.addresses import parse_url
from wherry.net.login_backoff import LoginBackoff
from wherry.net.rest import Reply, Rest
from wherry.net.tls import tls_context
from wherry.util.cache import AnswerCache
from wherry.util.waiting import Pause

_CALLS_AT_ONCE = 16
_TICKET_SECONDS = 3600  # Half of its life.
_BUSY = re.compile(
    r"is locked|can't lock file|got timeout|checksum mismatch \(|no quorum|unexpected status"
    r"|detected modified configuration|container is running|replication running"
    r"|already running|not running|is running - destroy|interrupted by signal"
    r"|got lock request timeout|locked command timed out|is not online"
)
_QUOTED_LINES = 3


class NotHere(Transient):
    """The node does not have the guest. It may have moved, so this never means "gone"."""


class IdTaken(Transient):
    """A guest or container has the id."""


class NotPermitted(Transient):
    """The login lacks a privilege."""


class NodeDown(Transient):
    """The cluster answers, but cannot reach the node."""


@dataclass(frozen=True)
class Login:
    url: str
    user: str
    """With `!name` at its end, an API token."""
    secret: str = field(repr=False)
    ca: str | None = field(default=None, repr=False)
    insecure: bool = False
    pool: str | None = None


def api_url(endpoint: str) -> str:
    endpoint = endpoint.strip().rstrip("/")
    parts = parse_url(
        endpoint if "://" in endpoint else f"https://{endpoint}", "endpoint", ("https",)
    )
    if parts.path.endswith("/api2/json"):
        return f"https://{parts.netloc}{parts.path}"
    return f"https://{parts.netloc}{'' if parts.port else ':8006'}{parts.path}/api2/json"


def task_path(upid: str) -> str:
    return f"nodes/{upid.split(':')[1]}/tasks/{upid}"


def translate(status: int, text: str, cause: str = "") -> WherryError:
    """`status` is 0 for the text with which a task ended."""
    message = ": ".join(filter(None, ["Proxmox", text, cause]))
    if status == 401:
        return Transient("LoginFailed", "Proxmox refused the credentials; check the connection")
    if status == 403:
        return NotPermitted("Forbidden", f"{message}; grant that privilege")
    if re.search(r"Configuration file '.*' does not exist", text):
        return NotHere("GuestMoved", message)
    if re.search(r"VM \d+ already exists|config file already exists|CT \d+ already exists", text):
        return IdTaken("IdTaken", message)
    if _BUSY.search(text):
        return Transient("Busy", message)
    if status in (0, 400, 500):
        return Permanent("Refused" if status else "TaskFailed", message)
    error = NodeDown if status == 595 else Transient
    return error("Unreachable", f"Proxmox answered {status}: {text}")


def _complaint(reply: Reply) -> str:
    # A proxy may replace the reason phrase; newer servers repeat it in the body.
    fields = [f"{name}: {text}" for name, text in (reply.body.get("errors") or {}).items()]
    return " ".join(part.strip() for part in [reply.body.get("message") or reply.reason, *fields])


class Session:
    """Shared by all activities of a worker that use the same credentials."""

    def __init__(self, login: Login, *, allow_loopback: bool, refusal_seconds: float) -> None:
        self.login = login
        self.cache = AnswerCache()
        self.clones: dict[str, asyncio.Semaphore] = {}
        """By the storage that they go to, or by the container that they copy."""
        self.inspected: dict[int, float] = {}
        """When a survey last read each guest's config."""
        self.reported: dict[int, str] = {}
        """The digest of the config in which it last found drift."""
        self.reserved_ids: dict[int, float] = {}
        """Ids not to hand out, each with the time at which that was learnt."""
        self._rest = Rest(
            login.url,
            tls_context(login.ca, insecure=login.insecure),
            allow_loopback=allow_loopback,
            to_trust="put its CA in the connection's Secret under caCert, "
            "or set spec.insecureSkipVerify",
        )
        self._credentials: dict[str, str] = {}
        self._calls, self._logging_in = asyncio.Semaphore(_CALLS_AT_ONCE), asyncio.Lock()
        self._backoff, self._valid_until = LoginBackoff(refusal_seconds), 0.0

    async def aclose(self) -> None:
        await self._rest.aclose()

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
        path = f"{task_path(upid)}/status"
        await pause(what)
        while (task := await self.get(path))["status"] != "stopped":
            await pause(what)
        outcome = task.get("exitstatus", "unexpected status")
        if outcome != "OK" and not outcome.startswith("WARNINGS"):
            raise translate(0, outcome, await self.cause_of(upid))

    async def log_of(self, upid: str) -> list[str]:
        # A limit of 0 means all lines.
        return [row["t"] for row in await self.get(f"{task_path(upid)}/log", limit=0)]

    async def cause_of(self, upid: str) -> str:
        """A failed task's status often says only that it failed."""
        with suppress(WherryError):
            lines = [line for line in await self.log_of(upid) if not line.startswith("TASK ")]
            errors = [line.partition("ERROR: ")[2] for line in lines if "ERROR: " in line]
            return "; ".join(errors[:_QUOTED_LINES] or lines[-_QUOTED_LINES:])
        return ""

    async def _call(self, method: str, path: str, params: dict[str, Any]) -> Any:
        async with self._calls:
            async with self._logging_in:
                if time.monotonic() >= self._valid_until:
                    await self._log_in()
            used = self._valid_until
            try:
                return await self._send(method, path, params)
            except Transient as error:
                if error.reason == "LoginFailed" and used == self._valid_until:
                    self._valid_until = 0
                raise

    async def _log_in(self) -> None:
        # A thousand machines must not each try a wrong password: realms lock accounts.
        with self._backoff.attempt():
            await self._authenticate()
        self._valid_until = time.monotonic() + _TICKET_SECONDS

    async def _authenticate(self) -> None:
        login = self.login
        if "!" in login.user:
            self._credentials = {"Authorization": f"PVEAPIToken={login.user}={login.secret}"}
            await self._send("get", "version", {})
            return
        form = {"username": login.user, "password": login.secret}
        granted = await self._send("post", "access/ticket", form)
        if granted.get("NeedTFA"):
            message = f"Proxmox asks {login.user} for a second factor; use an API token"
            raise Transient("LoginFailed", message)
        self._credentials = {
            "Cookie": f"PVEAuthCookie={granted['ticket']}",
            "CSRFPreventionToken": granted["CSRFPreventionToken"],
        }

    async def _send(self, method: str, path: str, params: dict[str, Any]) -> Any:
        # A body on a GET or a DELETE is answered with 501.
        place = "data" if method in ("post", "put") else "params"
        given = {place: {name: str(value) for name, value in params.items() if value is not None}}
        reply = await self._rest.send(method.upper(), path, headers=self._credentials, **given)
        if reply.status >= 300:
            raise translate(reply.status, _complaint(reply))
        if "data" not in reply.body:
            raise Transient("Unreachable", f"{self.login.url} does not answer as Proxmox does")
        return reply.body["data"]

"""One vSphere login, and the translation of what can go wrong in it. Blocking."""

import http.client
import ssl
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError

from defusedxml import ElementTree
from pyVmomi import SoapStubAdapter, VmomiSupport, vim, vmodl

from wherry.errors import Permanent, Transient, WherryError
from wherry.imports.source import VmGone
from wherry.net.addresses import parse_url
from wherry.net.dialer import Dialer
from wherry.net.download import fetch
from wherry.net.login_backoff import LoginBackoff
from wherry.util.names import digest
from wherry.util.units import MIB
from wherry.util.waiting import Wait, Waiting, WaitTimedOut

# Single sign-on locks an account after five bad logins in three minutes, and retries come faster.
_REFUSED_SECONDS = 180
_BACKOFFS: defaultdict[str, LoginBackoff] = defaultdict(lambda: LoginBackoff(_REFUSED_SECONDS))
_TASK_SECONDS = 600
# Waiting does not cure these, and the VM may be off meanwhile.
_LASTING = (
    vim.fault.FileFault,
    vim.fault.InvalidDatastore,
    vim.fault.MethodDisabled,
    vim.fault.VmConfigFault,
    vmodl.fault.InvalidArgument,
    vmodl.fault.NotEnoughLicenses,
    vmodl.fault.NotImplemented,
)


def fault_text(fault: Any) -> str:
    return str(fault.msg or type(fault).__name__.rpartition(".")[2])


@contextmanager
def translated(host: str) -> Iterator[None]:
    try:
        yield
    except vim.fault.InvalidLogin:
        message = f"{host} refused the login; check username and password in the Secret"
        raise Transient("LoginFailed", message) from None
    except vim.fault.NotAuthenticated:
        raise Transient("LoginExpired", f"the login at {host} has expired") from None
    except vim.fault.NoPermission as fault:
        message = f"the vSphere user lacks the privilege {fault.privilegeId}; grant it"
        raise Permanent("NoPermission", message) from None
    except (vmodl.fault.NotSupported, vim.fault.RestrictedVersion) as fault:
        raise Permanent("NotSupported", f"{host}: {fault_text(fault)}") from None
    except vmodl.fault.ManagedObjectNotFound as fault:
        if isinstance(fault.obj, vim.VirtualMachine):
            raise VmGone("SourceVmNotFound", f"the VM no longer exists at {host}") from None
        raise Transient("VsphereFault", f"{host}: {fault_text(fault)}") from None
    except vmodl.MethodFault as fault:
        lasts = isinstance(fault, _LASTING) and not isinstance(fault, vim.fault.FileLocked)
        kind = Permanent if lasts else Transient
        raise kind("VsphereFault", f"{host}: {fault_text(fault)}") from None
    except (
        ConnectionError,
        TimeoutError,
        ssl.SSLError,
        http.client.HTTPException,
        ExpatError,
    ) as error:
        raise Transient("Unreachable", f"{host} did not answer: {error}") from None


def result_of(task: Any) -> Any:
    """Wait for a task's end, and raise its fault if it has one."""
    if (info := await_task(task)).error is not None:
        raise info.error
    return info.result


def await_task(task: Any) -> Any:
    """Returns its TaskInfo."""

    def ended() -> Any:
        info = task.info
        return Waiting(f"task {info.key}") if info.state in ("queued", "running") else info

    try:
        return Wait(first_interval=0.05, interval=1, timeout=_TASK_SECONDS).until_blocking(ended)
    except WaitTimedOut as error:
        raise Transient("VsphereFault", f"vSphere's {error.what} has not finished") from None


class _SoapConnection(http.client.HTTPConnection):
    """pyVmomi needs the standard library's class."""

    default_port = 443

    def __init__(self, dialer: Dialer, host: str, port: int | None, **_: Any) -> None:
        super().__init__(host, port)
        self._dialer = dialer

    def connect(self) -> None:
        self.sock = self._dialer.dial(self.host, self.port)


class Session:
    def __init__(self, endpoint: str, dialer: Dialer) -> None:
        parts = parse_url(endpoint, "spec.endpoint", ("https",))
        self.host, self.port, self.dialer = parts.hostname or "", parts.port or 443, dialer
        self.netloc, self.key = parts.netloc, ""
        path = parts.path.rstrip("/") or "/sdk"
        self.stub = SoapStubAdapter(self.host, self.port, path=path, version=self._version(path))
        # Our connection, for the address guard, and because pyVmomi trusts anything on loopback.
        self.stub.scheme = partial(_SoapConnection, dialer)
        self.content = vim.ServiceInstance("ServiceInstance", self.stub).RetrieveContent()

    @property
    def cookie(self) -> str:
        return str(self.stub.cookie).partition(";")[0]

    @property
    def is_bare_host(self) -> bool:
        return bool(self.content.about.apiType == "HostAgent")

    def log_in(self, username: str, password: str) -> None:
        backoff = _BACKOFFS[digest(self.netloc, username, password, length=64)]
        with backoff.attempt(), translated(self.netloc):
            self.key = self.content.sessionManager.Login(username, password, None).key

    def log_out(self, cookie: str | None = None) -> None:
        """End this login, or the one that `cookie` belongs to, and with it its leases."""
        if cookie:
            self.stub.cookie = cookie
        try:
            with suppress(vim.fault.NotAuthenticated):
                self.content.sessionManager.Logout()
        finally:
            self.stub.DropConnections()

    def abandon(self) -> None:
        """Log out if possible. The server ends an idle login by itself."""
        with suppress(WherryError), translated(self.host):
            self.log_out()

    def _version(self, path: str) -> str:
        """The newest API version that both sides know. pyVmomi's own probe has no timeout."""
        with fetch(self.dialer, f"https://{self.netloc}{path}/vimServiceVersions.xml") as response:
            status, body = response.status, response.read(MIB)
        offered = set()
        with suppress(ParseError, ValueError):
            offered = {element.text for element in ElementTree.fromstring(body).iter("version")}
        for version in VmomiSupport.GetServiceVersions("vim25"):
            if VmomiSupport.versionIdMap[version] in offered:
                return str(version)
        message = f"{self.host} gave no vSphere API at {path} (HTTP {status}); check spec.endpoint"
        raise Transient("Unreachable", message)

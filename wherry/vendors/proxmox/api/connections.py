"""From the name of a ProxmoxConnection to the worker's session for it."""

import os

from wherry.errors import Permanent, Transient
from wherry.kube.client import Kube
from wherry.kube.secrets import read_credentials
from wherry.machines.provider import MachineContext
from wherry.net.rest import Sessions
from wherry.resources.models import parse
from wherry.resources.objects import Object
from wherry.resources.proxmox import PROXMOX_CONNECTION, ConnectionSpec
from wherry.settings import Settings
from wherry.util.cache import AnswerCache
from wherry.vendors.proxmox.api.session import Login, Session, api_url

_VARIABLES = {
    "endpoint": "PROXMOX_ENDPOINT",
    "username": "PROXMOX_USERNAME",
    "password": "PROXMOX_PASSWORD",
    "tokenID": "PROXMOX_TOKEN_ID",
    "secret": "PROXMOX_SECRET",
    "insecureSkipVerify": "PROXMOX_INSECURE_SKIP_TLS_VERIFY",
    "pool": "PROXMOX_POOL",
}


class Connections(Sessions[Login, Session]):
    """One for each worker: `env.shared(Connections)`."""

    def __init__(self) -> None:
        super().__init__(Session)
        self._logins = AnswerCache()

    async def open(self, kube: Kube, settings: Settings, name: str) -> Session:
        """An empty `name` means the connection in the worker's environment."""
        login = await self._logins.get(
            name, settings.poll_seconds, lambda: _login(kube, settings, name)
        )
        return await self.session_for(name, login, settings)

    def reread(self, name: str) -> None:
        self._logins.forget(name)


async def session_of(context: MachineContext, name: str) -> Session:
    return await context.shared(Connections).open(context.kube, context.settings, name)


async def _login(kube: Kube, settings: Settings, name: str) -> Login:
    what = f"ProxmoxConnection {name}" if name else "the worker's PROXMOX_* variables"
    try:
        spec = parse(ConnectionSpec, await _spec(kube, name), what)
        url = api_url(spec.endpoint)
    except Permanent as error:
        # The fault is not the machine's, and mending it changes nothing on the machine.
        raise Transient("BadConnection", error.message) from None
    values = spec.wire()
    if spec.secret_ref:
        values |= (await read_credentials(kube, settings, spec.secret_ref, None)).values
    pairs = [
        (values[user].strip(), values[secret].rstrip("\r\n"))
        for user, secret in (("username", "password"), ("tokenID", "secret"))
        if values.get(user) and values.get(secret)
    ]
    if len(pairs) != 1:
        message = f"{what}: give either username and password, or tokenID and secret"
        raise Transient("BadConnection", message)
    return Login(url, *pairs[0], values.get("caCert"), spec.insecure_skip_verify, spec.pool)


async def _spec(kube: Kube, name: str) -> Object:
    if name:
        if found := await kube.get(PROXMOX_CONNECTION, None, name):
            return dict(found["spec"])
        raise Transient("ConnectionNotFound", f"ProxmoxConnection {name} does not exist; create it")
    if not os.environ.get("PROXMOX_ENDPOINT"):
        message = "set spec.connectionRef, or give the worker PROXMOX_ENDPOINT and credentials"
        raise Transient("ConnectionNotFound", message)
    return {field: os.environ.get(variable) or None for field, variable in _VARIABLES.items()}

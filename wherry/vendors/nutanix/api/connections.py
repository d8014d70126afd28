"""From a Machine's Secret and the cluster's Infrastructure to the worker's session."""

import json
import os
from contextlib import suppress

from wherry.errors import Transient
from wherry.kube.client import Kube
from wherry.kube.errors import NotServed
from wherry.kube.secrets import Credentials, SecretMissing, read_credentials
from wherry.net.rest import Sessions
from wherry.resources.models import SecretRef
from wherry.resources.objects import Object, dig
from wherry.resources.openshift import DEFAULT_SECRET, INFRASTRUCTURE
from wherry.settings import Settings
from wherry.util.cache import AnswerCache
from wherry.vendors.nutanix.api.session import Login, Session


class Connections(Sessions[Login, Session]):
    """One for each worker: `env.shared(Connections)`."""

    def __init__(self) -> None:
        super().__init__(Session)
        self._last: dict[tuple[str | None, str], Login] = {}
        self._memo = AnswerCache()

    async def platform(self, kube: Kube, settings: Settings) -> Object:
        """The Nutanix part of Infrastructure `cluster`; empty if there is none."""

        async def read() -> Object:
            with suppress(NotServed):
                found = await kube.get(INFRASTRUCTURE, None, "cluster")
                return dict(dig(found, "spec", "platformSpec", "nutanix", default={}))
            return {}

        return await self._memo.get("platform", settings.poll_seconds, read)

    async def open(
        self, kube: Kube, settings: Settings, namespace: str | None, secret: str, *, last: bool
    ) -> Session:
        """With `last`, for a deletion, other credentials of the namespace may stand in."""

        async def read(name: str) -> Login:
            found = await read_credentials(kube, settings, SecretRef(name=name), namespace)
            host, port = _address(await self.platform(kube, settings))
            return Login(host, port, *_basic_auth(found))

        key = namespace, secret
        try:
            login = await self._memo.get(key, settings.poll_seconds, lambda: read(secret))
            self._last[key] = login
        except SecretMissing as missing:
            if not last:
                raise
            try:
                login = self._last.get(key) or await read(DEFAULT_SECRET)
            except SecretMissing:
                raise missing from None
        return await self.session_for(key, login, settings)


def _address(platform: Object) -> tuple[str, int]:
    prism = platform.get("prismCentral") or {}
    host = prism.get("address") or os.environ.get("NUTANIX_PRISM_CENTRAL_ENDPOINT")
    port = str(prism.get("port") or os.environ.get("NUTANIX_PRISM_CENTRAL_PORT") or 9440)
    if not host or not port.isdecimal():
        raise Transient(
            "ConnectionNotFound",
            "Prism Central's address is unknown; set spec.platformSpec.nutanix.prismCentral on "
            "Infrastructure cluster, or give the worker NUTANIX_PRISM_CENTRAL_ENDPOINT",
        )
    return host, int(port)


def _basic_auth(secret: Credentials) -> tuple[str, str, str | None]:
    with suppress(ValueError, LookupError, TypeError):
        first = json.loads(secret.require("credentials"))[0]
        if first["type"] == "basic_auth":
            login = first["data"]["prismCentral"]
            return str(login["username"]), str(login["password"]), secret.values.get("caCert")
    message = (
        f"{secret.origin}: credentials must be a JSON list that starts with a basic_auth entry"
    )
    raise Transient("BadSecret", message)

"""A small Kubernetes client over dicts. The official one supplies configuration and tokens."""

import asyncio
import json
import logging
import os
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any
from urllib.parse import quote

import aiohttp

from wherry.errors import Permanent, Transient
from wherry.kube.errors import Conflict, NotFound, NotServed, Throttled, translate
from wherry.resources.kind import Kind, ObjectRef
from wherry.resources.objects import Object
from wherry.resources.registry import kind_of

FIELD_MANAGER = "wherry"
_REQUEST_SECONDS = 30
# A page is parsed on the event loop, and 100 imports take 20 ms.
_PAGE = 100
_CONFLICT_TRIES = 20
_THROTTLED_TRIES = 10  # As client-go.
REQUESTS_AT_ONCE = 50


def path_of(kind: Kind, namespace: str | None = None, name: str | None = None) -> str:
    parts = ["/apis" if kind.group else "/api", kind.api_version]
    if namespace and (kind.namespaced or kind.once_namespaced):
        parts += ["namespaces", _segment(namespace)]
    parts.append(kind.plural)
    if name is not None:
        parts.append(_segment(name))
    return "/".join(parts)


def _segment(name: str) -> str:
    if name in ("", ".", "..") or "/" in name or "%" in name:
        raise Permanent("BadName", f"{name!r} is not a valid Kubernetes name")
    return quote(name, safe="")


class Kube:
    def __init__(self, session: aiohttp.ClientSession, configuration: Any) -> None:
        self._session = session
        self._configuration = configuration
        self._in_flight = asyncio.Semaphore(REQUESTS_AT_ONCE)

    @asynccontextmanager
    async def open(
        self,
        method: str,
        path: str,
        *,
        body: Any = None,
        params: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: aiohttp.ClientTimeout | None = None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Send a request; every failure, also while reading, becomes one of our errors."""
        config = self._configuration
        sent = {"Content-Type": "application/json", **(headers or {})}
        if token := await config.get_api_key_with_prefix("BearerToken", alias="authorization"):
            sent["Authorization"] = token
        try:
            async with self._session.request(
                method,
                config.host + path,
                data=None if body is None else json.dumps(body),
                params=params,
                headers=sent,
                proxy=config.proxy,
                server_hostname=config.tls_server_name,
                timeout=timeout or aiohttp.ClientTimeout(total=_REQUEST_SECONDS),
            ) as response:
                if response.status >= 400:
                    retry_after = response.headers.get("Retry-After", "")
                    raise translate(response.status, await response.text(), path, retry_after)
                yield response
        except (aiohttp.ClientError, TimeoutError) as error:
            cause = str(error) or "no answer in time"
            raise Transient("KubernetesUnreachable", f"Kubernetes API: {cause}") from None

    async def request(
        self, method: str, path: str, *, tries: int = _THROTTLED_TRIES, **options: Any
    ) -> Object:
        """A request that is told to wait keeps its place, so that the whole process slows down."""
        async with self._in_flight:
            while True:
                try:
                    async with self.open(method, path, **options) as response:
                        answer: Object = json.loads(await response.read())
                        return answer
                except Throttled as busy:
                    if not (tries := tries - 1):
                        raise
                    await asyncio.sleep(busy.seconds)

    async def serves(self, kind: Kind) -> bool:
        try:
            found = await self.request("GET", path_of(kind).rpartition("/")[0])
        except NotServed:
            return False
        return any(resource["name"] == kind.plural for resource in found["resources"])

    async def get(self, kind: Kind, namespace: str | None, name: str) -> Object | None:
        try:
            return await self.request("GET", path_of(kind, namespace, name))
        except NotFound:
            return None

    async def resolve(self, ref: ObjectRef) -> Object | None:
        """The very object that `ref` names: a later one of the same name does not count."""
        found = await self.get(kind_of(ref), ref.namespace, ref.name)
        return found if found and found["metadata"]["uid"] == ref.uid else None

    async def is_latest(self, kind: Kind, obj: Object) -> bool:
        """Whether nobody has changed `obj`, asked so that the answer is small whatever its size."""
        meta = obj["metadata"]
        try:
            table = await self.request(
                "GET",
                path_of(kind, meta.get("namespace"), meta["name"]),
                params={"includeObject": "None"},
                headers={"Accept": "application/json;as=Table;g=meta.k8s.io;v=v1"},
            )
        except NotFound:
            return False
        return bool(table["metadata"].get("resourceVersion") == meta["resourceVersion"])

    async def snapshot(
        self,
        kind: Kind,
        namespace: str | None,
        params: Mapping[str, str],
        headers: Mapping[str, str] | None = None,
        transform: Callable[[Object], Object] = dict,
    ) -> tuple[list[Object], str]:
        """All pages of a list, and the resourceVersion to watch from."""
        items: list[Object] = []
        query = {**params, "limit": str(_PAGE)}
        typed = {"apiVersion": kind.api_version, "kind": kind.kind}
        while True:
            page = await self.request(
                "GET", path_of(kind, namespace), params=query, headers=headers
            )
            items += [transform(item | typed) for item in page["items"] or []]
            if not page["metadata"].get("continue"):
                return items, page["metadata"]["resourceVersion"]
            query["continue"] = page["metadata"]["continue"]

    async def list(
        self, kind: Kind, namespace: str | None = None, *, labels: str = "", fields: str = ""
    ) -> list[Object]:
        selectors = {"labelSelector": labels, "fieldSelector": fields}
        return (await self.snapshot(kind, namespace, selectors))[0]

    async def create(self, kind: Kind, obj: Object, *, dry_run: bool = False) -> Object:
        """Raises Conflict if the name is taken."""
        params = {"fieldManager": FIELD_MANAGER, "fieldValidation": "Strict"}
        if dry_run:
            params["dryRun"] = "All"
        body = {"apiVersion": kind.api_version, "kind": kind.kind} | obj
        path = path_of(kind, obj["metadata"].get("namespace"))
        return await self.request("POST", path, body=body, params=params)

    async def apply(self, kind: Kind, obj: Object) -> Object:
        """Server-side apply, taking over fields from other managers."""
        return await self.request(
            "PATCH",
            path_of(kind, obj["metadata"].get("namespace"), obj["metadata"]["name"]),
            body={"apiVersion": kind.api_version, "kind": kind.kind} | obj,
            params={"fieldManager": FIELD_MANAGER, "force": "true"},
            headers={"Content-Type": "application/apply-patch+yaml"},
        )

    async def replace(
        self, kind: Kind, obj: Object, *, status: bool = False, strict: bool = False
    ) -> Object:
        """Raises Conflict unless `obj` is the latest version. `strict` refuses unknown fields."""
        path = path_of(kind, obj["metadata"].get("namespace"), obj["metadata"]["name"])
        validation = "Strict" if strict else "Ignore"
        params = {"fieldManager": FIELD_MANAGER, "fieldValidation": validation}
        # Left out, they stay as they are, and the server need not parse them.
        meta = {name: value for name, value in obj["metadata"].items() if name != "managedFields"}
        body = obj | {"metadata": meta}
        return await self.request("PUT", path + "/status" * status, body=body, params=params)

    async def change(
        self,
        kind: Kind,
        namespace: str | None,
        name: str,
        edit: Callable[[Object], object],
        *,
        uid: str | None = None,
        status: bool = False,
        strict: bool = False,
        seen: Object | None = None,
    ) -> Object | None:
        """Read, `edit` in place, and write if that changed anything. None if it is gone.

        With `status`, `edit` must leave the spec alone.
        A copy that was `seen` a moment ago saves the read, unless the server has a later one.
        """
        for attempt in range(_CONFLICT_TRIES):
            trusting = seen and not attempt
            current = seen if trusting else await self.get(kind, namespace, name)
            if current is None or uid not in (None, current["metadata"]["uid"]):
                return None
            # A plan's spec may have a megabyte, and JSON copies five times as fast as deepcopy.
            shared = {"spec": current["spec"]} if status and "spec" in current else {}
            edited = json.loads(json.dumps(current | dict.fromkeys(shared))) | shared
            edit(edited)
            if edited == current:
                if trusting:
                    continue
                return current
            with suppress(Conflict, NotFound):
                return await self.replace(kind, edited, status=status, strict=strict)
            await asyncio.sleep(0.01 * attempt)
        raise Conflict("Conflict", f"{kind.kind} {name} keeps changing")

    async def ensure(
        self, kind: Kind, namespace: str, name: str, edit: Callable[[Object], object]
    ) -> Object:
        """`change` the object, or create what `edit` makes of one that has only its name."""
        if found := await self.change(kind, namespace, name, edit, strict=True):
            return found
        new: Object = {"metadata": {"namespace": namespace, "name": name}}
        edit(new)
        return await self.create(kind, new)

    async def delete(
        self, kind: Kind, obj: Object, *, if_unchanged: bool = False, orphan: bool = False
    ) -> None:
        """Delete this very object, never a later one of the same name. `orphan` keeps its own."""
        meta = obj["metadata"]
        checked = ("uid", "resourceVersion") if if_unchanged else ("uid",)
        options = {
            "preconditions": {name: meta[name] for name in checked},
            "propagationPolicy": "Orphan" if orphan else "Background",
        }
        path = path_of(kind, meta.get("namespace"), meta["name"])
        with suppress(NotFound) if if_unchanged else suppress(NotFound, Conflict):
            await self.request("DELETE", path, body=options)


@asynccontextmanager
async def connect(context: str | None = None) -> AsyncIterator[Kube]:
    """Use the pod's service account, or else the kubeconfig."""
    from kubernetes.aio import config
    from kubernetes.aio.client.configuration import Configuration
    from kubernetes.aio.client.rest import RESTClientObject

    # It warns of a missing file, and then raises for the same reason.
    logging.getLogger("kubernetes.aio.config").setLevel(logging.ERROR)
    configuration = Configuration()
    async with AsyncExitStack() as stack:
        try:
            if "KUBERNETES_SERVICE_HOST" in os.environ and "KUBECONFIG" not in os.environ:
                config.load_incluster_config(client_configuration=configuration)
            else:
                loader = await config.load_kube_config(
                    os.environ.get("KUBECONFIG"), context, client_configuration=configuration
                )
                # Tokens from exec plugins do not renew themselves in the asyncio client.
                renewal = asyncio.create_task(config.refresh_token(loader, configuration))
                stack.callback(renewal.cancel)
        except (config.ConfigException, OSError) as error:
            path = os.environ.get("KUBECONFIG", "~/.kube/config")
            raise Permanent("NoKubeconfig", f"cannot load the kubeconfig {path}: {error}") from None
        rest = RESTClientObject(configuration)
        stack.push_async_callback(rest.close)
        # No limit here, since each watch holds a connection. `request` bounds the rest.
        connector = aiohttp.TCPConnector(ssl=rest.ssl_context, limit=0)
        session = await stack.enter_async_context(aiohttp.ClientSession(connector=connector))
        yield Kube(session, configuration)

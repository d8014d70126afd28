"""List-and-watch that outlives expired versions, dead connections and absent CRDs."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

import aiohttp

from wherry.errors import WherryError
from wherry.kube.client import Kube, path_of
from wherry.kube.errors import Expired, Throttled, translate
from wherry.resources.kind import Kind
from wherry.resources.objects import Object

log = logging.getLogger(__name__)

_METADATA = "application/json;as=PartialObjectMetadata{};g=meta.k8s.io;v=v1"
ONLY_METADATA = {"Accept": _METADATA.format("List")}
_LONGEST_PAUSE = 5.0
# No object can have this name. The answer still has the version to watch from.
_NOTHING = {"fieldSelector": "metadata.name=-"}


@dataclass(frozen=True)
class Selection:
    kind: Kind
    namespace: str | None = None
    labels: str = ""
    fields: str = ""
    metadata_only: bool = False
    changes_only: bool = False
    """Each listing is empty, and so costs the same however many objects there are."""
    transform: Callable[[Object], Object] = dict
    """Cuts each object down as it arrives, so that a long list takes little memory."""


@dataclass(frozen=True)
class Listed:
    """Everything that exists now. It replaces what was known: changes may have been missed."""

    objects: list[Object]


@dataclass(frozen=True)
class Changed:
    obj: Object
    deleted: bool


async def list_and_watch(
    kube: Kube, selection: Selection, *, watch_seconds: float = 60
) -> AsyncIterator[Listed | Changed]:
    """Yield a listing and then each change, for ever."""
    params = {"labelSelector": selection.labels, "fieldSelector": selection.fields}
    version: str | None = None
    pause, complaint = 0.1, ""
    while True:
        try:
            if version is None:
                objects, version = await kube.snapshot(
                    selection.kind,
                    selection.namespace,
                    _NOTHING if selection.changes_only else params,
                    _accept(selection, "List"),
                    selection.transform,
                )
                yield Listed(objects)
            async for event in _events(kube, selection, params, version, watch_seconds):
                version = event["object"]["metadata"]["resourceVersion"]
                pause, complaint = 0.1, ""
                if event["type"] != "BOOKMARK":
                    obj = selection.transform(event["object"])
                    yield Changed(obj, deleted=event["type"] == "DELETED")
        except Throttled as busy:
            await asyncio.sleep(busy.seconds)
        except WherryError as error:
            # The server may be back from a restore of etcd. Our version is then in its future,
            # and a watch from there is accepted and shows nothing.
            version = None
            if error.reason != complaint and not isinstance(error, Expired):
                log.warning("watching %s: %s", selection.kind.resource, error.message)
            complaint = error.reason
            pause = min(pause * 2, _LONGEST_PAUSE)
        except (ValueError, LookupError, TypeError):
            # As from a proxy's error page. Whoever waits on this watch would wait for ever.
            log.exception("watching %s: the answer makes no sense", selection.kind.resource)
            version, pause = None, min(pause * 2, _LONGEST_PAUSE)
        await asyncio.sleep(pause)


def _accept(selection: Selection, suffix: str) -> dict[str, str]:
    return {"Accept": _METADATA.format(suffix)} if selection.metadata_only else {}


async def _events(
    kube: Kube, selection: Selection, params: dict[str, str], version: str, seconds: float
) -> AsyncIterator[Object]:
    path = path_of(selection.kind, selection.namespace)
    query = params | {
        "watch": "true",
        "allowWatchBookmarks": "true",
        "resourceVersion": version,
        "timeoutSeconds": str(max(1, round(seconds))),
    }
    # Only the server enforces timeoutSeconds, and a dead connection tells us nothing.
    timeout = aiohttp.ClientTimeout(sock_connect=10, sock_read=seconds * 1.25)
    headers = _accept(selection, "")
    async with kube.open("GET", path, params=query, headers=headers, timeout=timeout) as response:
        # Not readline(): it refuses lines as long as a large object.
        rest = b""
        async for chunk in response.content.iter_any():
            *lines, rest = (rest + chunk).split(b"\n")
            for line in lines:
                event = json.loads(line)
                if event["type"] == "ERROR":
                    raise translate(event["object"]["code"], json.dumps(event["object"]), path)
                yield event

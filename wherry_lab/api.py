"""A blocking Kubernetes client for the lab's stand-ins, the demos and the tests."""

import json
import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import requests
from requests.adapters import HTTPAdapter

from wherry_lab.base import LabError, Object
from wherry_lab.connections import direct_session

log = logging.getLogger(__name__)

Key = tuple[str | None, str]
"""Namespace and name."""


@dataclass(frozen=True)
class Resource:
    api_version: str
    kind: str
    plural: str
    namespaced: bool = True

    def path(self, namespace: str | None = None, name: str | None = None) -> str:
        root = "/apis" if "/" in self.api_version else "/api"
        scope = f"/namespaces/{namespace}" if namespace and self.namespaced else ""
        return f"{root}/{self.api_version}{scope}/{self.plural}" + (f"/{name}" if name else "")

    def manifest(self, fields: Object) -> Object:
        return {"apiVersion": self.api_version, "kind": self.kind} | fields

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]


class ApiError(LabError):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


def key_of(obj: Object) -> Key:
    return obj["metadata"].get("namespace"), obj["metadata"]["name"]


class Api:
    def __init__(self, server: str, token: str, ca: Path) -> None:
        self._server = server
        self._session = direct_session()
        self._session.verify = str(ca)
        self._session.headers["Authorization"] = f"Bearer {token}"
        self._session.mount("https://", HTTPAdapter(pool_maxsize=128))

    def call(self, method: str, path: str, body: Any = None, patch: str = "", **params: str) -> Any:
        headers = {"Content-Type": f"application/{patch or 'json'}"}
        data = None if body is None else json.dumps(body)
        try:
            answer = self._session.request(
                method, self._server + path, params, data, headers, timeout=30
            )
        except requests.RequestException as error:
            raise ApiError(0, f"the API server did not answer: {error}") from None
        is_json = "json" in answer.headers.get("Content-Type", "")
        if not answer.ok:
            raise ApiError(answer.status_code, answer.json()["message"] if is_json else answer.text)
        return answer.json() if is_json else answer.text

    def _unless_gone(self, method: str, path: str, body: Any = None, patch: str = "") -> Any:
        try:
            return self.call(method, path, body, patch)
        except ApiError as error:
            if error.code != 404:
                raise
            return None

    def get(self, resource: Resource, namespace: str | None, name: str) -> Any:
        """The object, or None."""
        return self._unless_gone("GET", resource.path(namespace, name))

    def list(self, resource: Resource, namespace: str | None = None, **params: str) -> list[Object]:
        return list(self.call("GET", resource.path(namespace), **params)["items"])

    def create(self, resource: Resource, obj: Object) -> Any:
        path = resource.path(obj["metadata"].get("namespace"))
        return self.call("POST", path, resource.manifest(obj), fieldValidation="Strict")

    def apply(self, resource: Resource, obj: Object) -> Any:
        path, body = resource.path(*key_of(obj)), resource.manifest(obj)
        return self.call("PATCH", path, body, "apply-patch+yaml", fieldManager="lab", force="true")

    def patch(
        self, resource: Resource, namespace: str | None, name: str, patch: Object, sub: str = ""
    ) -> Any:
        """A merge patch, to the subresource `sub` if given. None if the object is gone."""
        path = resource.path(namespace, name) + (f"/{sub}" if sub else "")
        return self._unless_gone("PATCH", path, patch, "merge-patch+json")

    def delete(self, resource: Resource, namespace: str | None, name: str, **options: Any) -> None:
        self._unless_gone("DELETE", resource.path(namespace, name), options)

    def follow(self, resource: Resource) -> Iterator[Object]:
        """Each object now and at each change or deletion, for ever."""
        known: dict[Key, Object] = {}
        while True:
            try:
                listing = self.call("GET", resource.path())
                present = {key_of(obj): obj for obj in listing["items"]}
                yield from (known | present).values()
                known = present
                for obj, deleted in self._watch(resource, listing["metadata"]["resourceVersion"]):
                    known[key_of(obj)] = obj
                    if deleted:
                        del known[key_of(obj)]
                    yield obj
            except (ApiError, requests.RequestException, ValueError) as error:
                log.info("watching %s: %s", resource.plural, error)
            time.sleep(0.3)

    def _watch(self, resource: Resource, version: str) -> Iterator[tuple[Object, bool]]:
        params = {"watch": "true", "resourceVersion": version}
        with self._session.get(
            self._server + resource.path(), params=params, stream=True
        ) as answer:
            answer.raise_for_status()
            for line in filter(None, answer.iter_lines(chunk_size=None)):
                event = json.loads(line)
                if event["type"] == "ERROR":
                    return
                yield event["object"], event["type"] == "DELETED"

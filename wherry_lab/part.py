"""The base of simulators and stand-ins, and what their shared process gives them."""

import base64
import json
import logging
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from wherry_lab.api import Api, ApiError, Key, Resource, key_of
from wherry_lab.base import LabError, Object
from wherry_lab.crds import ForeignCrd
from wherry_lab.pki import Identity
from wherry_lab.timeline import Timeline
from wherry_lab.web import Reply, Request, Server

log = logging.getLogger(__name__)

F = TypeVar("F", bound=Callable[..., Any])
P = TypeVar("P", bound="Part")


def control(method: F) -> F:
    """Lets other processes call the method, as `lab.PART.method(...)`, with JSON arguments."""
    method.is_control = True  # type: ignore[attr-defined]
    return method


def background(work: Callable[..., object], *args: object) -> None:
    threading.Thread(target=work, args=args, daemon=True).start()


def set_fields(obj: object, values: Object) -> None:
    for name, value in values.items():
        if not hasattr(obj, name):
            raise LabError(f"{type(obj).__name__} has no field {name}")
        setattr(obj, name, value)


class Part:
    name: ClassVar[str]
    stories: ClassVar[tuple[str, ...]]
    """The demos that need it. Empty for a part that starts only when asked for by name."""
    crds: ClassVar[tuple[ForeignCrd, ...]] = ()
    known: ClassVar[list[type["Part"]]] = []
    """Every named part that has been imported."""

    def __init_subclass__(cls) -> None:
        if hasattr(cls, "name"):
            Part.known.append(cls)

    def __init__(self, host: "Host") -> None:
        self.host, self.api = host, host.api
        self.directory = host.directory / self.name
        self.directory.mkdir(exist_ok=True)

    def start(self) -> None:
        """Serve, watch, and create what the examples refer to. Every CRD is there by now."""

    def state(self) -> Object:
        """Its share of `wherry lab state`."""
        return {}

    def reset(self) -> None:
        """Lift every injected fault. Called after each test."""


class Host:
    def __init__(self, directory: Path, api: Api) -> None:
        self.directory, self.api = directory, api
        self.ca = Identity.at(directory / "pki", "ca")
        self.identity = Identity.at(directory / "pki", "server")
        """A certificate for 127.0.0.1 from the lab's authority."""
        self.parts: dict[str, Part] = {}
        self.timeline = Timeline()

    def part(self, kind: type[P]) -> P:
        found = self.parts[kind.name]
        assert isinstance(found, kind)
        return found

    def admit(
        self,
        name: str,
        resource: Resource,
        operations: Sequence[str],
        objection: Callable[[Any, Any], str | None],
    ) -> None:
        """Register a real validating webhook. `objection` gets the new and the old object."""

        def verdict(asked: Object) -> Object:
            message = objection(asked.get("object"), asked.get("oldObject"))
            return (
                {"allowed": False, "status": {"code": 422, "message": message}} if message else {}
            )

        self._register("Validating", name, resource, operations, verdict)

    def mutate(self, name: str, resource: Resource, edit: Callable[[Object], None]) -> None:
        """Register a real mutating webhook. `edit` changes each new object in place."""

        def verdict(asked: Object) -> Object:
            edit(new := asked["object"])
            patch = [
                {"op": "replace", "path": f"/{key}", "value": new[key]}
                for key in ("metadata", "spec")
            ]
            return {
                "patchType": "JSONPatch",
                "patch": base64.b64encode(json.dumps(patch).encode()).decode(),
            }

        self._register("Mutating", name, resource, ["CREATE"], verdict)

    def observe(
        self, resource: Resource, label: str, note: Callable[[Object], None], sub: str = ""
    ) -> None:
        """Have `note` told of each write in a namespace with `label`, before it takes effect."""

        def verdict(asked: Object) -> Object:
            if not asked.get("dryRun"):
                note(asked)
            return {}

        selector = {"matchExpressions": [{"key": label, "operator": "Exists"}]}
        name, operations = f"{resource.plural}.{label.partition('/')[0]}", ["*"]
        self._register("Validating", name, resource, operations, verdict, sub, selector)

    def _register(
        self,
        role: str,
        name: str,
        resource: Resource,
        operations: Sequence[str],
        verdict: Callable[[Object], Object],
        sub: str = "",
        namespaces: Object | None = None,
    ) -> None:
        def review(request: Request) -> Reply:
            whole = json.loads(request.body)
            asked = whole.pop("request")
            answer = verdict(asked)
            return Reply.json(whole | {"response": {"uid": asked["uid"], "allowed": True} | answer})

        path = f"{resource.plural}/{sub}".rstrip("/")
        rule = {"apiGroups": [resource.group], "apiVersions": ["*"], "resources": [path]}
        webhook = {
            "name": name,
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
            "namespaceSelector": namespaces or {},
            "rules": [rule | {"operations": list(operations)}],
            "clientConfig": {
                "url": Server(review, self.identity).url,
                "caBundle": base64.b64encode(self.ca.cert.read_bytes()).decode(),
            },
        }
        kind = f"{role}WebhookConfiguration"
        configuration = Resource(
            "admissionregistration.k8s.io/v1", kind, f"{kind.lower()}s", namespaced=False
        )
        self.api.apply(configuration, {"metadata": {"name": name}, "webhooks": [webhook]})


class Index:
    """Finds objects by a value without listing them all, as a controller's cache does."""

    def __init__(
        self, api: Api, resource: Resource, values: Callable[[Object], Iterable[str]]
    ) -> None:
        self._api, self._resource, self._values = api, resource, values
        self._keys: dict[str, set[Key]] = {}

    def follow(self) -> None:
        for obj in self._api.follow(self._resource):
            for value in self._values(obj):
                self._keys.setdefault(value, set()).add(key_of(obj))

    def find(self, value: str) -> list[Object]:
        """Keys are never forgotten, so each object is read again."""
        found = (self._api.get(self._resource, *key) for key in list(self._keys.get(value, ())))
        return [obj for obj in found if obj and value in self._values(obj)]


class Controller:
    """Calls `reconcile` for each key that may have changed, never twice at once for one key."""

    def __init__(self, api: Api, reconcile: Callable[[Any, str], object]) -> None:
        self._api, self._reconcile = api, reconcile
        self._lock = threading.Lock()
        self._dirty: dict[Key, bool] = {}

    def watch(
        self, resource: Resource, keys: Callable[[Object], Iterable[Key]] | None = None
    ) -> "Controller":
        """`keys` maps a changed object to what it concerns; by default, its own key."""

        def follow() -> None:
            for obj in self._api.follow(resource):
                for key in keys(obj) if keys else [key_of(obj)]:
                    self.poke(key)

        background(follow)
        return self

    def poke(self, key: Key) -> None:
        with self._lock:
            idle = key not in self._dirty
            self._dirty[key] = True
        if idle:
            background(self._run, key)

    def _run(self, key: Key) -> None:
        while True:
            with self._lock:
                if not self._dirty[key]:
                    del self._dirty[key]
                    return
                self._dirty[key] = False
            try:
                self._reconcile(*key)
            except Exception as error:
                log.warning(
                    "reconciling %s: %s", key, error, exc_info=not isinstance(error, ApiError)
                )
                self._dirty[key] = True
                time.sleep(0.3)

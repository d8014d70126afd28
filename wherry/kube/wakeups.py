"""Shared watches that wake waiting activities. They keep no copies, so none can be stale."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from wherry.kube.client import Kube
from wherry.kube.watch import Listed, Selection, list_and_watch
from wherry.resources.kind import Kind, ObjectRef
from wherry.resources.registry import kind_of


@dataclass(frozen=True)
class WatchTarget:
    """Wake on a change to one object, or to any of a kind when `name` is None."""

    kind: Kind
    namespace: str | None = None
    name: str | None = None
    labels: str = ""

    @classmethod
    def owner(cls, ref: ObjectRef | None) -> list["WatchTarget"]:
        return [cls(kind_of(ref), ref.namespace, ref.name)] if ref else []

    @property
    def selection(self) -> Selection:
        return Selection(
            self.kind, self.namespace, self.labels, metadata_only=True, changes_only=True
        )


class Wakeups:
    """One watch per kind, namespace and selector, for as long as anything waits on it."""

    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._waiters: dict[Selection, list[tuple[str | None, asyncio.Event]]] = {}
        self._watches: dict[Selection, asyncio.Task[None]] = {}

    @contextmanager
    def subscribe(self, triggers: Sequence[WatchTarget]) -> Iterator[asyncio.Event]:
        woken = asyncio.Event()
        for on in triggers:
            if on.selection not in self._watches:
                self._waiters[on.selection] = []
                self._watches[on.selection] = asyncio.create_task(self._watch(on.selection))
            self._waiters[on.selection].append((on.name, woken))
        try:
            yield woken
        finally:
            for on in triggers:
                self._waiters[on.selection].remove((on.name, woken))
                if not self._waiters[on.selection]:
                    del self._waiters[on.selection]
                    self._watches.pop(on.selection).cancel()

    async def _watch(self, selection: Selection) -> None:
        async for event in list_and_watch(self._kube, selection):
            for name, woken in self._waiters.get(selection, []):
                if isinstance(event, Listed) or name in (None, event.obj["metadata"]["name"]):
                    woken.set()

"""Which events of a watch are news."""

from collections.abc import Callable, Hashable

from wherry.kube.watch import Changed, Listed
from wherry.resources.objects import Object


class Versions:
    def __init__(self, version: Callable[[Object], Hashable]) -> None:
        self._version = version
        self._known: dict[str, Hashable] | None = None

    def note(self, event: Listed | Changed) -> bool:
        """Returns whether any object's version has changed."""
        if isinstance(event, Listed):
            old = self._known
            self._known = {obj["metadata"]["uid"]: self._version(obj) for obj in event.objects}
            return self._known != old
        assert self._known is not None
        before = self._known.pop(uid := event.obj["metadata"]["uid"], None)
        if not event.deleted:
            self._known[uid] = self._version(event.obj)
        return self._known.get(uid) != before

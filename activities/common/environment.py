"""What the activities of one worker share."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from temporalio.client import Client

from wherry.imports.spool import Spool
from wherry.kube.client import Kube
from wherry.kube.wakeups import Wakeups
from wherry.settings import Settings

T = TypeVar("T")


@dataclass
class WorkerEnvironment:
    """What the activities of one worker share."""

    settings: Settings
    kube: Kube
    temporal: Client
    wakeups: Wakeups
    spool: Spool
    own_queue: str
    disk_url: str
    _shared: dict[Any, Any] = field(default_factory=dict)

    def shared(self, factory: Callable[[], T], key: Hashable = None) -> T:
        """The worker's one instance of whatever `factory` makes, or its one for `key`."""
        if (key := key or factory) not in self._shared:
            self._shared[key] = factory()
        made: T = self._shared[key]
        return made

    async def aclose(self) -> None:
        for made in self._shared.values():
            if hasattr(made, "aclose"):
                await made.aclose()

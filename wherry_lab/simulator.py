"""What the simulators of Proxmox and Nutanix share: tasks that take time, faults and controls."""

import dataclasses
import threading
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Generic, Self, TypeVar

from wherry_lab.base import Object
from wherry_lab.part import Part, control


@dataclass
class Faults:
    """Tasks go by the vendor's name for their type, such as `qmclone` or `power-on`."""

    outage: int = 0
    """The status with which everything is answered."""
    refuse_logins: bool = False
    hold: list[str] = field(default_factory=list)
    """Tasks that begin, and get no further."""
    fail: dict[str, str] = field(default_factory=dict)
    """Tasks, each with the error that ends it."""
    lose_replies: list[str] = field(default_factory=list)
    """Tasks whose next call takes effect, and is never answered."""

    def take_lost_reply(self, task: str) -> bool:
        if lost := task in self.lose_replies:
            self.lose_replies.remove(task)
        return lost


F = TypeVar("F", bound=Faults)


class Model(ABC, Generic[F]):
    """A hypervisor's state. It has no thread of its own: tasks advance whenever someone looks."""

    def __init__(self, faults: F) -> None:
        self.faults = faults
        self.calls: Counter[str] = Counter()
        self.exchanges: deque[Object] = deque(maxlen=3000)
        self._lock = threading.RLock()

    @contextmanager
    def current(self) -> Iterator[Self]:
        """Locked, and brought up to date."""
        with self._lock:
            self._advance()
            yield self

    @abstractmethod
    def _advance(self) -> None:
        """Do the work that is due by now."""


class Simulator(Part):
    model: Model[Any]

    @control
    def misbehave(self, **faults: Any) -> None:
        """Set these fields of the model's faults, and keep the others."""
        with self.model.current() as model:
            model.faults = dataclasses.replace(model.faults, **faults)

    @control
    def faults(self) -> Object:
        return dataclasses.asdict(self.model.faults)

    @control
    def calls(self) -> dict[str, int]:
        """How often each method and path was asked for."""
        with self.model.current() as model:
            return dict(model.calls)

    @control
    def exchanges(self) -> list[Object]:
        """The latest requests, with their answers."""
        with self.model.current() as model:
            return list(model.exchanges)

    def reset(self) -> None:
        self.model.faults = type(self.model.faults)()

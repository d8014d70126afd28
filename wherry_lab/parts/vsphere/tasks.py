"""Tasks, and the world in which they run."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from pyVmomi import vim, vmodl

from wherry_lab.parts.vsphere.inventory import EventManager
from wherry_lab.parts.vsphere.soap import Managed
from wherry_lab.timeline import Timeline

_TASK_SECONDS = 0.05


@dataclass(frozen=True)
class World:
    """What a VM needs of the simulator around it."""

    lock: threading.RLock
    events: EventManager
    timeline: Timeline = field(repr=False)

    def later(self, seconds: float, action: Callable[[], object]) -> None:
        def locked() -> None:
            with self.lock:
                action()

        timer = threading.Timer(seconds, locked)
        timer.daemon = True
        timer.start()


class Task(Managed):
    """Does its work, under the lock, as soon as `is_due` allows."""

    vim_type, prefix = vim.Task, "task"

    def __init__(
        self,
        owner: Managed,
        world: World,
        description: str,
        work: Callable[[], object],
        is_due: Callable[[], bool] = lambda: True,
    ) -> None:
        super().__init__(owner.objects)
        self._world, self._work, self._is_due = world, work, is_due
        self.info: Any = vim.TaskInfo(
            key=self.moid,
            task=self.ref,
            descriptionId=description,
            entity=owner.ref,
            state="running",
            cancelled=False,
            cancelable=False,
            reason=vim.TaskReasonUser(userName="lab"),
            queueTime=datetime.now(UTC),
            eventChainId=0,
        )
        world.later(_TASK_SECONDS, self._step)

    @property
    def is_running(self) -> bool:
        return self.info.completeTime is None

    def _step(self) -> None:
        if not self._is_due():
            self._world.later(_TASK_SECONDS, self._step)
            return
        try:
            self.info.result = self._work()
            self.info.state = "success"
        except vmodl.MethodFault as fault:
            self.info.error, self.info.state = fault, "error"
        self.info.completeTime = datetime.now(UTC)

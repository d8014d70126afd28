"""What the commands need of a job, whether it is a custom resource or a run that has none."""

from collections.abc import AsyncIterator
from datetime import datetime
from typing import Protocol

from pydantic import Field

from starter.cli.actions.words import state_word
from wherry.contracts.updates import Update
from wherry.errors import Permanent
from wherry.resources.models import Model
from wherry.resources.warm import Rehearsal, WarmStatus


class Summary(Model):
    name: str
    namespace: str | None = None
    state: str
    """Reconciling, Ready or Stalled."""
    reason: str
    message: str = ""
    progress: str = ""
    started: datetime
    workflow_id: str | None = None
    url: str | None = None
    subject: str | None = None
    """The type and the VM of a run whose id does not say them."""
    success: str = Field(default="Moved", exclude=True)

    @property
    def word(self) -> str:
        return state_word(self.state, self.reason, self.success)


class Job(Protocol):
    @property
    def name(self) -> str:
        """What the commands call it."""

    async def summary(self) -> Summary: ...

    async def document(self) -> object:
        """What -o json prints."""

    def updates(self) -> AsyncIterator[Update]: ...

    async def approve(self, wave: str | None = None) -> None: ...

    async def release(self, wave: str | None = None) -> None: ...

    async def require_way_back(self, wave: str | None) -> None: ...

    async def roll_back(self, wave: str | None = None) -> "Job":
        """Returns the job to follow."""

    async def cancel(self) -> None: ...

    async def retry(self) -> None: ...

    async def warm(self) -> WarmStatus | None:
        """None unless it is a warm import."""

    async def rehearse(self, rehearsal: Rehearsal) -> None: ...


def require_no_wave(name: str, wave: str | None) -> None:
    if wave:
        raise Permanent("NotPossible", f"{name} is not a plan, so it has no wave {wave}")

"""What decides when a source may be shut down."""

from datetime import UTC, datetime
from typing import Self

from pydantic import AwareDatetime, model_validator

from wherry.resources.models import Spec

WINDOW_CLOSED = "WindowClosed"
UNPAUSING = "spec.paused to be cleared"


class Window(Spec):
    not_before: AwareDatetime | None = None
    """Nothing is shut down before this time."""
    not_after: AwareDatetime | None = None
    """Nothing is shut down after this time. What is already off goes on."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.not_before and self.not_after and self.not_after <= self.not_before:
            raise ValueError("notAfter must be later than notBefore")
        return self

    def ended(self, now: datetime) -> str | None:
        if self.not_after and now >= self.not_after:
            return f"the window ended at {_utc(self.not_after)}"
        return None


class Gate(Window):
    require_approval: bool = False
    """Nothing is shut down until approved is true."""
    approved: bool = False

    @property
    def lacks_approval(self) -> bool:
        return self.require_approval and not self.approved

    def awaits(self, now: datetime) -> str | None:
        """Completes the sentence "waiting for ...", unless the gate is open."""
        missing = ["approval"] if self.lacks_approval else []
        if self.not_before and now < self.not_before:
            missing.append(f"the window that opens at {_utc(self.not_before)}")
        return " and ".join(missing) or None


def _utc(time: datetime) -> str:
    try:
        return time.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    except OverflowError:  # In UTC it is before the year 1, or after 9999.
        return time.isoformat()

"""The fields of an import that copies its VM while it runs."""

from datetime import datetime
from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from wherry.resources.guest import ConversionStatus
from wherry.resources.models import Model, Spec


class Warm(Spec):
    interval_seconds: PositiveInt = 900
    """From the end of one pass to the start of the next."""
    max_downtime_seconds: PositiveInt = 60
    """The source is shut down only when the estimate of the downtime is within this."""
    full_comparison: bool = False
    """Compare every byte once the source is off. That time comes on top of maxDowntimeSeconds."""
    on_overrun: Literal["Restart", "Wait"] = "Restart"
    """If the last pass takes much longer than was estimated, start the source again, or wait."""


class Rehearsal(Spec):
    name: str = Field(default="1", min_length=1, max_length=63)
    """Each new name begins a rehearsal, as soon as the copy is in sync."""
    network: str | None = Field(default=None, pattern=r"^([a-z0-9-]+/)?[a-z0-9.-]+$")
    """A NetworkAttachmentDefinition for tests. Without it, the copy has no NIC."""
    keep_seconds: NonNegativeInt = 0
    """How long the copy goes on running for a person to look at. Passes wait meanwhile."""


class RehearsalStatus(Model):
    name: str
    phase: Literal["Booting", "Kept", "Passed", "Failed"]
    """Kept means that it has passed, and that the copy is still running."""
    message: str
    virtual_machine: str
    started_at: datetime
    boot_seconds: int | None = None
    """From the creation of the copy until it was ready."""
    kept_until: datetime | None = None
    conversion: ConversionStatus | None = None
    proved: list[str] | None = None
    """What the guest agent has shown, of what guestCheck asks."""

    @property
    def has_ended(self) -> bool:
        return self.phase in ("Passed", "Failed")


class WarmStatus(Model):
    passes: int = 0
    in_sync: bool = False
    """Whether the volumes hold all disks as they were at syncedAt."""
    verified: bool = False
    """Whether a comparison of every byte has found nothing that the passes had missed."""
    synced_at: datetime | None = None
    lag_seconds: int | None = None
    """The age of syncedAt. It is brought up to date once a minute."""
    estimated_downtime_seconds: int | None = None
    """From the source being off until the new VM runs, going by the passes so far."""
    estimated_conversion_seconds: int | None = None
    """The part of that which convertGuest takes. It is known only after a rehearsal."""
    last_pass_bytes: int | None = None
    """What the last pass read from the source."""
    repaired: int | None = None
    """How many ranges differed although the source had not listed them as changed."""
    failed_cutovers: int | None = None
    last_cutover_failure: str | None = None
    rehearsal: RehearsalStatus | None = None

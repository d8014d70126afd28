"""What the journal knows of a warm import."""

from datetime import datetime

from wherry.resources.models import Model

# One sweep with differences may be an accident. Two are a pattern.
_UNSOUND_AFTER = 2


class SyncRecord(Model):
    """Below the watermark, each block that the source does not list as changed since the change id
    equals the source's. Nothing above it is trusted."""

    disk_uuid: str
    capacity: int
    change_id: str
    watermark: int = 0
    holds_earlier_copy: bool = False
    """Then the sweep compares, and writes only what differs."""
    verified: int = 0
    """The watermark of the verifying sweep."""
    has_differed: bool = False
    """Whether that sweep has had to repair something so far."""
    failed_sweeps: int = 0
    """Verifying sweeps, and samples at a cutover, that found a difference."""

    @property
    def is_swept(self) -> bool:
        return self.watermark == self.capacity

    @property
    def is_unsound(self) -> bool:
        return self.failed_sweeps >= _UNSOUND_AFTER

    @property
    def is_verified(self) -> bool:
        return self.verified == self.capacity and not (self.has_differed or self.is_unsound)

    @property
    def has_failed_lately(self) -> bool:
        """Whether a difference was found since the last sweep that found none."""
        return self.has_differed or (self.failed_sweeps > 0 and self.verified < self.capacity)

    def distrusted(self) -> "SyncRecord":
        """For a volume that someone else may have written to."""
        fields = {"watermark": 0, "verified": 0, "has_differed": False, "holds_earlier_copy": True}
        return self.model_copy(update=fields)


class PassRecord(Model):
    snapshot_at: datetime
    ended_at: datetime
    read_bytes: int
    has_started_over: bool = False
    downtime_seconds: float | None = None
    """The estimate, without any full comparison. None unless it left the volumes in sync."""
    handover_seconds: float = 0
    """The part of it in which the volumes move from the transfer pod to the new VM."""


class PassesRecord(Model):
    count: int = 0
    last: PassRecord | None = None
    """The last one that was completed."""
    in_sync: bool = False
    """Whether the volumes hold one snapshot, whole. It is cleared before a pass changes them."""
    synced_at: datetime | None = None
    repaired: int = 0
    verifying_seconds: float = 0
    """Spent on the latest verifying sweep, which is what a full comparison would take."""
    conversion_seconds: int | None = None
    """Spent by the latest rehearsal on converting its copy."""
    gate_was_open_at_rehearsal: bool = False


class FailedCutover(Model):
    """The latest."""

    count: int
    message: str
    is_returning: bool = False
    """The journal's failure is then that of the cutover, and not that of the import."""
    target_was_started: bool = False
    """By the cutover, unlike by a person."""

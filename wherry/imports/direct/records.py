"""What the journal knows of a `Direct` transfer."""

from datetime import datetime

from pydantic import Field

from wherry.conversion.protocol import Report
from wherry.disks.resuming import Checkpoint
from wherry.imports.direct.warm_records import PassesRecord, SyncRecord
from wherry.resources.models import Model
from wherry.transfer.keys import Keys


class VolumeRecord(Model):
    """Each change that promises less is written before the volume is touched, and each that
    promises more only after the volume was flushed."""

    claim_uid: str
    zero_from: int = 0
    """All from here on reads as zeros. It runs ahead of the writes, and bounds what a retry must
    zero, which some storage can do only by reading."""
    disk_revision: str | None = None
    """That of the copy that it holds, in part or whole."""
    checkpoint: Checkpoint | None = None
    is_complete: bool = False
    source_digest: str | None = None
    failures: int = 0
    """Downloads that were cut or damaged."""
    sync: SyncRecord | None = None
    """A warm import has this instead of `zero_from` and `checkpoint`."""
    is_altered: bool = False
    """A conversion may have written anywhere in it, so `zero_from` does not hold."""

    def altered(self) -> "VolumeRecord":
        sync = self.sync and self.sync.distrusted()
        return VolumeRecord(claim_uid=self.claim_uid, sync=sync, is_altered=sync is None)

    def holds(self, disk_revision: str) -> bool:
        return self.is_complete and self.disk_revision == disk_revision


class ConversionRecord(Model):
    """Without one the volumes are copied. With one they are converting, until it has a report."""

    pod_uid: str
    started_at: datetime
    report: Report | None = None
    seconds: float = 0


class DirectRecord(Model):
    keys: Keys = Field(repr=False)
    attempt: int = 0
    """The only attempt that may change a volume or its record. It grows across runs too."""
    volumes: dict[int, VolumeRecord] = {}
    """By the index of the disk. A volume without one has never been part of a copy."""
    worker: str | None = None
    """The task queue of the worker that is copying."""
    renewed_at: datetime | None = None
    """When that worker last said so."""
    passes: PassesRecord | None = None
    conversion: ConversionRecord | None = None

    def without_conversion(self) -> "DirectRecord":
        if not self.conversion:
            return self
        volumes = {index: volume.altered() for index, volume in self.volumes.items()}
        return self.model_copy(update={"volumes": volumes, "conversion": None})

    def holds(self, disk_revision: str, disks: int) -> bool:
        return sum(volume.holds(disk_revision) for volume in self.volumes.values()) == disks

"""What a warm import needs from its source, besides all that a cold one does."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from wherry.contracts.sources import SourceVm
from wherry.disks.extents import Extent
from wherry.disks.random_access import RandomAccessDisk
from wherry.imports.notes import NoteStore
from wherry.resources.imports import ImportSpec


class TrackingReset(Exception):
    """The source has answered, and does not know what has changed since that change id."""


@dataclass(frozen=True)
class SnapshotDisk:
    id: str
    """That of the `SourceDisk`."""
    uuid: str
    capacity: int
    change_id: str


class Snapshot(Protocol):
    """All disks of a VM at one instant. Blocking, and threads may share it."""

    @property
    def disks(self) -> Mapping[str, SnapshotDisk]:
        """By id."""

    def changed_areas(self, disk: SnapshotDisk, since: str) -> Iterator[Extent]:
        """In ascending order. Raises TrackingReset, perhaps after some areas."""

    def areas_in_use(self, disk: SnapshotDisk, start: int) -> Iterator[Extent]:
        """In ascending order. It may name more, but by its word the rest are zeros."""

    def open(self, disk: SnapshotDisk) -> AbstractContextManager[RandomAccessDisk]: ...

    def require_intact(self) -> None:
        """Raise if it was removed, since a reader would not notice, or if it endangers the VM."""


class Snapshots(Protocol):
    """Those of one VM."""

    async def names(self) -> list[str]:
        """Of all of them, once none is being made or removed."""

    async def remove(self, chosen: Callable[[str], bool]) -> None:
        """Those with these names. Returns when the VM's disks are consolidated."""

    async def track_changes(self) -> None:
        """Switch tracking on, if it is off. The VM must have no snapshot."""

    async def restore_tracking(self) -> None:
        """Switch it off again, if we switched it on."""

    async def take(self, name: str) -> Snapshot: ...

    async def cross_check(self, snapshot: Snapshot) -> None:
        """Raise unless the reader agrees with a documented export. Once for an import."""


@runtime_checkable
class WarmSource(Protocol):
    async def describe_again(self, vm: SourceVm, spec: ImportSpec) -> SourceVm:
        """Under its old name. In weeks of passes, someone may rename it or move it."""

    def snapshots(self, vm: SourceVm, spec: ImportSpec, notes: NoteStore) -> Snapshots: ...

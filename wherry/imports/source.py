"""What an import needs from the place that a VM comes from.

Every method may be repeated, on any worker, and raises only Permanent or Transient.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import Protocol, runtime_checkable

from wherry.contracts.sources import ListedVm, SourceAddress, SourceVm, SurveyedVm
from wherry.disks.random_access import RandomAccessDisk
from wherry.disks.writer import DiskWriter
from wherry.errors import Permanent
from wherry.imports.notes import NoteStore
from wherry.kube.client import Kube
from wherry.kube.secrets import Credentials, read_credentials
from wherry.resources.imports import ImportSpec
from wherry.resources.models import SecretRef
from wherry.resources.sources import SourceKind
from wherry.settings import Settings


class Power(Enum):
    ON = "on"
    STOPPING = "stopping"
    """On, but the guest no longer answers, as when it is shutting down."""
    OFF = "off"


class VmGone(Permanent):
    """The source answered, and the VM is not there."""


@dataclass(frozen=True)
class SourceContext:
    address: SourceAddress
    credentials: Credentials
    settings: Settings


class Inventory(Protocol):
    async def probe(self) -> None:
        """Raise unless the source can be used."""

    async def list_vms(self) -> list[ListedVm]:
        """Every VM, as cheaply as can be. Of the findings, only Template must be there."""

    async def survey(self) -> list[SurveyedVm]:
        """Every VM, in few calls. One that cannot be read is listed, with a finding."""

    async def describe(self, spec: ImportSpec) -> SourceVm:
        """Find the VM, with findings on whatever at the source would spoil its import."""


class PowerControl(Protocol):
    async def power(self, vm: SourceVm) -> Power: ...

    async def shut_down(self, vm: SourceVm) -> None:
        """Ask the guest to shut down, and do not wait."""

    async def power_off(self, vm: SourceVm) -> None: ...

    async def power_on(self, vm: SourceVm) -> None:
        """Returns only once the server has said that it started the VM."""


class DiskReader(Protocol):
    async def has_disks(self, vm: SourceVm) -> bool:
        """Whether it still has every disk that was described, so that a copy may be deleted."""

    async def disk_revision(self, vm: SourceVm, earlier: str | None = None) -> str:
        """A value that differs once the VM has run. Raises if its disks are not as described.

        `earlier` is the last one seen, for a source that may since have forgotten it.
        """

    async def export(
        self, vm: SourceVm, index: int, spec: ImportSpec, writer: DiskWriter, notes: NoteStore
    ) -> str | None:
        """Copy one disk into `writer`. Returns the source's `algorithm:hex`, once verified."""

    async def end_exports(self, vm: SourceVm, notes: NoteStore) -> None:
        """End whatever a dead worker's export left that keeps the VM from starting."""

    async def tidy(self, vm: SourceVm, notes: NoteStore) -> None:
        """Remove everything temporary that exports made."""


@runtime_checkable
class RandomAccessReader(Protocol):
    async def read_disk(
        self,
        vm: SourceVm,
        index: int,
        spec: ImportSpec,
        notes: NoteStore,
        work: Callable[[RandomAccessDisk], object],
        stop: Callable[[], object],
    ) -> None:
        """Run `work` in a thread, on one disk of a VM that is off. Not with an export lease."""


class Source(Inventory, PowerControl, DiskReader, Protocol):
    async def close(self) -> None:
        """End the login, if any call has made one."""


SourceFactory = Callable[[SourceContext], Source]


@dataclass(frozen=True)
class SourceType:
    """The descriptor that a vendor's `__init__.py` declares for each kind of source."""

    kind: SourceKind
    load: Callable[[], SourceFactory]
    """Imports the class, and with it the vendor's SDK."""


async def credentials_of(kube: Kube, settings: Settings, address: SourceAddress) -> Credentials:
    if not (ref := address.spec.get("credentials")):
        return Credentials(f"{address}, which names no Secret,", {})
    return await read_credentials(kube, settings, SecretRef.model_validate(ref), address.namespace)

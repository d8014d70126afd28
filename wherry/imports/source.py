"""What an import needs from the place that a VM comes from."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from enum import Enum
from importlib import import_module
from typing import Protocol

from wherry.contracts.sources import ListedVm, SourceAddress, SourceVm
from wherry.disks.writer import DiskWriter
from wherry.errors import Permanent
from wherry.kube.client import Kube
from wherry.kube.secrets import Credentials, read_credentials
from wherry.resources.imports import ImportSpec
from wherry.resources.models import SecretRef
from wherry.settings import Settings
from wherry.util.threads import in_thread

# By name, so that a vendor's SDK is imported only when a source of its kind is used.
_ADAPTERS = {
    "OpenstackSource": "wherry.vendors.openstack.source:OpenstackSource",
    "VmwareSource": "wherry.vendors.vsphere.source:VsphereSource",
    "OvaSource": "wherry.vendors.ova.source:OvaSource",
}


class Power(Enum):
    ON = "on"
    STOPPING = "stopping"
    """On, but the guest no longer answers, as when it is shutting down."""
    OFF = "off"


class VmGone(Permanent):
    """The source answered, and the VM is not there."""


class Notes(Protocol):
    """An adapter's memory across crashes and workers. Kept in a Secret."""

    async def read_notes(self) -> dict[str, str]: ...

    async def note(self, name: str, value: str | None) -> None: ...


@dataclass(frozen=True)
class SourceContext:
    address: SourceAddress
    credentials: Credentials
    settings: Settings


class Source(Protocol):
    """Every method may be repeated, and raises only Permanent or Transient."""

    async def probe(self) -> None:
        """Raise unless the source can be used."""

    async def list_vms(self) -> list[ListedVm]:
        """Every VM, in few calls. One that cannot be read is listed, with a finding."""

    async def describe(self, spec: ImportSpec) -> SourceVm:
        """Find the VM, with findings on whatever at the source would spoil its import."""

    async def power(self, vm: SourceVm) -> Power: ...

    async def shut_down(self, vm: SourceVm) -> None:
        """Ask the guest to shut down, and do not wait."""

    async def power_off(self, vm: SourceVm) -> None: ...

    async def power_on(self, vm: SourceVm) -> None: ...

    async def has_disks(self, vm: SourceVm) -> bool:
        """Whether it still has every disk that was described, so that a copy may be deleted."""

    async def disk_revision(self, vm: SourceVm, earlier: str | None = None) -> str:
        """A value that differs once the VM has run. Raises if its disks are not as described.

        `earlier` is the last one seen, for a source that may since have forgotten it.
        """

    async def export(
        self, vm: SourceVm, index: int, spec: ImportSpec, writer: DiskWriter, notes: Notes
    ) -> str | None:
        """Copy one disk into `writer`. Returns the source's `algorithm:hex`, once verified."""

    async def end_exports(self, vm: SourceVm, notes: Notes) -> None:
        """End whatever a dead worker's export left that keeps the VM from starting."""

    async def tidy(self, vm: SourceVm, notes: Notes) -> None:
        """Remove everything temporary that exports made."""

    async def close(self) -> None: ...


async def credentials_of(kube: Kube, settings: Settings, address: SourceAddress) -> Credentials:
    if not (ref := address.spec.get("credentials")):
        return Credentials(f"{address}, which names no Secret,", {})
    return await read_credentials(kube, settings, SecretRef.model_validate(ref), address.namespace)


@asynccontextmanager
async def open_source(context: SourceContext) -> AsyncIterator[Source]:
    module, _, name = _ADAPTERS[context.address.kind].partition(":")
    # In a thread: importing an SDK takes a second, and heartbeats must go on.
    adapter: Callable[[SourceContext], Source] = getattr(
        await in_thread(lambda: import_module(module)), name
    )
    source = adapter(context)
    try:
        yield source
    finally:
        await source.close()

"""Probing a source, and a source's VMs as every adapter describes them.

An excluded field serves only to build the new VM's manifest, so preflight does not pass it on.
"""

from typing import Literal

from pydantic import Field

from wherry.contracts.base import ActivityDef, Owned, WorkflowDef
from wherry.resources.findings import Finding
from wherry.resources.imports import Bus, NicModel
from wherry.resources.kind import ObjectRef
from wherry.resources.models import Model
from wherry.resources.objects import Object


class SourceAddress(Model):
    """A source object's identity and spec. It names its Secret and holds nothing secret."""

    kind: str
    namespace: str
    name: str
    spec: Object

    @classmethod
    def of(cls, obj: Object) -> "SourceAddress":
        meta = obj["metadata"]
        return cls(
            kind=obj["kind"], namespace=meta["namespace"], name=meta["name"], spec=obj["spec"]
        )

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"


class SourceDisk(Model):
    id: str
    """Means something to the adapter alone."""
    name: str
    capacity: int
    used: int
    """An estimate of the bytes that hold data, for reserving room in the spool."""
    scratch: int = Field(default=0, exclude=True)
    """An estimate of the room on a worker that a `Direct` transfer needs, for its format."""
    datastore: str | None = Field(default=None, exclude=True)
    bus: Bus | None = None
    """KubeVirt's nearest."""
    foreign_controller: str | None = Field(default=None, exclude=True)
    """What the disk is on, if KubeVirt does not emulate that."""


class SourceNic(Model):
    network: str
    mac: str | None = None
    model: NicModel | None = None
    """KubeVirt's nearest."""
    foreign_model: str | None = Field(default=None, exclude=True)
    """What the NIC is, if KubeVirt does not emulate that."""
    connected: bool = Field(default=True, exclude=True)
    likely_name: str | None = None
    """What systemd calls a NIC in its slot. This and the rest are only for `spec.minds_guest`."""
    addresses: list[str] = []
    """Each with the length of its prefix. Those that are known to come from DHCP are left out."""
    gateway: str | None = None
    name_servers: list[str] = []


class SourceVm(Model):
    id: str
    """Identifies the VM for life, whatever it is renamed to."""
    name: str
    identity: str | None = None
    """The same through every source object that leads to this VM. The import locks it, and knows
    a second import by it. None only for something that cannot run, such as a file."""
    host: str | None = None
    folder: str = ""
    running: bool = False
    guest_os: str = ""
    description: str = ""
    cpus: int
    cores_per_socket: int = 1
    memory_mib: int
    firmware: Literal["bios", "efi"] = "bios"
    firmware_uuid: str | None = None
    """As the guest reads it."""
    firmware_serial: str | None = Field(default=None, exclude=True)
    secure_boot: bool = False
    tpm: bool = False
    disks: list[SourceDisk]
    """In boot order."""
    nics: list[SourceNic] = []
    findings: list[Finding] = []


class ListedVm(Model):
    """One line of a source's inventory."""

    name: str
    """With `folder`, what an import of it would name."""
    folder: str = ""
    findings: list[Finding] = []
    """What the listing alone shows would block an import. Preflight may find more."""


class SurveyedDisk(Model):
    capacity: int
    used: int | None = None
    datastore: str | None = None


class SurveyedVm(ListedVm):
    """What a person needs to know to plan its move. None is what the source does not tell."""

    running: bool = False
    cpus: int | None = None
    memory_mib: int | None = None
    capacity: int | None = None
    """The size of all its disks, in bytes."""
    disks: list[SurveyedDisk] = []
    guest_os: str | None = None
    firmware: Literal["bios", "efi"] | None = None
    host: str | None = None
    networks: list[str] = []
    warm_findings: list[Finding] | None = None
    """What would block only a warm import. None if that cannot be told, or is not offered."""
    identity: str | None = Field(default=None, exclude=True)
    firmware_uuid: str | None = Field(default=None, exclude=True)
    """In either byte order."""


class ProbeRequest(Owned):
    owner: ObjectRef


PROBE_SOURCE = WorkflowDef("ProbeSource", ProbeRequest, type(None))
PROBE_UNTIL_READY = ActivityDef("ProbeUntilReady", ProbeRequest, type(None), retry_forever=True)

"""What a machine's workflows ask of a provider, and what they give it to work with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol

from wherry.contracts.machines import MachineAssessment, MachineOutcome, ProviderName, Vm
from wherry.kube.client import Kube
from wherry.kube.locks import Lock, LockOwner
from wherry.machines.settings import MachineSettings
from wherry.resources.kind import Kind, ObjectRef
from wherry.resources.objects import Object, annotations
from wherry.resources.registry import kind_of
from wherry.settings import Settings
from wherry.util.cache import Shared
from wherry.util.waiting import Pause

RESERVATION = "wherry.dev/reservation"


@dataclass(frozen=True)
class MachineContext:
    kube: Kube
    settings: Settings
    shared: Shared
    pause: Pause
    holder: LockOwner
    lock: Callable[[str], Lock]

    @property
    def options(self) -> MachineSettings:
        return self.shared(MachineSettings)


@dataclass(frozen=True)
class Machine:
    """A machine as it is now, with or without a custom resource."""

    key: str
    """What the VM's ownership marker holds."""
    name: str
    namespace: str | None
    labels: dict[str, str]
    spec: Object = field(repr=False)
    vm_id: str | None = None
    reservation: str | None = None
    obj: Object = field(default_factory=dict, repr=False)
    """The custom resource, or empty."""

    @classmethod
    def of(cls, obj: Object, spec: Object, vm_id: str | None) -> "Machine":
        meta = obj["metadata"]
        reservation = annotations(obj).get(RESERVATION)
        labels = meta.get("labels") or {}
        return cls(
            meta["uid"], meta["name"], meta.get("namespace"), labels, spec, vm_id, reservation, obj
        )

    @property
    def owner(self) -> ObjectRef | None:
        return ObjectRef.of(self.obj) if self.obj else None


@dataclass
class Survey:
    """What the listings of one interval showed."""

    listings: int = 0
    states: list[str] = field(default_factory=list)
    drifted: list[tuple[Machine, str]] = field(default_factory=list)
    """Each with a warning for its Events, or with nothing if the change is no one's fault."""


class MachineProvider(Protocol):
    """Each method looks before it acts, and may be cut short at any point and called again."""

    finalizer: ClassVar[str]

    def __init__(self, context: MachineContext) -> None: ...

    def read(self, obj: Object) -> Machine | None:
        """None if the object belongs to another platform."""

    async def examine(self, machine: Machine) -> MachineAssessment:
        """Decide what is called for. Adds the finalizer if there may be a VM."""

    async def reserve(self, machine: Machine) -> str:
        """A new value with which `create` can be repeated without making a second VM."""

    async def announce(self, machine: Machine) -> None:
        """Show on the object that its VM is being created."""

    async def create(self, machine: Machine) -> str | None:
        """The VM's id, or None if the reservation is of no more use."""

    async def configure(self, machine: Machine) -> None: ...

    async def describe(self, machine: Machine) -> Vm: ...

    async def publish(self, machine: Machine, outcome: MachineOutcome) -> None: ...

    async def vacate(self, machine: Machine) -> None:
        """Return when the VM may be destroyed."""

    async def destroy(self, machine: Machine) -> None:
        """Return only when the hypervisor has said that the VM is gone."""

    async def release(self, machine: Machine) -> None:
        """Tidy up after the VM, just before the finalizer goes."""

    async def survey(self, machines: Sequence[Machine]) -> Survey: ...


@dataclass(frozen=True)
class MachineType:
    """The descriptor that a vendor's `__init__.py` declares if it provides machines."""

    name: ProviderName
    kind: Kind
    load: Callable[[], type[MachineProvider]]
    surveyed_with: ProviderName | None = None
    """The provider whose survey covers this one too, so that it costs no runs of its own."""


async def edit_object(kube: Kube, machine: Machine, edit: Callable[[Object], Any]) -> Object | None:
    """Change the machine's custom resource, if it has one and that is still there."""
    if (ref := machine.owner) is None:
        return None
    return await kube.change(
        kind_of(ref), ref.namespace, ref.name, edit, uid=ref.uid, seen=machine.obj
    )

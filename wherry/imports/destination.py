"""What an import needs from the system that turns a disk's URL into a volume."""

from dataclasses import dataclass
from typing import Protocol

from wherry.contracts.imports import ResolvedImport
from wherry.errors import Permanent
from wherry.imports.manifest import marks
from wherry.kube.client import Kube
from wherry.kube.wakeups import WatchTarget
from wherry.resources.imports import ImportSpec, VolumeOptions
from wherry.resources.kind import Kind
from wherry.resources.objects import OWNER_LABEL, Object, dig, is_deleting, labels

DISK_REVISION_ANNOTATION = "wherry.dev/source-epoch"


@dataclass(frozen=True)
class Volume:
    """One disk's place in the cluster. Whatever fills it has this name."""

    namespace: str
    name: str
    capacity: int
    storage_class: str
    key: str
    claim_name: str
    destination: str

    def metadata(self, annotations: dict[str, str]) -> Object:
        return {
            "namespace": self.namespace,
            "name": self.name,
            "labels": marks(self.key),
            "annotations": annotations,
        }

    async def find(self, kube: Kube, kind: Kind) -> Object | None:
        """Our object of this kind. Someone else's under the same name does not count."""
        found = await kube.get(kind, self.namespace, self.name)
        return found if found and labels(found).get(OWNER_LABEL) == self.key else None

    async def dependent(self, kube: Kube, kind: Kind, owner: Kind) -> Object | None:
        """What a controller has made for our `owner`. It is collected when that is deleted."""
        found = await kube.get(kind, self.namespace, self.name)
        owners = dig(found, "metadata", "ownerReferences", default=[])
        ours = any(
            (reference["kind"], reference["name"]) == (owner.kind, self.name)
            for reference in owners
        )
        return found if ours else None

    async def create(self, kube: Kube, kind: Kind, obj: Object) -> None:
        await create_unless_there(kube, kind, obj)

    async def delete(self, kube: Kube, kind: Kind) -> bool:
        """True if our object of this kind was gone already."""
        found = await self.find(kube, kind)
        if found and not is_deleting(found):
            await kube.delete(kind, found)
        return found is None


async def create_unless_there(kube: Kube, kind: Kind, obj: Object) -> Object:
    """Raises if what is there has another owner than `obj`."""
    namespace, name = obj["metadata"]["namespace"], obj["metadata"]["name"]
    found = await kube.get(kind, namespace, name) or await kube.create(kind, obj)
    if labels(found).get(OWNER_LABEL) != labels(obj)[OWNER_LABEL]:
        raise Permanent("NameTaken", f"{kind.kind} {name} exists and is not this import's")
    return found


def volume_of(resolved: ResolvedImport, index: int, key: str) -> Volume:
    disk = resolved.disks[index]
    return Volume(
        resolved.namespace,
        disk.volume,
        disk.capacity,
        resolved.class_of(disk),
        key,
        resolved.pvc_names[index],
        resolved.destination_of(disk),
    )


@dataclass(frozen=True)
class ServedDisk:
    """A disk that a worker serves."""

    url: str
    checksum: str
    """`algorithm:hex`"""
    disk_revision: str


# Never fetched: a dry run needs some URL.
DRY_RUN = ServedDisk("http://wherry.invalid/disk.qcow2", "sha512:" + "0" * 128, "")


@dataclass(frozen=True)
class VolumeState:
    disk_revision: str
    url: str
    percent: int = 0
    ready: bool = False
    failure: str | None = None
    blocker: str = ""
    """What holds the volume up for now, in the destination's words."""


class Destination(Protocol):
    def checksum_algorithm(self, volume: Volume) -> str: ...

    def changes(self, volume: Volume) -> list[WatchTarget]:
        """What to watch while the volume fills or goes."""

    async def check(self, volume: Volume) -> None:
        """Raise Permanent if the cluster would refuse the volume. Changes nothing."""

    async def create(self, volume: Volume, offer: ServedDisk) -> None: ...

    async def state(self, volume: Volume) -> VolumeState | None: ...

    async def claim(self, volume: Volume) -> None:
        """See to it that a ready volume has its PersistentVolumeClaim."""

    async def is_attaching(self, volume: Volume) -> bool:
        """Whether a VM that was started still waits for the storage to copy this volume about."""

    async def remove(self, volume: Volume) -> bool:
        """Take the next step in deleting the volume. True once nothing is left."""


@dataclass(frozen=True)
class DestinationChoice:
    destination: str
    storage_class: str
    """Empty for the default."""
    is_harvester: bool = True
    own_claim_names: bool = False


class Destinations(Destination, Protocol):
    """The choice between the destinations. As a destination, each volume's own."""

    async def choose(self, spec: ImportSpec, storage_class: Object | None) -> DestinationChoice:
        """`storage_class` is the one that the spec names, if any. Raises if none can serve."""

    async def claim_spec(self, options: VolumeOptions, capacity: int) -> Object:
        """Of the plain claim for a disk that a `Direct` transfer writes."""

"""The systems that turn a served disk into a volume, and the choice between them."""

from collections.abc import Callable
from dataclasses import dataclass

from wherry.errors import Permanent
from wherry.imports.destination import (
    Destination,
    DestinationChoice,
    ServedDisk,
    Volume,
    VolumeState,
)
from wherry.kube.client import Kube
from wherry.kube.wakeups import WatchTarget
from wherry.resources.external import DATA_VOLUME, HARVESTER_IMAGE, KUBEVIRT_VM
from wherry.resources.imports import ImportSpec, VolumeOptions
from wherry.resources.kind import Kind
from wherry.resources.objects import Object
from wherry.vendors.harvester.images import (
    HarvesterCdiDestination,
    LonghornDestination,
    release_of,
    uses_longhorn_v1,
)
from wherry.vendors.kubevirt.cdi import CdiDestination, default_class
from wherry.vendors.kubevirt.claims import claim_spec

_DESTINATIONS: dict[str, Callable[[Kube], Destination]] = {
    "Harvester": LonghornDestination,
    "HarvesterCDI": HarvesterCdiDestination,
    "KubeVirt": CdiDestination,
}


@dataclass(frozen=True)
class ClusterDestinations:
    kube: Kube

    def _of(self, volume: Volume) -> Destination:
        """The disks of one VM may have classes that call for different ones."""
        return _DESTINATIONS[volume.destination](self.kube)

    def checksum_algorithm(self, volume: Volume) -> str:
        return self._of(volume).checksum_algorithm(volume)

    def changes(self, volume: Volume) -> list[WatchTarget]:
        return self._of(volume).changes(volume)

    async def check(self, volume: Volume) -> None:
        await self._of(volume).check(volume)

    async def create(self, volume: Volume, offer: ServedDisk) -> None:
        await self._of(volume).create(volume, offer)

    async def state(self, volume: Volume) -> VolumeState | None:
        return await self._of(volume).state(volume)

    async def claim(self, volume: Volume) -> None:
        await self._of(volume).claim(volume)

    async def is_attaching(self, volume: Volume) -> bool:
        return await self._of(volume).is_attaching(volume)

    async def remove(self, volume: Volume) -> bool:
        return await self._of(volume).remove(volume)

    async def claim_spec(self, options: VolumeOptions, capacity: int) -> Object:
        return await claim_spec(self.kube, options, capacity)

    async def choose(self, spec: ImportSpec, storage_class: Object | None) -> DestinationChoice:
        async def require(kind: Kind, remedy: str) -> None:
            if not await self.kube.serves(kind):
                message = f"the cluster does not serve {kind.resource}; {remedy}"
                raise Permanent("NoDestination", message)

        await require(KUBEVIRT_VM, "install KubeVirt")
        chosen = spec.destination or (
            "Harvester" if await self.kube.serves(HARVESTER_IMAGE) else "KubeVirt"
        )
        if chosen == "KubeVirt":
            if not spec.is_direct:
                await require(DATA_VOLUME, "install CDI, or set transfer to Direct")
            return DestinationChoice("KubeVirt", spec.storage_class, is_harvester=False)
        await require(HARVESTER_IMAGE, "leave destination out, or set it to KubeVirt")
        if spec.is_direct:
            return DestinationChoice("Harvester", spec.storage_class)
        # 1.5 takes any claim with an image's name for a golden image, which no VM may mount and
        # nobody can delete. Later releases keep the shared name, on which older workers rely.
        release = await release_of(self.kube)
        may_be_golden = release is None or release < (1, 6)
        storage_class = storage_class or await default_class(self.kube)
        if not storage_class or uses_longhorn_v1(storage_class):
            return DestinationChoice("Harvester", spec.storage_class, own_claim_names=may_be_golden)
        await require(DATA_VOLUME, "name a StorageClass of Longhorn's v1 engine")
        return DestinationChoice(
            "KubeVirt" if may_be_golden else "HarvesterCDI", storage_class["metadata"]["name"]
        )

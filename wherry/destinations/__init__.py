"""The systems that turn a served disk into a volume, and the choice between them."""

from collections.abc import Callable

from wherry.destinations.base import Destination
from wherry.destinations.cdi import Cdi
from wherry.destinations.harvester import Harvester, HarvesterCdi, uses_longhorn_v1
from wherry.errors import Permanent
from wherry.kube.client import Kube
from wherry.resources.base import Kind, Object
from wherry.resources.foreign import DATA_VOLUME, HARVESTER_IMAGE, KUBEVIRT_VM
from wherry.resources.imports import ImportSpec

_DESTINATIONS: dict[str, Callable[[Kube], Destination]] = {
    "Harvester": Harvester,
    "HarvesterCDI": HarvesterCdi,
    "KubeVirt": Cdi,
}


def destination(name: str, kube: Kube) -> Destination:
    return _DESTINATIONS[name](kube)


async def choose_destination(kube: Kube, spec: ImportSpec, storage_class: Object | None) -> str:
    async def require(kind: Kind, remedy: str) -> None:
        if not await kube.serves(kind):
            message = f"the cluster does not serve {kind.resource}; {remedy}"
            raise Permanent("NoDestination", message)

    await require(KUBEVIRT_VM, "install KubeVirt")
    chosen = spec.destination or ("Harvester" if await kube.serves(HARVESTER_IMAGE) else "KubeVirt")
    if chosen == "KubeVirt":
        await require(DATA_VOLUME, "install CDI")
        return "KubeVirt"
    await require(HARVESTER_IMAGE, "leave destination out, or set it to KubeVirt")
    if not storage_class or uses_longhorn_v1(storage_class):
        return "Harvester"
    await require(DATA_VOLUME, "name a StorageClass of Longhorn's v1 engine")
    return "HarvesterCDI"

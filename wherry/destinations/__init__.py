"""The systems that turn a served disk into a volume, and the choice between them."""

from collections.abc import Callable

from wherry.destinations.base import Destination
from wherry.destinations.harvester import Harvester, uses_longhorn_v1
from wherry.errors import Permanent
from wherry.kube.client import Kube
from wherry.resources.base import Object
from wherry.resources.foreign import HARVESTER_IMAGE, KUBEVIRT_VM
from wherry.resources.imports import ImportSpec

_DESTINATIONS: dict[str, Callable[[Kube], Destination]] = {
    "Harvester": Harvester,
}


def destination(name: str, kube: Kube) -> Destination:
    return _DESTINATIONS[name](kube)


async def choose_destination(kube: Kube, spec: ImportSpec, storage_class: Object | None) -> str:
    if not await kube.serves(KUBEVIRT_VM) or not await kube.serves(HARVESTER_IMAGE):
        raise Permanent("NoDestination", "the cluster does not serve KubeVirt and Harvester")
    if storage_class and not uses_longhorn_v1(storage_class):
        message = f"StorageClass {spec.storage_class} is not Longhorn's v1 engine; name one that is"
        raise Permanent("NoDestination", message)
    return "Harvester"

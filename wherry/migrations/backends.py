"""The systems that move a running VM, and finding a VM among them."""

from wherry.contracts.migrations import MigratableVm
from wherry.errors import Permanent
from wherry.kube.client import Kube
from wherry.migrations.backend import MigrationBackend
from wherry.resources.migrations import BackendName


class Backends:
    def __init__(self, kube: Kube, backends: list[MigrationBackend]) -> None:
        self._kube, self._all = kube, {backend.name: backend for backend in backends}

    def __getitem__(self, name: BackendName) -> MigrationBackend:
        return self._all[name]

    async def installed(self) -> list[MigrationBackend]:
        found = [backend for backend in self._all.values() if await self._kube.serves(backend.kind)]
        # A starting API server does not serve custom kinds yet, which must not read as "no VMs".
        if len(found) < len(self._all):
            async with self._kube.open("GET", "/readyz"):
                return [
                    backend
                    for backend in self._all.values()
                    if await self._kube.serves(backend.kind)
                ]
        return found

    async def find(self, namespace: str, name: str, backend: BackendName | None) -> MigratableVm:
        if backend and await self._kube.serves(self[backend].kind):
            asked = [self[backend]]
        else:
            asked = [
                installed
                for installed in await self.installed()
                if backend in (None, installed.name)
            ]
        if not asked:
            raise Permanent("NoBackend", f"the cluster serves no VMs of {backend or 'any backend'}")
        found = [guest for backend in asked if (guest := await backend.find(namespace, name))]
        if not found:
            among = " or ".join(backend.name for backend in asked)
            raise Permanent("VMNotFound", f"there is no {among} VM {namespace}/{name}")
        # A namesake that the request may not touch makes nothing ambiguous.
        found = [guest for guest in found if not _is_forbidden(guest)] or found
        if len(found) > 1:
            both = " and ".join(guest.backend for guest in found)
            raise Permanent("AmbiguousVM", f"{both} each have a VM {name}; set spec.backend")
        return found[0]


def _is_forbidden(guest: MigratableVm) -> bool:
    return guest.blocker is not None and guest.blocker.reason == "CrossNamespaceReference"

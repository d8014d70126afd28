"""The PersistentVolumeClaims of a `Direct` transfer."""

from dataclasses import dataclass

from wherry.contracts.imports import VOLUME_FAILED, ResolvedImport
from wherry.errors import Permanent
from wherry.imports.destination import create_unless_there
from wherry.imports.manifest import marks
from wherry.kube.client import Kube
from wherry.kube.wakeups import WatchTarget
from wherry.resources.external import PVC
from wherry.resources.objects import OWNER_LABEL, Object, is_deleting
from wherry.util.units import quantity


@dataclass(frozen=True)
class Claims:
    kube: Kube
    resolved: ResolvedImport
    key: str

    @property
    def changes(self) -> WatchTarget:
        return WatchTarget(PVC, self.resolved.namespace, labels=f"{OWNER_LABEL}={self.key}")

    def manifests(self) -> dict[str, Object]:
        """By name, in the order of the disks."""
        metadata = {"namespace": self.resolved.namespace, "labels": marks(self.key)}
        return {
            disk.volume: {"metadata": metadata | {"name": disk.volume}, "spec": disk.claim}
            for disk in self.resolved.disks
        }

    async def existing(self) -> dict[str, Object]:
        """Ours, by name. An earlier preflight may have asked for others than the last."""
        found = await self.kube.list(PVC, self.resolved.namespace, labels=self.changes.labels)
        return {claim["metadata"]["name"]: claim for claim in found}

    async def require_none(self) -> None:
        """A program's repeated request has the key of the first, whose VM may have used these."""
        if names := [name for name, one in (await self.existing()).items() if not is_deleting(one)]:
            message = f"an earlier import has left the volumes {', '.join(names)}"
            raise Permanent("NameTaken", f"{message}; delete them, or set another targetName")

    async def uids(self) -> list[str]:
        """One for each disk. Raises if a claim is missing."""
        existing = await self.existing()
        for name in self.manifests():
            if name not in existing or is_deleting(existing[name]):
                raise Permanent(VOLUME_FAILED, f"someone has deleted volume {name}")
        return [existing[name]["metadata"]["uid"] for name in self.manifests()]

    async def unsuitable(self) -> list[Object]:
        """Those whose disk has since been removed or grown at the source."""
        wanted = self.manifests()
        return [
            claim
            for name, claim in (await self.existing()).items()
            if name not in wanted or _size(claim) < _size(wanted[name])
        ]

    async def create_missing(self) -> None:
        existing = await self.existing()
        for name, manifest in self.manifests().items():
            if name not in existing:
                await create_unless_there(self.kube, PVC, manifest)

    async def delete(self, claims: list[Object]) -> None:
        for claim in claims:
            if not is_deleting(claim):
                await self.kube.delete(PVC, claim)


def _size(claim: Object) -> int:
    return int(quantity(claim["spec"]["resources"]["requests"]["storage"]))

"""The storage class of each disk, and the destination that follows from it."""

from collections.abc import Iterator
from dataclasses import dataclass

from wherry.contracts.imports import ResolvedDisk, ResolvedImport
from wherry.contracts.sources import SourceVm
from wherry.errors import Permanent
from wherry.imports.destination import DestinationChoice, Destinations
from wherry.kube.client import Kube
from wherry.resources.external import STORAGE_CLASS
from wherry.resources.findings import Finding
from wherry.resources.imports import ImportSpec, VolumeOptions
from wherry.resources.objects import Object, dig
from wherry.util.names import did_you_mean

_RESERVED = ("longhorn-static", "vmstate-persistence")


@dataclass(frozen=True)
class Layout:
    choice: DestinationChoice
    """For the disks that name no class or destination of their own."""
    disks: list[ResolvedDisk]
    own_claim_names: frozenset[int] = frozenset()
    """The disks whose claim must not have the name of their image."""


@dataclass(frozen=True)
class Storage:
    kube: Kube
    destinations: Destinations
    spec: ImportSpec
    earlier: ResolvedImport | None

    async def class_findings(self, name: str) -> list[Finding]:
        if not name or await self._class(name):
            return []
        # Harvester makes a class for each image, and keeps two for its own use.
        names = [
            one["metadata"]["name"]
            for one in await self.kube.list(STORAGE_CLASS)
            if not dig(one, "parameters", "backingImage")
            and one["metadata"]["name"] not in _RESERVED
        ]
        remedy = did_you_mean(name, names) or "name another, or none for the default"
        message = f"StorageClass {name} does not exist"
        return [Finding.error("StorageClassNotFound", message, remedy)]

    async def disk_findings(self, vm: SourceVm) -> list[Finding]:
        """Only what this VM uses counts, since a plan shares its mapping among all its VMs."""
        findings = list(_mapping_findings(vm, self.spec))
        for name in dict.fromkeys(options.storage_class for options in self._options(vm)):
            if name and name != self.spec.storage_class:
                findings += await self.class_findings(name)
        return findings

    async def lay_out(self, vm: SourceVm, disks: list[ResolvedDisk]) -> Layout:
        """Raises if the cluster cannot take one of the disks."""
        options = self._options(vm)
        if self.spec.is_direct or not disks:
            choice, claimed = await self._choose(self.spec.storage_class), []
            for disk, wanted in zip(disks, options, strict=True):
                claim = await self.destinations.claim_spec(wanted, disk.capacity)
                claimed.append(disk.model_copy(update={"claim": claim}))
            return Layout(choice, claimed)
        names = [wanted.storage_class or "" for wanted in options]
        by_class = {name: await self._choose(name) for name in dict.fromkeys(names)}
        choices = [by_class[name] for name in names]
        common = by_class.get(self.spec.storage_class, choices[0])
        return Layout(
            common,
            [_placed(disk, own, common) for disk, own in zip(disks, choices, strict=True)],
            frozenset(index for index, own in enumerate(choices) if own.own_claim_names),
        )

    async def _choose(self, name: str) -> DestinationChoice:
        spec = self.spec.model_copy(update={"storage_class": name})
        return await self.destinations.choose(spec, await self._class(name))

    def _options(self, vm: SourceVm) -> list[VolumeOptions]:
        """A claim may exist by now, and cannot follow a change of the cluster's defaults."""
        earlier = dict(enumerate(disk.claim for disk in self.earlier.disks)) if self.earlier else {}
        return [
            _options_of(claim)
            if (claim := earlier.get(index))
            else self.spec.volume_options(index, disk.datastore)
            for index, disk in enumerate(vm.disks)
        ]

    async def _class(self, name: str) -> Object | None:
        try:
            return await self.kube.get(STORAGE_CLASS, None, name) if name else None
        except Permanent:
            return None


def _placed(disk: ResolvedDisk, own: DestinationChoice, common: DestinationChoice) -> ResolvedDisk:
    fields = {"storage_class": own.storage_class, "destination": own.destination}
    return disk if own == common else disk.model_copy(update=fields)


def _options_of(claim: Object) -> VolumeOptions:
    return VolumeOptions(
        storage_class=claim["storageClassName"],
        volume_mode=claim["volumeMode"],
        access_mode=claim["accessModes"][0],
    )


def _mapping_findings(vm: SourceVm, spec: ImportSpec) -> Iterator[Finding]:
    if not spec.storage_mapping:
        return
    classes: dict[str, set[str]] = {}
    for mapping in spec.storage_mapping:
        classes.setdefault(mapping.source_datastore, set()).add(mapping.storage_class)
    used = dict.fromkeys(disk.datastore for disk in vm.disks if disk.datastore)
    own = {entry.disk for entry in spec.volumes if entry.storage_class}
    for datastore in used:
        if len(classes.get(datastore, ())) > 1:
            message = f"datastore {datastore!r} is mapped to more than one class"
            yield Finding.error("DuplicateMapping", message, "keep one mapping")
        on_it = {index for index, disk in enumerate(vm.disks) if disk.datastore == datastore}
        if datastore in classes or on_it <= own:
            continue
        fallback = spec.volume_options(min(on_it - own)).storage_class
        unused = [name for name in classes if name not in used]
        misspelt = next((name for name in unused if did_you_mean(name, [datastore])), None)
        fate = f"the class {fallback}" if fallback else "the cluster's default class"
        message = f"datastore {datastore!r} has no mapping, so its disks get {fate}"
        if misspelt:
            remedy = f"storageMapping has {misspelt!r}: {did_you_mean(misspelt, [datastore])}"
            yield Finding.warning("DatastoreUnmapped", message, remedy)
        elif not fallback:
            yield Finding.warning("DatastoreUnmapped", message, "add it to storageMapping")

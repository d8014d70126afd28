"""Every check that can be made while the source still runs. All findings come back together."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import get_args

from wherry.contracts.imports import PreflightResult, ResolvedImport
from wherry.contracts.sources import SourceAddress, SourceVm
from wherry.errors import Permanent
from wherry.imports.destination import Destinations, volume_of
from wherry.imports.direct import checks as direct
from wherry.imports.direct.claims import Claims
from wherry.imports.direct.pod import TransferPod
from wherry.imports.fallbacks import negotiate
from wherry.imports.guest import checks as guest
from wherry.imports.manifest import Resources, build_manifest, resolve_disks
from wherry.imports.metadata import label_findings
from wherry.imports.neighbours import neighbour_findings
from wherry.imports.networks import used_mappings, with_macs
from wherry.imports.quota import caps_limits, quota_findings
from wherry.imports.storage import Storage
from wherry.imports.vm_index import VmIndex
from wherry.imports.warm import checks as warm
from wherry.kube.client import Kube
from wherry.kube.errors import Conflict, Forbidden, NotServed
from wherry.kube.watch import ONLY_METADATA
from wherry.resources.external import KUBEVIRT_VM, NETWORK, RESOURCE_QUOTA
from wherry.resources.findings import Finding
from wherry.resources.imports import Bus, ImportSpec
from wherry.resources.objects import Object
from wherry.settings import Settings
from wherry.util.names import did_you_mean
from wherry.util.units import human_size

BAD_NAME = "BadVmName"


@dataclass(frozen=True)
class Checks:
    kube: Kube
    settings: Settings
    destinations: Destinations
    vms: VmIndex
    home: str
    """The import's own namespace."""
    spec: ImportSpec
    key: str
    earlier: ResolvedImport | None = None
    """What the first preflight settled, if this is a later one."""

    @property
    def namespace(self) -> str:
        """The new VM's."""
        return self.spec.target_namespace or self.home

    @property
    def _storage(self) -> Storage:
        return Storage(self.kube, self.destinations, self.spec, self.earlier)

    def _may_name(self, namespace: str) -> bool:
        return namespace == self.namespace or self.settings.may_name(namespace, self.home)

    async def check_spec(self) -> list[Finding]:
        """The checks that need nothing from the source."""
        spec, findings = self.spec, []
        if spec.default_disk_bus_type not in get_args(Bus):
            message = f"defaultDiskBusType {spec.default_disk_bus_type!r} is no KubeVirt bus"
            findings.append(Finding.error("BadBus", message, f"use {', '.join(get_args(Bus))}"))
        if re.search(r"[\x00-\x1f]", spec.virtual_machine_name + spec.folder):
            message = "virtualMachineName or folder has a control character"
            findings.append(Finding.error(BAD_NAME, message, "remove it"))
        if spec.force_power_off and spec.on_shutdown_timeout == "Fail":
            message = "forcePowerOff cuts power, and onShutdownTimeout: Fail forbids that"
            findings.append(Finding.error("ConflictingOptions", message, "leave one of them out"))
        findings += await self._storage.class_findings(spec.storage_class)
        findings += label_findings(spec)
        findings += warm.spec_findings(spec, self.settings)
        findings += guest.spec_findings(spec, self.settings)
        return findings + direct.spec_findings(spec, self.settings)

    async def check_vm(
        self, source: SourceAddress, vm: SourceVm, spool_room: int, earlier: list[Finding]
    ) -> PreflightResult:
        findings = [*earlier, *vm.findings]
        vm = with_macs(vm, self.key) if self.spec.convert_guest else vm
        if not vm.disks:
            findings.append(Finding.error("NoDisks", f"{vm.name} has no disks", "add one"))
        for network in dict.fromkeys(
            mapping.destination_network for mapping in used_mappings(vm, self.spec)
        ):
            findings += await self._network(network)
        disks, quotas = resolve_disks(vm, self.spec, self.key), await self._quotas()
        build = partial(build_manifest, vm, self.spec, self.namespace, disks, self.key, source)
        findings += await self._storage.disk_findings(vm)
        try:
            layout = await self._storage.lay_out(vm, disks)
        except Permanent as error:
            is_news = all(finding.reason != error.reason for finding in findings)
            return PreflightResult(findings=findings + build()[1] + [Finding.of(error)] * is_news)
        chosen = layout.choice
        resources: Resources = "none"
        if chosen.is_harvester or caps_limits(quotas):
            resources = "limits" if chosen.is_harvester else "limits and requests"
        manifest, differences = build(resources=resources, own_claim_names=layout.own_claim_names)
        manifest, admitted, concessions = await self._admit(manifest)
        findings += [*differences, *concessions]
        resolved = ResolvedImport(
            namespace=self.namespace,
            own_namespace=None if self.home == self.namespace else self.home,
            spec=self.spec,
            source=source,
            vm=vm.model_copy(update={"findings": []}),
            destination=chosen.destination,
            storage_class=chosen.storage_class,
            disks=layout.disks,
            manifest=manifest,
        )
        findings += await neighbour_findings(self.kube, self.vms, resolved, self._may_name)
        made: Collection[str] = ()
        if self.spec.is_direct:
            claims = Claims(self.kube, resolved, self.key)
            pod = TransferPod(self.kube, self.settings, resolved, self.key)
            findings += direct.disk_findings(vm, self.spec, spool_room)
            made = await claims.existing()
            findings += await direct.admission_findings(claims, made, pod)
        else:
            if resolved.spool_bytes > spool_room:
                findings.append(no_room(resolved.spool_bytes, spool_room))
            findings += await self._volumes(resolved)
        findings += guest.vm_findings(resolved, self.settings)
        findings += await guest.cluster_findings(
            self.kube, self.settings, resolved, self.key, is_first=not self.earlier
        )
        findings += quota_findings(quotas, resolved, admitted, made)
        passed = all(finding.severity != "Error" for finding in findings)
        return PreflightResult(resolved=resolved if passed else None, findings=findings)

    async def _network(self, reference: str) -> list[Finding]:
        namespace, _, name = reference.rpartition("/")
        if namespace and not self.settings.may_name(namespace, self.namespace):
            message = f"the network {reference} is outside namespace {self.namespace}"
            remedy = f"have the operator add {namespace} to WHERRY_NETWORK_NAMESPACES"
            return [Finding.error("CrossNamespaceReference", message, remedy)]
        try:
            if await self.kube.get(NETWORK, namespace or self.namespace, name):
                return []
        except NotServed:
            pass
        except Permanent:
            message = f"destinationNetwork {reference!r} is malformed"
            return [Finding.error("BadNetworkName", message, "write name or namespace/name")]
        message = f"NetworkAttachmentDefinition {namespace or self.namespace}/{name} does not exist"
        remedy = await self._nearest_network(namespace or self.namespace, name)
        return [
            Finding.error("NetworkNotFound", message, remedy or "create it, or fix networkMapping")
        ]

    async def _nearest_network(self, namespace: str, name: str) -> str:
        """A near name in that namespace, or else the same name in another that may be used."""
        found: list[Object] = []
        with suppress(NotServed, Forbidden):
            found, _ = await self.kube.snapshot(NETWORK, None, {}, ONLY_METADATA)
        known = [(one["metadata"]["namespace"], one["metadata"]["name"]) for one in found]
        elsewhere = (
            f"did you mean '{theirs}/{name}'?"
            for theirs, other in known
            if other == name and self.settings.may_name(theirs, self.namespace)
        )
        beside = [other for theirs, other in known if theirs == namespace]
        return did_you_mean(name, beside) or next(elsewhere, "")

    async def _quotas(self) -> list[Object]:
        # The role of an older chart may not list them.
        with suppress(Forbidden):
            return await self.kube.list(RESOURCE_QUOTA, self.namespace)
        return []

    async def _volumes(self, resolved: ResolvedImport) -> list[Finding]:
        try:
            for index in range(len(resolved.disks)):
                await self.destinations.check(volume_of(resolved, index, self.key))
        except Permanent as error:
            message = f"the cluster would refuse a volume: {error.message}"
            return [Finding.error("VolumeRefused", message, "fix what it names")]
        if "HarvesterCDI" not in map(resolved.destination_of, resolved.disks):
            return []
        message = "on this storage, deleting a disk's VirtualMachineImage deletes the VM's data"
        return [Finding.warning("ImageIsTheDisk", message, "never delete one while the VM exists")]

    async def _admit(self, manifest: Object) -> tuple[Object, Object, list[Finding]]:
        async def dry_run(wanted: Object) -> Object:
            with suppress(Conflict):  # Reported as NameTaken.
                return await self.kube.create(KUBEVIRT_VM, wanted, dry_run=True)
            return wanted

        try:
            return await negotiate(manifest, dry_run)
        except Permanent as error:
            message = f"the cluster would refuse the VM: {error.message}"
            return manifest, manifest, [Finding.error("VmRefused", message, "fix what it names")]


def no_room(needed: int, room: int) -> Finding:
    return Finding.error(
        "NoSpoolRoom",
        f"the disks need about {human_size(needed)} of spool, "
        f"and the worker has room for {human_size(room)}",
        "enlarge the worker's spool, or set transfer to Direct",
    )

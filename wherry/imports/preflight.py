"""Every check that can be made while the source still runs. All findings come back together."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import get_args

from wherry.contracts.imports import PreflightResult, ResolvedDisk, ResolvedImport
from wherry.contracts.sources import SourceAddress, SourceVm
from wherry.errors import Permanent
from wherry.imports.copies import is_copy_of
from wherry.imports.destination import Destinations, volume_of
from wherry.imports.direct import checks as direct
from wherry.imports.direct.claims import Claims
from wherry.imports.direct.pod import TransferPod
from wherry.imports.fallbacks import negotiate
from wherry.imports.guest import checks as guest
from wherry.imports.manifest import Resources, build_manifest, resolve_disks
from wherry.imports.networks import used_mappings, with_macs
from wherry.imports.quota import caps_limits, quota_findings
from wherry.imports.warm import checks as warm
from wherry.kube.client import Kube
from wherry.kube.errors import Conflict, Forbidden, NotServed
from wherry.resources.external import KUBEVIRT_VM, NETWORK, RESOURCE_QUOTA, STORAGE_CLASS
from wherry.resources.findings import Finding
from wherry.resources.imports import Bus, ImportSpec, VolumeOptions
from wherry.resources.objects import Object, dig
from wherry.settings import Settings
from wherry.util.units import human_size

BAD_NAME = "BadVmName"


@dataclass(frozen=True)
class Checks:
    kube: Kube
    settings: Settings
    destinations: Destinations
    namespace: str
    spec: ImportSpec
    key: str
    earlier: ResolvedImport | None = None
    """What the first preflight settled, if this is a later one."""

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
        if spec.storage_class and not await self._storage_class():
            message = f"StorageClass {spec.storage_class} does not exist"
            remedy = "name another, or none for the default"
            findings.append(Finding.error("StorageClassNotFound", message, remedy))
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
        build = partial(build_manifest, vm, self.spec, self.namespace, disks, self.key)
        try:
            chosen = await self.destinations.choose(self.spec, await self._storage_class())
            disks = await self._with_claims(disks)
        except Permanent as error:
            is_news = all(finding.reason != error.reason for finding in findings)
            return PreflightResult(findings=findings + build()[1] + [Finding.of(error)] * is_news)
        resources: Resources = "none"
        if chosen.is_harvester or caps_limits(quotas):
            resources = "limits" if chosen.is_harvester else "limits and requests"
        manifest, differences = build(resources=resources, own_claim_names=chosen.own_claim_names)
        manifest, admitted, concessions = await self._admit(manifest)
        findings += [*differences, *concessions]
        resolved = ResolvedImport(
            namespace=self.namespace,
            spec=self.spec,
            source=source,
            vm=vm.model_copy(update={"findings": []}),
            destination=chosen.destination,
            storage_class=chosen.storage_class,
            disks=disks,
            manifest=manifest,
        )
        findings += await self._neighbours(resolved)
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

    async def _with_claims(self, disks: list[ResolvedDisk]) -> list[ResolvedDisk]:
        if not self.spec.is_direct:
            return disks
        claims = [
            await self.destinations.claim_spec(self._volume_options(index), disk.capacity)
            for index, disk in enumerate(disks)
        ]
        return [
            disk.model_copy(update={"claim": claim})
            for disk, claim in zip(disks, claims, strict=True)
        ]

    def _volume_options(self, index: int) -> VolumeOptions:
        """A claim may exist by now, and cannot follow a change of the cluster's defaults."""
        earlier = self.earlier.disks[index:] if self.earlier else []
        if not (earlier and (claim := earlier[0].claim)):
            return self.spec.volume_options(index)
        return VolumeOptions(
            storage_class=claim["storageClassName"],
            volume_mode=claim["volumeMode"],
            access_mode=claim["accessModes"][0],
        )

    async def _storage_class(self) -> Object | None:
        name = self.spec.storage_class
        try:
            return await self.kube.get(STORAGE_CLASS, None, name) if name else None
        except Permanent:
            return None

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
        return [Finding.error("NetworkNotFound", message, "create it, or fix networkMapping")]

    async def _neighbours(self, resolved: ResolvedImport) -> list[Finding]:
        findings, ours = [], _macs(resolved.manifest)
        if await self.kube.get(KUBEVIRT_VM, resolved.namespace, resolved.target):
            message = f"VirtualMachine {resolved.namespace}/{resolved.target} already exists"
            findings.append(Finding.error("NameTaken", message, "set targetName, or delete it"))
        for other in await self.kube.list(KUBEVIRT_VM) if ours or resolved.vm.identity else []:
            named = f"VirtualMachine {other['metadata']['namespace']}/{other['metadata']['name']}"
            if not self.settings.may_name(other["metadata"]["namespace"], resolved.namespace):
                named = "a VirtualMachine of another namespace"
            if is_copy_of(other, resolved.vm) and not self.spec.allow_second_copy:
                message = f"{resolved.vm.name} is already imported as {named}"
                remedy = "delete that, or set allowSecondCopy"
                return [Finding.error("AlreadyImported", message, remedy)]
            for mac, network in _macs(other).items():
                if mac in ours:
                    message = f"MAC {mac} is in use by {named}"
                    make = Finding.error if network == ours[mac] else Finding.warning
                    findings.append(make("MacInUse", message, "change it on one of the two"))
        return findings

    async def _quotas(self) -> list[Object]:
        # The role of an older chart may not list them.
        with suppress(Forbidden):
            return await self.kube.list(RESOURCE_QUOTA, self.namespace)
        return []

    async def _volumes(self, resolved: ResolvedImport) -> list[Finding]:
        try:
            for index in range(len(resolved.disks)):
                await self.destinations.named(resolved.destination).check(
                    volume_of(resolved, index, self.key)
                )
        except Permanent as error:
            message = f"the cluster would refuse a volume: {error.message}"
            return [Finding.error("VolumeRefused", message, "fix what it names")]
        if resolved.destination != "HarvesterCDI":
            return []
        message = (
            "on this storage the VM writes to its images, and Harvester lets anyone delete those"
        )
        return [Finding.warning("ImageIsTheDisk", message, "never delete them while the VM exists")]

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


def _macs(vm: Object) -> dict[str, str]:
    """Each fixed MAC of a VirtualMachine, with the network that it is on."""
    spec = dig(vm, "spec", "template", "spec", default={})
    networks = {
        network["name"]: dig(network, "multus", "networkName")
        for network in spec.get("networks", [])
    }
    macs = {}
    for interface in dig(spec, "domain", "devices", "interfaces", default=[]):
        network = networks.get(interface["name"])
        if network and (mac := interface.get("macAddress")):
            qualified = network if "/" in network else f"{vm['metadata']['namespace']}/{network}"
            macs[mac.lower().replace("-", ":")] = qualified
    return macs

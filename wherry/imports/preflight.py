"""Every check that can be made while the source still runs. All findings come back together."""

from collections import Counter
from dataclasses import dataclass
from typing import get_args

from wherry.contracts.imports import Plan, Preflight
from wherry.contracts.sources import SourceAddress, SourceVm
from wherry.destinations import choose_destination, destination
from wherry.destinations.base import volume_of
from wherry.errors import Permanent
from wherry.imports.manifest import build_manifest, plan_disks
from wherry.kube.client import Kube
from wherry.kube.errors import Conflict, NotServed
from wherry.resources.base import Object, dig
from wherry.resources.foreign import KUBEVIRT_VM, NETWORK, STORAGE_CLASS
from wherry.resources.imports import Bus, Finding, ImportSpec
from wherry.units import human_size


@dataclass(frozen=True)
class Checks:
    kube: Kube
    namespace: str
    spec: ImportSpec
    key: str

    async def of_spec(self) -> list[Finding]:
        """The checks that need nothing from the source."""
        spec, findings = self.spec, []
        counts = Counter(mapping.source_network for mapping in spec.network_mapping)
        for network in (name for name, count in counts.items() if count > 1):
            message = f"source network {network!r} is mapped more than once"
            findings.append(Finding.error("DuplicateMapping", message, "keep one mapping"))
        for network in dict.fromkeys(one.destination_network for one in spec.network_mapping):
            findings += await self._network(network)
        if spec.default_disk_bus_type not in get_args(Bus):
            message = f"defaultDiskBusType {spec.default_disk_bus_type!r} is no KubeVirt bus"
            findings.append(Finding.error("BadBus", message, f"use {', '.join(get_args(Bus))}"))
        if spec.storage_class and not await self._storage_class():
            message = f"StorageClass {spec.storage_class} does not exist"
            remedy = "name another, or none for the default"
            findings.append(Finding.error("StorageClassNotFound", message, remedy))
        return findings

    async def of_vm(
        self, source: SourceAddress, vm: SourceVm, spool_room: int, earlier: list[Finding]
    ) -> Preflight:
        findings = [*earlier, *vm.findings]
        if not vm.disks:
            findings.append(Finding.error("NoDisks", f"{vm.name} has no disks", "add one"))
        disks = plan_disks(vm, self.spec, self.key)
        manifest, differences = build_manifest(vm, self.spec, self.namespace, disks, self.key)
        findings += differences
        try:
            chosen = await choose_destination(self.kube, self.spec, await self._storage_class())
        except Permanent as error:
            return Preflight(findings=[*findings, Finding.error(error.reason, error.message)])
        plan = Plan(
            namespace=self.namespace,
            spec=self.spec,
            source=source,
            vm=vm.model_copy(update={"findings": []}),
            destination=chosen,
            storage_class=self.spec.storage_class,
            disks=disks,
            manifest=manifest,
        )
        if plan.spool_bytes > spool_room:
            findings.append(no_room(plan.spool_bytes, spool_room))
        findings += await self._neighbours(plan)
        findings += await self._dry_run(plan)
        passed = all(finding.severity != "Error" for finding in findings)
        return Preflight(plan=plan if passed else None, findings=findings)

    async def _storage_class(self) -> Object | None:
        name = self.spec.storage_class
        try:
            return await self.kube.get(STORAGE_CLASS, None, name) if name else None
        except Permanent:
            return None

    async def _network(self, reference: str) -> list[Finding]:
        namespace, _, name = reference.rpartition("/")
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

    async def _neighbours(self, plan: Plan) -> list[Finding]:
        findings, ours = [], _macs(plan.manifest)
        if await self.kube.get(KUBEVIRT_VM, plan.namespace, plan.target):
            message = f"VirtualMachine {plan.namespace}/{plan.target} already exists"
            findings.append(Finding.error("NameTaken", message, "set targetName, or delete it"))
        for other in await self.kube.list(KUBEVIRT_VM) if ours else []:
            for mac, network in _macs(other).items():
                if mac in ours:
                    meta = other["metadata"]
                    message = (
                        f"MAC {mac} is in use by VirtualMachine {meta['namespace']}/{meta['name']}"
                    )
                    make = Finding.error if network == ours[mac] else Finding.warning
                    findings.append(make("MacInUse", message, "change it on one of the two"))
        return findings

    async def _dry_run(self, plan: Plan) -> list[Finding]:
        findings = []
        try:
            for index in range(len(plan.disks)):
                await destination(plan.destination, self.kube).check(
                    volume_of(plan, index, self.key)
                )
        except Permanent as error:
            message = f"the cluster would refuse a volume: {error.message}"
            findings.append(Finding.error("VolumeRefused", message, "fix what it names"))
        try:
            await self.kube.create(KUBEVIRT_VM, plan.manifest, dry_run=True)
        except Conflict:
            pass  # Reported as NameTaken.
        except Permanent as error:
            message = f"the cluster would refuse the VM: {error.message}"
            findings.append(Finding.error("VmRefused", message, "fix what it names"))
        return findings


def no_room(needed: int, room: int) -> Finding:
    return Finding.error(
        "NoSpoolRoom",
        f"the disks need about {human_size(needed)} of spool, "
        f"and {human_size(room)} is left beside other running imports",
        "enlarge the worker's spool, or try again when those have finished",
    )


def _macs(vm: Object) -> dict[str, str]:
    """Each fixed MAC of a VirtualMachine, with the network that it is on."""
    spec = dig(vm, "spec", "template", "spec", default={})
    networks = {one["name"]: dig(one, "multus", "networkName") for one in spec.get("networks", [])}
    macs = {}
    for interface in dig(spec, "domain", "devices", "interfaces", default=[]):
        network = networks.get(interface["name"])
        if network and (mac := interface.get("macAddress")):
            qualified = network if "/" in network else f"{vm['metadata']['namespace']}/{network}"
            macs[mac.lower().replace("-", ":")] = qualified
    return macs

"""The cluster's VMs that a new VM would clash with, found without listing them all each time."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from uuid import UUID

from wherry.contracts.imports import ResolvedImport
from wherry.errors import Transient
from wherry.imports.copies import is_copy_of
from wherry.imports.manifest import IMPORTED_LABEL, SOURCE_LABEL, source_mark
from wherry.kube.client import Kube
from wherry.kube.watch import Listed, Selection, list_and_watch
from wherry.resources.external import KUBEVIRT_VM
from wherry.resources.findings import Finding
from wherry.resources.objects import Object, dig, labels

_LISTING_SECONDS = 60

_Name = tuple[str, str]


class VmIndex:
    """All VMs by their MACs, and those that the first release imported by their UUIDs too.

    One watch keeps it. It holds only names: a hit is read afresh.
    """

    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._terms: dict[_Name, list[str]] = {}
        self._names: dict[str, set[_Name]] = {}
        self._listed = asyncio.Event()
        self._watch: asyncio.Task[None] | None = None

    async def find(self, terms: Iterable[str]) -> list[Object]:
        if self._watch is None or self._watch.done():
            self._listed.clear()
            self._watch = asyncio.create_task(self._follow())
        try:
            await asyncio.wait_for(self._listed.wait(), _LISTING_SECONDS)
        except TimeoutError:
            message = "cannot list the cluster's VirtualMachines; see the worker's log"
            raise Transient("KubernetesUnavailable", message) from None
        names = sorted({name for term in terms for name in self._names.get(term, ())})
        return [vm for name in names if (vm := await self._kube.get(KUBEVIRT_VM, *name))]

    async def aclose(self) -> None:
        if self._watch:
            self._watch.cancel()
            with suppress(asyncio.CancelledError):
                await self._watch

    async def _follow(self) -> None:
        async for event in list_and_watch(self._kube, Selection(KUBEVIRT_VM, transform=_entry)):
            if isinstance(event, Listed):
                self._terms, self._names = {}, {}
                for entry in event.objects:
                    self._note(entry["name"], entry["terms"])
                self._listed.set()
            else:
                self._note(event.obj["name"], [] if event.deleted else event.obj["terms"])

    def _note(self, name: _Name, terms: list[str]) -> None:
        for term in self._terms.pop(name, ()):
            self._names[term].discard(name)
            if not self._names[term]:
                del self._names[term]
        for term in terms:
            self._names.setdefault(term, set()).add(name)
        if terms:
            self._terms[name] = terms


def _entry(vm: Object) -> Object:
    terms = list(_macs(vm))
    uuid = dig(vm, "spec", "template", "spec", "domain", "firmware", "uuid")
    if uuid and IMPORTED_LABEL in labels(vm) and SOURCE_LABEL not in labels(vm):
        terms.append(uuid.lower())
    return {"name": (vm["metadata"]["namespace"], vm["metadata"]["name"]), "terms": terms}


async def neighbour_findings(
    kube: Kube, index: VmIndex, resolved: ResolvedImport, may_name: Callable[[str], bool]
) -> list[Finding]:
    def named(vm: Object) -> str:
        namespace, name = vm["metadata"]["namespace"], vm["metadata"]["name"]
        if may_name(namespace):
            return f"VirtualMachine {namespace}/{name}"
        return "a VirtualMachine of another namespace"

    if copy := await _earlier_copy(kube, index, resolved):
        message = f"{resolved.vm.name} is already imported as {named(copy)}"
        return [Finding.error("AlreadyImported", message, "delete that, or set allowSecondCopy")]
    findings, ours = [], _macs(resolved.manifest)
    if await kube.get(KUBEVIRT_VM, resolved.namespace, resolved.target):
        message = f"VirtualMachine {resolved.namespace}/{resolved.target} already exists"
        findings.append(Finding.error("NameTaken", message, "set targetName, or delete it"))
    for other in await index.find(ours) if ours else []:
        for mac, network in _macs(other).items():
            if mac in ours:
                message = f"MAC {mac} is in use by {named(other)}"
                make = Finding.error if network == ours[mac] else Finding.warning
                findings.append(make("MacInUse", message, "change it on one of the two"))
    return findings


async def _earlier_copy(kube: Kube, index: VmIndex, resolved: ResolvedImport) -> Object | None:
    source = resolved.vm
    if resolved.spec.allow_second_copy or not source.identity:
        return None
    # Not from the index, which may lack a VM that was made a moment ago.
    found = await kube.list(KUBEVIRT_VM, labels=f"{SOURCE_LABEL}={source_mark(source.identity)}")
    if source.firmware_uuid and not found:
        uuid = UUID(source.firmware_uuid)
        found = await index.find([str(uuid), str(UUID(bytes_le=uuid.bytes))])
    return next((vm for vm in found if is_copy_of(vm, source)), None)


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

"""Finding the cluster's VMs by a MAC or by their source, at a cost that does not grow with them.

A label selector is no such way: an API server whose cache cannot prove itself current answers it
by decoding every VM in etcd.
"""

import asyncio
from collections.abc import Iterable
from contextlib import suppress

from wherry.errors import Transient
from wherry.imports.manifest import IMPORTED_LABEL, SOURCE_LABEL
from wherry.kube.client import Kube, path_of
from wherry.kube.watch import ONLY_METADATA, Listed, Selection, list_and_watch
from wherry.resources.external import KUBEVIRT_VM
from wherry.resources.objects import Object, dig, labels

_LISTING_SECONDS = 60
_CATCH_UP_SECONDS = (0, 0.05, 0.2)

_Name = tuple[str, str]


class VmIndex:
    """One watch keeps it. It holds only names, and each VM that it finds is read afresh."""

    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._terms: dict[_Name, set[str]] = {}
        self._names: dict[str, set[_Name]] = {}
        self._listed = asyncio.Event()
        self._watch: asyncio.Task[None] | None = None

    async def find(self, terms: Iterable[str]) -> list[Object]:
        """By MACs, or by the UUIDs of what the first release imported. It may lag a little."""
        self._start()
        try:
            await asyncio.wait_for(self._listed.wait(), _LISTING_SECONDS)
        except TimeoutError:
            message = "cannot list the cluster's VirtualMachines; see the worker's log"
            raise Transient("KubernetesUnavailable", message) from None
        return await self._read({name for term in terms for name in self._names.get(term, ())})

    async def marked(self, mark: str) -> list[Object]:
        """The VMs that were made of a source VM, even a moment ago."""
        self._start()
        selector = f"{SOURCE_LABEL}={mark}"
        if not await self._has_every_vm():
            return await self._kube.list(KUBEVIRT_VM, labels=selector)
        # A stalled watch could miss as many deletions as creations. The server's cache would not.
        from_cache = {"labelSelector": selector, "resourceVersion": "0"}
        cached, _ = await self._kube.snapshot(KUBEVIRT_VM, None, from_cache, ONLY_METADATA)
        found = await self._read(self._names.get(mark, set()) | set(map(_name_of, cached)))
        return [vm for vm in found if labels(vm).get(SOURCE_LABEL) == mark]

    async def aclose(self) -> None:
        if self._watch:
            self._watch.cancel()
            with suppress(asyncio.CancelledError):
                await self._watch

    async def _has_every_vm(self) -> bool:
        """By etcd's own count, which comes with the first page of a list."""
        for pause in _CATCH_UP_SECONDS if self._listed.is_set() else ():
            await asyncio.sleep(pause)
            page = await self._kube.request(
                "GET", path_of(KUBEVIRT_VM), params={"limit": "1"}, headers=ONLY_METADATA
            )
            meta = page["metadata"]
            rest = meta.get("remainingItemCount") if meta.get("continue") else 0
            if rest is not None and len(page["items"] or []) + rest == len(self._terms):
                return True
        return False

    async def _read(self, names: set[_Name]) -> list[Object]:
        return [vm for name in sorted(names) if (vm := await self._kube.get(KUBEVIRT_VM, *name))]

    def _start(self) -> None:
        if self._watch is None or self._watch.done():
            self._listed.clear()
            self._watch = asyncio.create_task(self._follow())

    async def _follow(self) -> None:
        async for event in list_and_watch(self._kube, Selection(KUBEVIRT_VM, transform=_entry)):
            if isinstance(event, Listed):
                self._terms, self._names = {}, {}
                for entry in event.objects:
                    self._add(entry["name"], entry["terms"])
                self._listed.set()
                continue
            self._remove(event.obj["name"])
            if not event.deleted:
                self._add(event.obj["name"], event.obj["terms"])

    def _add(self, name: _Name, terms: set[str]) -> None:
        self._terms[name] = terms
        for term in terms:
            self._names.setdefault(term, set()).add(name)

    def _remove(self, name: _Name) -> None:
        for term in self._terms.pop(name, ()):
            self._names[term].remove(name)
            if not self._names[term]:
                del self._names[term]


def _name_of(vm: Object) -> _Name:
    return vm["metadata"]["namespace"], vm["metadata"]["name"]


def _entry(vm: Object) -> Object:
    terms = set(macs_of(vm))
    uuid = dig(vm, "spec", "template", "spec", "domain", "firmware", "uuid")
    if mark := labels(vm).get(SOURCE_LABEL):
        terms.add(mark)
    elif uuid and IMPORTED_LABEL in labels(vm):
        terms.add(uuid.lower())
    return {"name": _name_of(vm), "terms": terms}


def macs_of(vm: Object) -> dict[str, str]:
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

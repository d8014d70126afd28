"""A source's VMs, each with what the cluster knows of it."""

from dataclasses import dataclass

from starter.cli.actions.display import note
from starter.cli.actions.session import Session
from starter.cli.actions.sources import find_source
from wherry.contracts.sources import SourceAddress, SurveyedVm
from wherry.imports.copies import mark_of, marks_for
from wherry.imports.source import SourceContext, credentials_of
from wherry.kube.client import Kube
from wherry.kube.errors import Forbidden, NotServed
from wherry.resources.external import KUBEVIRT_VM
from wherry.resources.findings import Finding
from wherry.resources.objects import Object
from wherry.settings import Settings
from wherry.vendors.registry import open_source


@dataclass(frozen=True)
class Row:
    vm: SurveyedVm
    moved: bool | None = False
    """None if that cannot be told."""
    moved_to: str | None = None
    """The VirtualMachine, as namespace/name."""

    @property
    def blockers(self) -> list[Finding]:
        return [finding for finding in self.vm.findings if finding.severity == "Error"]

    @property
    def can_go_warm(self) -> bool:
        return self.vm.warm_findings == [] and not self.blockers

    @property
    def used(self) -> int | None:
        sizes = [disk.used for disk in self.vm.disks if disk.used is not None]
        return sum(sizes) if sizes else None

    @property
    def datastores(self) -> list[str]:
        return list(dict.fromkeys(disk.datastore for disk in self.vm.disks if disk.datastore))

    def wire(self) -> Object:
        more = {"used": self.used, "movedTo": self.moved_to}
        return (
            self.vm.wire()
            | {"datastores": self.datastores, "canGoWarm": self.can_go_warm, "moved": self.moved}
            | {name: value for name, value in more.items() if value is not None}
        )


async def read_survey(session: Session, source: str) -> list[Row]:
    address, kube = SourceAddress.of(await find_source(session, source)), await session.kube()
    # The API server decides which Secrets this user may read.
    settings = Settings(shared_namespaces=frozenset("*"))
    credentials = await credentials_of(kube, settings, address)
    async with open_source(SourceContext(address, credentials, settings)) as opened:
        vms = sorted(await opened.survey(), key=lambda vm: (vm.folder, vm.name))
    if not vms:
        note(f"{address} has no VMs.")
    if not any(vm.identity for vm in vms):
        return [Row(vm, moved=None) for vm in vms]
    copies, saw_all = await _visible_copies(kube, session.namespace)
    if not saw_all:
        note("Note: you may not list VirtualMachines in all namespaces, so MOVED can be unknown")

    def row(vm: SurveyedVm) -> Row:
        for mark in marks_for(vm.identity, vm.firmware_uuid):
            if mark in copies:
                return Row(vm, moved=True, moved_to=copies[mark])
        return Row(vm, moved=False if saw_all and vm.identity else None)

    return list(map(row, vms))


async def _visible_copies(kube: Kube, namespace: str) -> tuple[dict[str, str], bool]:
    """Their names by their marks, and whether the user could look everywhere."""

    def slim(vm: Object) -> Object:
        mark, meta = mark_of(vm), vm["metadata"]
        return {mark: f"{meta['namespace']}/{meta['name']}"} if mark else {}

    for scope in (None, namespace):
        try:
            found, _ = await kube.snapshot(KUBEVIRT_VM, scope, {}, transform=slim)
        except NotServed:
            return {}, True
        except Forbidden:
            continue
        return {mark: name for one in found for mark, name in one.items()}, scope is None
    return {}, False

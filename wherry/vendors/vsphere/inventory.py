"""Finding things in vSphere's inventory. Blocking."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from types import SimpleNamespace
from typing import Any
from urllib.parse import unquote

from pyVmomi import vim, vmodl

from wherry.errors import Permanent
from wherry.util.names import did_you_mean
from wherry.vendors.vsphere.session import Session

_Collector = vmodl.query.PropertyCollector
# A page is parsed and held whole, and a VM's devices take tens of kilobytes.
_PAGE = 250


def datacenter(session: Session, path: str) -> Any:
    found = session.content.searchIndex.FindByInventoryPath(path.strip("/"))
    if not isinstance(found, vim.Datacenter):
        raise Permanent(
            "DatacenterNotFound", f"{session.host} has no datacenter {path}; fix spec.dc"
        )
    return found


def find_vm(session: Session, dc: str, folder: str, name: str) -> Any:
    """Only a VM that is not where it is said to be costs a reading of the whole inventory."""
    # vSphere keeps these three escaped in names, so that a name is never read as a path.
    escaped = name.replace("%", "%25").replace("/", "%2f").replace("\\", "%5c")
    folder, search = folder.strip("/"), session.content.searchIndex.FindByInventoryPath
    above = "/".join(filter(None, [dc.strip("/"), "vm", folder]))
    if isinstance(found := search(f"{above}/{escaped}"), vim.VirtualMachine):
        return found
    # The search does not look into vApps.
    if isinstance(vapp := search(above), vim.VirtualApp):
        for ref, vm in list(properties(session, vapp, vim.VirtualMachine, "name", "parentVApp")):
            if (vm.name, vm.parentVApp) == (escaped, vapp):
                return ref
    everywhere = {(place, unquote(vm.name)): vm.ref for place, vm in vms(session, dc)}
    if (folder, name) in everywhere:
        return everywhere[folder, name]
    remedy = _where_else(everywhere, folder, name)
    raise Permanent("SourceVmNotFound", f"there is no VM at /{above}/{escaped}; {remedy}")


def _where_else(places: Collection[tuple[str, str]], folder: str, name: str) -> str:
    if folders := [repr(place or "/") for place, other in places if other == name]:
        return f"set folder to {' or '.join(folders[:10])}, as with --folder"
    if near := did_you_mean(name, (other for place, other in places if place == folder)):
        return near
    if near := did_you_mean(name, (other for _, other in places)):
        found = next(place for place, other in places if repr(other) in near)
        return f"{near.removesuffix('?')} in the folder {found or '/'!r}?"
    return "`wherry vms` lists the names and folders"


def vms(session: Session, dc: str, *wanted: str) -> Iterator[tuple[str, Any]]:
    """Each VM of a datacenter: its folder, and its `ref`, name and `wanted` properties.

    A vApp counts as a folder.
    """
    root = datacenter(session, dc)
    above = {
        ref: (entity.name, entity.parent)
        for ref, entity in properties(session, root, vim.Folder, "name", "parent")
    } | {
        ref: (entity.name, entity.parentVApp or entity.parentFolder)
        for ref, entity in properties(
            session, root, vim.VirtualApp, "name", "parentFolder", "parentVApp"
        )
    }
    for ref, vm in properties(
        session, root, vim.VirtualMachine, "name", "parent", "parentVApp", *wanted
    ):
        chain, parent, vm.ref = [], vm.parentVApp or vm.parent, ref
        while parent in above:
            name, parent = above[parent]
            chain.append(name)
        yield "/".join(reversed(chain[:-1])), vm


def network_names(session: Session) -> dict[str, str]:
    """By what a NIC holds of them: a distributed port group's key, or an NSX network's id."""
    root = session.content.rootFolder
    groups = properties(session, root, vim.dvs.DistributedVirtualPortgroup, "name", "key")
    opaque = properties(session, root, vim.OpaqueNetwork, "name", "summary")
    return {entity.key: unquote(entity.name) for _, entity in groups} | {
        entity.summary.opaqueNetworkId: unquote(entity.name) for _, entity in opaque
    }


def network_names_of(vm: Any) -> dict[str, str]:
    """The same for one VM's networks, whose cost does not grow with the inventory."""
    names = {}
    for network in vm.network:
        with suppress(vim.fault.NoPermission):
            if isinstance(network, vim.dvs.DistributedVirtualPortgroup):
                names[network.key] = unquote(network.name)
            elif isinstance(network, vim.OpaqueNetwork):
                names[network.summary.opaqueNetworkId] = unquote(network.name)
    return names


def properties(
    session: Session, container: Any, kind: Any, *paths: str
) -> Iterator[tuple[Any, Any]]:
    """Each object of a kind below `container` with those properties, a page per call.

    A property with the path `a.b` is read as `a.b`, as it is from the object itself.
    """
    view = session.content.viewManager.CreateContainerView(container, [kind], True)
    inside = _Collector.TraversalSpec(type=vim.view.ContainerView, path="view", skip=False)
    wanted = _Collector.FilterSpec(
        objectSet=[_Collector.ObjectSpec(obj=view, skip=True, selectSet=[inside])],
        propSet=[_Collector.PropertySpec(type=kind, pathSet=list(paths))],
    )
    collector = session.content.propertyCollector
    page = collector.RetrievePropertiesEx([wanted], _Collector.RetrieveOptions(maxObjects=_PAGE))
    while page:
        for entity in (content for content in page.objects if content.propSet):
            # vSphere leaves out a property that is unset.
            values = dict.fromkeys(paths) | {prop.name: prop.val for prop in entity.propSet}
            yield entity.obj, _nested(values)
        page = page.token and collector.ContinueRetrievePropertiesEx(page.token)
    view.Destroy()


def _nested(values: dict[str, Any]) -> Any:
    top = SimpleNamespace()
    for path, value in values.items():
        *above, name = path.split(".")
        node = top
        for step in above:
            node = vars(node).setdefault(step, SimpleNamespace())
        setattr(node, name, value)
    return top


def last_power_on(session: Session, vm: Any) -> int:
    """The key of the VM's latest power-on event, or 0. ESXi has collectors but no QueryEvents."""
    wanted = vim.event.EventFilterSpec(
        entity=vim.event.EventFilterSpec.ByEntity(entity=vm, recursion="self"),
        eventTypeId=["VmPoweredOnEvent", "DrsVmPoweredOnEvent"],
    )
    collector = session.content.eventManager.CreateCollectorForEvents(wanted)
    latest = max((event.key for event in collector.latestPage), default=0)
    collector.DestroyCollector()
    return int(latest)

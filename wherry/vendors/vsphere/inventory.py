"""Finding things in vSphere's inventory. Blocking."""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any
from urllib.parse import unquote

from pyVmomi import vim, vmodl

from wherry.errors import Permanent
from wherry.vendors.vsphere.session import Session

_Collector = vmodl.query.PropertyCollector


def datacenter(session: Session, path: str) -> Any:
    found = session.content.searchIndex.FindByInventoryPath(path.strip("/"))
    if not isinstance(found, vim.Datacenter):
        raise Permanent(
            "DatacenterNotFound", f"{session.host} has no datacenter {path}; fix spec.dc"
        )
    return found


def find_vm(session: Session, dc: str, folder: str, name: str) -> Any:
    datacenter(session, dc)
    # vSphere keeps these three escaped in names, so that a name is never read as a path.
    escaped = name.replace("%", "%25").replace("/", "%2f").replace("\\", "%5c")
    path = "/".join(filter(None, [dc.strip("/"), "vm", folder.strip("/"), escaped]))
    found = session.content.searchIndex.FindByInventoryPath(path)
    if isinstance(found, vim.VirtualMachine):
        return found
    # The search does not look into vApps.
    namesakes = {place: vm.ref for place, vm in vms(session, dc) if vm.name == escaped}
    if folder.strip("/") in namesakes:
        return namesakes[folder.strip("/")]
    folders = " or ".join(repr(place or "/") for place in namesakes)
    remedy = f"set folder to {folders}" if folders else "check virtualMachineName"
    raise Permanent("SourceVmNotFound", f"there is no VM at /{path}; {remedy}")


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


def properties(
    session: Session, container: Any, kind: Any, *paths: str
) -> Iterator[tuple[Any, Any]]:
    """Each object of a kind below `container` with those properties, a page per call."""
    view = session.content.viewManager.CreateContainerView(container, [kind], True)
    inside = _Collector.TraversalSpec(type=vim.view.ContainerView, path="view", skip=False)
    wanted = _Collector.FilterSpec(
        objectSet=[_Collector.ObjectSpec(obj=view, skip=True, selectSet=[inside])],
        propSet=[_Collector.PropertySpec(type=kind, pathSet=list(paths))],
    )
    collector = session.content.propertyCollector
    page = collector.RetrievePropertiesEx([wanted], _Collector.RetrieveOptions())
    while page:
        for entity in (content for content in page.objects if content.propSet):
            # vSphere leaves out a property that is unset.
            values = dict.fromkeys(paths) | {prop.name: prop.val for prop in entity.propSet}
            yield entity.obj, SimpleNamespace(**values)
        page = page.token and collector.ContinueRetrievePropertiesEx(page.token)
    view.Destroy()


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

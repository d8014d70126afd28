"""Folders, hosts and networks, and the services that search them."""

import itertools
import uuid
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from pyVmomi import vim

from wherry_lab.base import LOOPBACK
from wherry_lab.parts.vsphere.soap import Managed


class Entity(Managed):
    def __init__(self, objects: dict[str, Managed], name: str, parent: "Entity | None") -> None:
        super().__init__(objects)
        self.name = name.replace("%", "%25").replace("/", "%2f").replace("\\", "%5c")
        in_vapp = isinstance(parent, VirtualApp)
        self.parent = parent.ref if parent and not in_vapp else None
        self.parentVApp = parent.ref if parent and in_vapp else None
        self.children: dict[str, Entity] = {}
        self.siblings = parent.children if parent else {}
        self.siblings[self.name] = self

    def descendants(self) -> Iterator["Entity"]:
        for child in self.children.values():
            yield child
            yield from child.descendants()


class Folder(Entity):
    vim_type, prefix = vim.Folder, "group"

    def below(self, path: str) -> "Folder":
        folder = self
        for name in filter(None, path.split("/")):
            found = folder.children.get(name)
            folder = found if isinstance(found, Folder) else Folder(self.objects, name, folder)
        return folder

    def vapp(self, name: str) -> "VirtualApp":
        found = self.children.get(name)
        return found if isinstance(found, VirtualApp) else VirtualApp(self.objects, name, self)


class Datacenter(Entity):
    vim_type, prefix = vim.Datacenter, "datacenter"


class Network(Entity):
    vim_type, prefix = vim.Network, "network"


class PortGroup(Entity):
    vim_type, prefix = vim.dvs.DistributedVirtualPortgroup, "dvportgroup"

    @property
    def key(self) -> str:
        """Not its id, as in a vCenter that its switch was imported into."""
        return f"{self.moid}0"


class OpaqueNetwork(Entity):
    vim_type, prefix = vim.OpaqueNetwork, "network-o"

    @property
    def summary(self) -> Any:
        return vim.OpaqueNetwork.Summary(
            name=self.name,
            accessible=True,
            ipPoolName="",
            opaqueNetworkId=str(uuid.uuid5(uuid.NAMESPACE_OID, self.moid)),
            opaqueNetworkType="nsx.LogicalSwitch",
        )


class VirtualApp(Entity):
    vim_type, prefix = vim.VirtualApp, "resgroup-v"

    def __init__(self, objects: dict[str, Managed], name: str, folder: Folder) -> None:
        super().__init__(objects, name, folder)
        self.parentFolder, self.parent = self.parent, None


class EsxiHost(Entity):
    vim_type, prefix = vim.HostSystem, "host"
    port = 0
    thumbprint = certificate = ""
    most_leases = 0
    """That were ever open on it at once."""
    _leases: Sequence[Any] = ()

    def count_lease(self, lease: Any) -> None:
        self._leases = [one for one in (*self._leases, lease) if one.is_open]
        self.most_leases = max(self.most_leases, len(self._leases))

    @property
    def summary(self) -> Any:
        config = vim.host.Summary.ConfigSummary(
            name=LOOPBACK, port=self.port, vmotionEnabled=True, faultToleranceEnabled=False
        )
        return vim.host.Summary(
            config=config,
            quickStats=vim.host.Summary.QuickStats(),
            overallStatus="green",
            rebootRequired=False,
        )


class SearchIndex(Managed):
    vim_type = vim.SearchIndex
    root: Entity

    def FindByInventoryPath(self, _: object, path: str) -> Any:
        found: Entity | None = self.root
        for name in path.strip("/").split("/"):
            found = (
                found.children.get(name) if found and not isinstance(found, VirtualApp) else None
            )
        return found and found.ref


class View(Managed):
    vim_type, prefix = vim.view.ContainerView, "view"
    members: list[Entity]

    def DestroyView(self, _: object) -> None:
        del self.objects[self.moid]


class ViewManager(Managed):
    vim_type = vim.view.ViewManager

    def CreateContainerView(self, _: object, container: Any, kinds: list[Any], deep: bool) -> Any:
        root, view = self.objects[container._moId], View(self.objects)
        assert isinstance(root, Entity)
        inside = root.descendants() if deep else root.children.values()
        view.members = [one for one in inside if isinstance(one.ref, tuple(kinds))]
        return view.ref


class EventCollector(Managed):
    vim_type, prefix = vim.event.EventHistoryCollector, "collector"
    latestPage: list[Any]

    def DestroyCollector(self, _: object) -> None:
        del self.objects[self.moid]


class EventManager(Managed):
    vim_type = vim.event.EventManager

    def __init__(self, objects: dict[str, Managed]) -> None:
        super().__init__(objects)
        self._events: dict[str, list[Any]] = {}
        self._keys = itertools.count(1)

    def purge(self, about: Managed) -> None:
        self._events.pop(about.moid, None)

    def post(self, about: Managed, kind: Any) -> None:
        key = next(self._keys)
        event = kind(
            key=key, chainId=key, createdTime=datetime.now(UTC), userName="", template=False
        )
        self._events.setdefault(about.moid, []).append(event)

    def CreateCollectorForEvents(self, _: object, wanted: Any) -> Any:
        collector = EventCollector(self.objects)
        collector.latestPage = [
            event
            for event in reversed(self._events.get(wanted.entity.entity._moId, []))
            if event._wsdlName in wanted.eventTypeId
        ][:10]
        return collector.ref

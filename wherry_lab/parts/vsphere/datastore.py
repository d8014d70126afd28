"""Datastores: the one with the ISO images, and those that hold each VM's disks."""

from typing import TYPE_CHECKING, Any

from pyVmomi import vim

from wherry_lab.parts.vsphere.devices import DATASTORE
from wherry_lab.parts.vsphere.soap import Managed
from wherry_lab.parts.vsphere.tasks import Task, World

if TYPE_CHECKING:
    from wherry_lab.parts.vsphere.machine import Machine

_CAPACITY = 2 << 40
_TYPES = {"VMFS": "VMFS", "NFS": "NFS", "vSAN": "vsan"}


class Browser(Managed):
    vim_type = vim.host.DatastoreBrowser
    datastore: "Datastore"

    def SearchDatastore_Task(self, _: object, path: str, wanted: object) -> Any:
        def search() -> Any:
            places = [file.rpartition("/") for file in self.datastore.files]
            names = [name for folder, _, name in places if path == f"[{DATASTORE}] {folder}"]
            if not names and path != f"[{DATASTORE}] ":
                raise vim.fault.FileNotFound(file=path, msg=f"File {path} was not found")
            found = [self.vim_type.FileInfo(path=name) for name in names]
            return self.vim_type.SearchResults(folderPath=path, file=found)

        store = self.datastore
        return Task(store, store.world, "host.DatastoreBrowser.search", search).ref


class Datastore(Managed):
    vim_type, prefix = vim.Datastore, "datastore"

    def __init__(self, objects: dict[str, Managed], world: World) -> None:
        super().__init__(objects)
        self.world, self.files, browser = world, {"iso/installer.iso"}, Browser(objects)
        self.browser, browser.datastore = browser.ref, self


class Home(Managed):
    """Each VM has its own, whatever the name, so that one test's full datastore stops no other."""

    vim_type, prefix = vim.Datastore, "datastore"

    def __init__(self, vm: "Machine", name: str) -> None:
        super().__init__(vm.objects)
        self._vm, self.name = vm, name
        self._deltas_seen = 0

    @property
    def is_full(self) -> bool:
        return self._deltas >= self._vm.behaviour.free_space

    @property
    def summary(self) -> Any:
        """As in vCenter, the free space is stale until someone refreshes it."""
        room = int(self._vm.behaviour.free_space)
        return vim.Datastore.Summary(
            datastore=self.ref,
            name=self.name,
            url=f"ds:///vmfs/volumes/{self.moid}/",
            capacity=max(_CAPACITY, room),
            freeSpace=max(0, room - self._deltas_seen),
            accessible=True,
            type=_TYPES[self._vm.behaviour.storage],
        )

    def RefreshDatastore(self, _: object) -> None:
        self._vm.workload.catch_up()
        self._deltas_seen = self._deltas

    RefreshDatastoreStorageInfo = RefreshDatastore

    @property
    def _deltas(self) -> int:
        disks = (disk for disk in self._vm.hardware.disks if self._vm.home_of(disk) is self)
        layers = (layer for disk in disks for layer in disk.top.chain())
        return sum(layer.written.covered for layer in layers if layer.parent)

"""One snapshot of ours, and what Changed Block Tracking says of its disks. Blocking."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from typing import Any

from pyVmomi import vim, vmodl

from wherry.contracts.warm import DATASTORE_LOW
from wherry.disks.extents import Extent
from wherry.disks.random_access import RandomAccessDisk
from wherry.errors import Permanent, Transient
from wherry.imports.warm.snapshots import SnapshotDisk, TrackingReset
from wherry.util.units import GIB, human_size
from wherry.vendors.vsphere import hardware
from wherry.vendors.vsphere.readers import Readers
from wherry.vendors.vsphere.session import translated

_ALL_IN_USE = "*"
_UNTRACKED = "off-since-"
# What is to stay free on a datastore: this share of it, within these bounds.
_RESERVED_SHARE, _LEAST_RESERVE, _MOST_RESERVE = 0.05, GIB, 50 * GIB


class VsphereSnapshot:
    def __init__(self, readers: Readers, ref: Any, off_since: int | None) -> None:
        """`off_since` is the VM's last power-on event, if it was off when this was taken."""
        self.ref, self._readers, self._vm = ref, readers, readers.vm
        self._is_off = off_since is not None
        self.devices = hardware.disk_devices(ref.config)
        self.disks = {
            id: SnapshotDisk(
                id=id,
                uuid=device.backing.uuid or "",
                capacity=hardware.capacity(device),
                change_id=self._change_id(device, off_since),
            )
            for id, device in self.devices.items()
        }

    def changed_areas(self, disk: SnapshotDisk, since: str) -> Iterator[Extent]:
        if disk.change_id.startswith(_UNTRACKED) and since == disk.change_id:
            return
        if not _follows(disk.change_id, since):
            raise TrackingReset("Changed Block Tracking was reset")
        with translated(self._readers.session.netloc):
            try:
                yield from self._areas(self.devices[disk.id], 0, since)
            except vim.fault.FileFault:
                self.require_intact()
                raise TrackingReset("Changed Block Tracking does not know the last pass") from None

    def areas_in_use(self, disk: SnapshotDisk, start: int) -> Iterator[Extent]:
        with translated(self._readers.session.netloc):
            try:
                for area in self._areas(self.devices[disk.id], start, _ALL_IN_USE):
                    yield area
                    start = area.end
            except (vim.fault.FileFault, vmodl.fault.NotSupported, vmodl.fault.InvalidArgument):
                # Only VMFS is sure to answer.
                yield Extent.between(start, disk.capacity)

    def open(self, disk: SnapshotDisk) -> AbstractContextManager[RandomAccessDisk]:
        return self._readers.open(self.devices[disk.id], self.ref)

    def require_intact(self) -> None:
        with translated(self._readers.session.netloc):
            if all(node.snapshot != self.ref for node in snapshots_of(self._vm)):
                raise Transient("SnapshotRemoved", "someone has removed the pass's snapshot")
            if not self._is_off:
                require_room(list(self.devices.values()))

    def _change_id(self, device: Any, off_since: int | None) -> str:
        """A VM that has not run since tracking was switched on may have no id that works. For as
        long as it stays off, nothing changes."""
        change_id = getattr(device.backing, "changeId", None) or ""
        if off_since is None:
            return change_id
        with suppress(vim.fault.FileFault):
            if change_id and self._vm.QueryChangedDiskAreas(self.ref, device.key, 0, change_id):
                return change_id
        return f"{_UNTRACKED}{off_since}"

    def _areas(self, device: Any, start: int, since: str) -> Iterator[Extent]:
        """A reply covers only a part of the disk, and an empty one speaks only for its part."""
        while start < hardware.capacity(device):
            reply = self._vm.QueryChangedDiskAreas(self.ref, device.key, start, since)
            if not reply.startOffset <= start < reply.startOffset + reply.length:
                raise Transient("VsphereFault", f"QueryChangedDiskAreas skips byte {start}")
            yield from sorted(Extent(area.start, area.length) for area in reply.changedArea)
            start = reply.startOffset + reply.length


def snapshots_of(vm: Any) -> list[Any]:
    """The nodes of its tree, each parent before its children."""
    nodes = list(info.rootSnapshotList) if (info := vm.snapshot) else []
    for node in nodes:
        nodes.extend(node.childSnapshotList)
    return nodes


def require_room(devices: list[Any]) -> None:
    """A snapshot's delta grows with each write, and a full datastore halts the guest."""
    for datastore in {device.backing.datastore for device in devices} - {None}:
        # Or the figure may be half an hour old.
        with suppress(vim.fault.NoPermission):
            datastore.RefreshDatastore()
        summary = datastore.summary
        reserve = max(_LEAST_RESERVE, min(summary.capacity * _RESERVED_SHARE, _MOST_RESERVE))
        if summary.freeSpace < reserve:
            message = (
                f"datastore {summary.name} has only {human_size(summary.freeSpace)} free, and a "
                f"snapshot could fill it; passes go on once it has {human_size(reserve)}"
            )
            raise Permanent(DATASTORE_LOW, message)


def _follows(later: str, earlier: str) -> bool:
    """An id is an epoch, which a reset changes, then a slash and a counter."""
    (epoch, _, counter), (old_epoch, _, old_counter) = later.partition("/"), earlier.partition("/")
    went_back = counter.isdecimal() and old_counter.isdecimal() and int(counter) < int(old_counter)
    return epoch == old_epoch and not went_back

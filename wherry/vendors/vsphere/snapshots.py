"""The Snapshots protocol for vSphere: taking and removing them, and switching tracking."""

import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar
from urllib.parse import unquote

from pyVmomi import vim, vmodl

from wherry.errors import Permanent, Transient
from wherry.imports.notes import NoteStore
from wherry.imports.warm.snapshots import Snapshot
from wherry.vendors.vsphere import hardware, inventory
from wherry.vendors.vsphere.readers import Readers
from wherry.vendors.vsphere.session import await_task, result_of
from wherry.vendors.vsphere.snapshot import VsphereSnapshot, require_room, snapshots_of

T = TypeVar("T")

_TRACKING_AS_FOUND = "tracking-as-found"
_DESCRIPTION = "wherry is copying this VM, and will remove this snapshot by itself."
_SNAPSHOT_TASK = re.compile(r"createSnapshot|Snapshot\.remove|removeAllSnapshots|consolidate", re.I)


class WithReaders(Protocol):
    """Runs blocking work in a thread, with a login and the VM."""

    def __call__(self, work: Callable[[Readers], T]) -> Awaitable[T]: ...


@dataclass(frozen=True)
class VsphereSnapshots:
    call: WithReaders
    notes: NoteStore
    end_exports: Callable[[], Awaitable[None]]
    check_reader: Callable[[VsphereSnapshot], Awaitable[None]]

    async def names(self) -> list[str]:
        return await self.call(lambda readers: [unquote(one.name) for one in _settled(readers.vm)])

    async def remove(self, chosen: Callable[[str], bool]) -> None:
        def remove(readers: Readers) -> None:
            for node in _settled(readers.vm):
                if chosen(unquote(node.name)):
                    _remove(node.snapshot)
            # A removal succeeds even if a reader has kept it from merging the delta.
            if readers.vm.runtime.consolidationNeeded:
                result_of(readers.vm.ConsolidateVMDisks_Task())
            if readers.vm.runtime.consolidationNeeded:
                message = "the VM's disks still need consolidation, so someone has one of them open"
                raise Transient("ConsolidationNeeded", message)

        await self.end_exports()
        await self.call(remove)

    async def track_changes(self) -> None:
        is_on = await self.call(lambda readers: readers.vm.config.changeTrackingEnabled)
        # Only the first look counts: an administrator resets it by switching it off and on.
        if _TRACKING_AS_FOUND not in await self.notes.read_notes():
            await self.notes.write_note(_TRACKING_AS_FOUND, "on" if is_on else "off")
        if not is_on:
            await self.call(lambda readers: _set_tracking(readers.vm, True))

    async def restore_tracking(self) -> None:
        if (await self.notes.read_notes()).get(_TRACKING_AS_FOUND) == "off":
            await self.call(lambda readers: _set_tracking(readers.vm, False))
            await self.notes.write_note(_TRACKING_AS_FOUND, None)

    async def take(self, name: str) -> Snapshot:
        def take(readers: Readers) -> Snapshot:
            # Tracking begins with a snapshot, and that one does not always have ids itself.
            for _ in range(2):
                snapshot = _take(readers, name)
                if all(disk.change_id for disk in snapshot.disks.values()):
                    return snapshot
                _remove(snapshot.ref)
            message = "vSphere does not track the changes of every disk"
            remedy = "look for ctkEnabled among the VM's advanced parameters"
            raise Permanent("ChangesNotTracked", f"{message}; {remedy}")

        return await self.call(take)

    async def cross_check(self, snapshot: Snapshot) -> None:
        assert isinstance(snapshot, VsphereSnapshot)
        await self.check_reader(snapshot)


def _take(readers: Readers, name: str) -> VsphereSnapshot:
    def off_since() -> int | None:
        is_off = readers.vm.runtime.powerState == "poweredOff"
        return inventory.last_power_on(readers.session, readers.vm) if is_off else None

    if (before := off_since()) is None:
        require_room(list(hardware.disk_devices(readers.vm.config).values()))
    # Only the last pass must be consistent, and it follows a shutdown. Quiescing often fails.
    ref = result_of(readers.vm.CreateSnapshot_Task(name, _DESCRIPTION, False, False))
    return VsphereSnapshot(
        readers, ref, before if before is None or off_since() == before else None
    )


def _remove(snapshot: Any) -> None:
    with suppress(vmodl.fault.ManagedObjectNotFound):
        result_of(snapshot.RemoveSnapshot_Task(removeChildren=False, consolidate=True))


def _settled(vm: Any) -> list[Any]:
    """A task outlives the worker that began it, and its snapshot appears only when it ends."""
    for task in vm.recentTask:
        # vSphere forgets a task some minutes after its end.
        with suppress(vmodl.fault.ManagedObjectNotFound):
            if _SNAPSHOT_TASK.search(task.info.descriptionId or ""):
                await_task(task)
    return snapshots_of(vm)


def _set_tracking(vm: Any, enabled: bool) -> None:
    result_of(vm.ReconfigVM_Task(vim.vm.ConfigSpec(changeTrackingEnabled=enabled)))

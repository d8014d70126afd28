"""The simulator's Changed Block Tracking."""

import re

import pytest
from pyVmomi import vim, vmodl

from wherry_lab.guest import MIB

AREA = 65536


def first_id(vm):
    change_id = vm.backing(snapshot := vm.snapshot()).changeId
    vm.remove_snapshot()
    return snapshot, change_id


def test_copying_the_changed_areas_keeps_up_with_a_busy_guest(add):
    vm = add(writes=3, areas_per_reply=2)
    vm.track()
    copy, change_id = bytearray(4 * MIB), "*"
    for last in (False, False, True):
        if last:
            vm.api.ShutdownGuest()
            vm.becomes(powerState="poweredOff")
        reader = vm.reader(snapshot := vm.snapshot())
        for start, length in vm.areas(snapshot, change_id):
            for at in range(start, start + length, AREA):
                copy[at : at + AREA] = reader.read(at, AREA, encoding=3)
        reader.end()
        change_id = vm.backing(snapshot).changeId
        vm.remove(snapshot)
    assert copy == vm.content() != vm.raw.read_bytes()
    entries = vm.vsphere.host.timeline.about(vm.name)
    assert [one.what for one in entries if "tracking/" in one.subject] == ["switched on"]
    assert [one[1:3] for one in entries if "snapshots/" in one.subject] == [
        ("created", "wherry"),
        ("removed", "wherry"),
    ] * 3


def test_areas_are_rounded_paged_and_list_discards_but_no_hidden_write(add):
    vm = add(change_tracking=True, areas_per_reply=2)
    _, change_id = first_id(vm)
    assert re.fullmatch(r"(\w\w ){7}\w\w-(\w\w ){7}\w\w/\d+", change_id)
    for area, kind in ((0, "data"), (2, "zero"), (4, "discard"), (60, "data")):
        vm.write(offset=area * AREA + 512, length=512, kind=kind)
    vm.write(offset=20 * AREA, hidden=True)
    snapshot = vm.snapshot()
    vm.write(offset=30 * AREA)
    expected = [[0, 2], [4], [], [60]]
    assert vm.pages(snapshot, change_id) == [[(at * AREA, AREA) for at in one] for one in expected]
    assert vm.areas(snapshot, vm.backing(snapshot).changeId) == []


def test_what_a_star_names_depends_on_the_storage(add):
    vm = add(change_tracking=True)
    vm.write(offset=0, length=AREA, kind="discard")
    snapshot = vm.snapshot()
    assert vm.areas(snapshot, "*") == [(AREA, MIB - AREA), (2 * MIB, MIB)]
    vm.behave(storage="NFS")
    assert vm.areas(snapshot, "*") == [(0, 4 * MIB)]
    vm.behave(storage="vSAN")
    with pytest.raises(vim.fault.FileFault):
        vm.areas(snapshot, "*")


def test_bad_queries_are_refused(add):
    vm = add(change_tracking=True)
    gone, change_id = first_id(vm)
    snapshot, epoch = vm.snapshot(), change_id.partition("/")[0]
    for arguments, fault in (
        ((None, 2000, 0, change_id), vmodl.fault.InvalidArgument),
        ((snapshot, 2000, 4 * MIB, change_id), vmodl.fault.InvalidArgument),
        ((snapshot, 2000, 0, "nonsense"), vmodl.fault.InvalidArgument),
        ((snapshot, 2001, 0, change_id), vim.fault.NotFound),
        ((snapshot, 2000, 0, f"{epoch}/1"), vim.fault.FileFault),
        ((snapshot, 2000, 0, f"00{change_id[2:]}"), vim.fault.FileFault),
        ((gone, 2000, 0, change_id), vmodl.fault.ManagedObjectNotFound),
    ):
        with pytest.raises(fault):
            vm.api.QueryChangedDiskAreas(*arguments)
    vm.switch("poweredOff")
    assert vm.areas(None, change_id) == []


@pytest.mark.parametrize(
    "event",
    [
        lambda vm: vm.reset_tracking(),
        lambda vm: (vm.take_snapshot("backup"), vm.revert()),
        lambda vm: (vm.switch("poweredOff"), vm.move_to_datastore("other")),
        lambda vm: (vm.track(False), vm.track()),
        lambda vm: (vm.behave(tracking_lost_by=["power cut"]), vm.finish(vm.api.PowerOffVM_Task())),
    ],
)
def test_a_reset_begins_a_new_epoch(add, event):
    vm = add(change_tracking=True)
    _, change_id = first_id(vm)
    event(vm)
    snapshot = vm.snapshot()
    assert vm.backing(snapshot).changeId[:47] != change_id[:47]
    with pytest.raises(vim.fault.FileFault):
        vm.areas(snapshot, change_id)


def test_tracking_may_need_a_throwaway_snapshot_or_a_power_on(add):
    vm = add(tracking_starts="removal")
    vm.track()
    assert vm.api.config.changeTrackingEnabled
    assert [bool(first_id(vm)[1]) for _ in range(2)] == [False, True]
    vm = add(running=False, tracking_when_off="after_power_on")
    vm.track()
    with pytest.raises(vim.fault.FileFault):
        vm.areas(None, "*")
    vm.switch("poweredOn")
    assert first_id(vm)[1]


def test_tracking_that_began_above_a_snapshot_is_silently_wrong(add):
    vm = add()
    vm.take_snapshot("old")
    vm.track()
    assert vm.areas(vm.snapshot(), "*") == []


def test_old_hardware_and_independent_disks_are_not_tracked(add):
    vm = add(version=4)
    assert not vm.api.capability.changeTrackingSupported
    with pytest.raises(vmodl.fault.NotSupported):
        vm.track()
    assert not first_id(add(change_tracking=True, disk={"mode": "independent_persistent"}))[1]

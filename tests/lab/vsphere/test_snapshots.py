"""The simulator's snapshots, and what it refuses."""

from http.client import RemoteDisconnected

import pytest
from pyVmomi import vim, vmodl

from wherry_lab.guest import MIB


def test_snapshots_are_a_chain_of_layers(add):
    vm, snapshots, contents = add(), [], []
    for index in range(3):
        contents.append(vm.content())
        snapshots.append(vm.snapshot("same"))
        vm.write(offset=index * 512)
    assert vm.backing().fileName.endswith("/disk-0-000003.vmdk")
    assert vm.api.snapshot.rootSnapshotList[0].childSnapshotList[0].snapshot == snapshots[1]
    vm.remove(snapshots[1])
    with pytest.raises(vmodl.fault.ManagedObjectNotFound):
        vm.backing(snapshots[1])
    for index in (0, 2):
        reader = vm.reader(snapshots[index])
        assert reader.read_all(4 * MIB) == contents[index]
        reader.end()
    vm.revert()
    assert vm.content() == contents[2]
    vm.finish(vm.api.RemoveAllSnapshots_Task())
    assert vm.api.snapshot is None
    assert vm.backing().fileName.endswith("/disk-0.vmdk")
    assert vm.reader(vm.snapshot()).read_all(4 * MIB) == contents[2]
    vm.becomes(snapshots=["ours"], snapshotsTaken=4, mostSnapshots=3)


def test_a_removal_lasts_as_its_delta_demands_and_excludes_other_tasks(add):
    vm = add(removal_rate=1)
    snapshot = vm.snapshot()
    vm.write()
    removal = snapshot.RemoveSnapshot_Task(False, True)
    for call in (
        vm.snapshot,
        vm.track,
        vm.api.ShutdownGuest,
        snapshot.ExportSnapshot,
        lambda: vm.remove(snapshot),
        lambda: vm.finish(vm.api.PowerOffVM_Task()),
    ):
        with pytest.raises(vim.fault.TaskInProgress):
            call()
    vm.behave(task_faults_by="call", removal_unlists="first")
    with pytest.raises(vim.fault.TaskInProgress):
        vm.api.ConsolidateVMDisks_Task()
    vm.becomes(snapshots=[], runningTasks=["vm.Snapshot.remove"])
    vm.behave(removal_rate=1e9)
    vm.finish(removal)


def test_an_open_reader_leaves_consolidation_needed(add):
    vm = add()
    reader = vm.reader(snapshot := vm.snapshot())
    vm.write()
    vm.remove(snapshot)
    assert vm.api.runtime.consolidationNeeded
    assert reader.read_all(4 * MIB) == vm.raw.read_bytes()
    with pytest.raises(vim.fault.FileLocked):
        vm.finish(vm.api.ConsolidateVMDisks_Task())
    reader.end()
    vm.finish(vm.api.ConsolidateVMDisks_Task())
    assert not vm.api.runtime.consolidationNeeded
    assert vm.api.recentTask[-1].info.descriptionId == "VirtualMachine.consolidateDisks"


def test_a_reader_may_get_newer_bytes_once_its_snapshot_is_gone(add):
    vm = add(removal_under_reader="merged")
    reader = vm.reader(vm.snapshot())
    vm.write()
    vm.remove_snapshot()
    assert reader.read_all(4 * MIB) == vm.content() != vm.raw.read_bytes()


def test_a_delta_can_fill_the_datastore_of_its_vm_alone(add):
    vm, other = add(free_space=MIB), add()
    snapshot, datastore = vm.snapshot(), vm.backing().datastore
    vm.behave(writes=100)
    vm.becomes(halted=True)
    assert datastore.summary.freeSpace == MIB
    datastore.RefreshDatastore()
    assert datastore.summary.freeSpace == 0 < other.backing().datastore.summary.freeSpace
    with pytest.raises(vim.fault.NoDiskSpace):
        vm.snapshot()
    vm.remove(snapshot)
    vm.becomes(halted=False)


def test_some_snapshots_fail(add):
    with pytest.raises(vim.fault.SnapshotFault):
        add(disk={"shared": True}).snapshot()
    with pytest.raises(vim.fault.GenericVmConfigFault):
        add(snapshot_fault="GenericVmConfigFault").snapshot()


def test_each_call_needs_its_privilege_and_a_change_needs_a_licence(add, simulator):
    vm = add(change_tracking=True)
    snapshot = vm.snapshot()
    changes = {
        "Config.ChangeTracking": vm.track,
        "State.CreateSnapshot": vm.snapshot,
        "State.RemoveSnapshot": lambda: vm.remove(snapshot),
        "Interact.PowerOff": vm.api.ShutdownGuest,
        "Interact.PowerOn": vm.api.PowerOnVM_Task,
    }
    query = {"Provisioning.DiskRandomRead": lambda: vm.areas(snapshot, "*")}
    for privilege, call in (changes | query).items():
        vm.behave(denied=[f"VirtualMachine.{privilege}"])
        with pytest.raises(vim.fault.NoPermission):
            call()
    vm.behave(denied=["VirtualMachine.Provisioning.GetVmFiles"])
    assert "NoPermissionFault" in vm.ticket()
    simulator.pose_as(bare_host=True, free=True)
    for call in changes.values():
        with pytest.raises(vim.fault.RestrictedVersion):
            call()


def test_a_snapshot_whose_reply_is_lost_shows_as_a_task(add, simulator):
    vm = add(snapshot_seconds=600)
    simulator.lose_replies("CreateSnapshot_Task")
    with pytest.raises((RemoteDisconnected, OSError)):
        vm.snapshot()
    (task,) = vm.api.recentTask
    assert (task.info.descriptionId, task.info.state) == (
        "VirtualMachine.createSnapshot",
        "running",
    )
    vm.behave(snapshot_seconds=0)
    assert vm.finish(task) == vm.api.snapshot.currentSnapshot

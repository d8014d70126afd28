"""The simulator's guests, and the ways to their disks' bytes."""

import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.lab.vsphere.nfc_client import Refused
from tests.support.waiting import eventually
from wherry_lab.base import LabError
from wherry_lab.guest import MIB
from wherry_lab.parts.vsphere.extents import Extents


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(1, 20))))
def test_a_later_extent_replaces_what_it_covers(writes):
    extents, model = Extents(), {}
    for value, (start, length) in enumerate(writes):
        extents.put(start, start + length, value)
        model |= dict.fromkeys(range(start, start + length), value)
    assert {at: value for start, end, value in extents for at in range(start, end)} == model
    assert extents.covered == len(model)


@pytest.mark.parametrize("suffix", [".vmdk", ".raw"])
def test_writes_change_the_disk_and_never_the_callers_file(add, suffix):
    vm = add(suffix)
    given_file, expected = vm.raw.with_suffix(suffix).read_bytes(), bytearray(vm.raw.read_bytes())
    assert vm.content() == expected
    vm.write(offset=1024, length=512, kind="zero")
    vm.write(offset=4096, length=1024, kind="discard")
    vm.write(offset=MIB, length=512)
    now = vm.content()
    assert any(now[MIB : MIB + 512])
    expected[1024:1536], expected[4096:5120] = bytes(512), bytes(1024)
    expected[MIB : MIB + 512] = now[MIB : MIB + 512]
    assert now == expected
    assert vm.vm()["changedBytes"] == 2048
    assert vm.raw.with_suffix(suffix).read_bytes() == given_file
    with pytest.raises(LabError, match="not within"):
        vm.write(offset=4 * MIB, length=512)


def test_a_guest_writes_until_it_is_off_and_again_when_it_is_on(add, simulator):
    vm = add(writes=50, writes_from=MIB, shutdown="held")

    def goes_on_writing():
        before = vm.vm()["changedBytes"]
        eventually(lambda: vm.vm()["changedBytes"] > before, pause=0.01)

    vm.api.ShutdownGuest()
    goes_on_writing()
    vm.behave(shutdown="prompt")
    written = vm.vm()["changedBytes"]
    (listed,) = (one for one in simulator.state()["vsphere"]["vms"] if one["name"] == vm.name)
    at_power_off = Path(listed["disks"][0]).read_bytes()
    assert vm.reader().read_all(4 * MIB) == at_power_off != vm.raw.read_bytes()
    assert at_power_off[:MIB] == vm.raw.read_bytes()[:MIB]
    assert (vm.vm()["changedBytes"], listed["snapshots"]) == (written, 0)
    vm.switch("poweredOn")
    goes_on_writing()


@pytest.mark.skipif(not shutil.which("qemu-img"), reason="needs qemu-img")
@pytest.mark.parametrize("of_snapshot", [True, False])
def test_an_export_streams_the_disk_as_it_was_then(add, tmp_path, of_snapshot):
    vm = add(running=of_snapshot, nfc_fault="corrupt")
    vm.write(offset=MIB - 512, length=200 * 512)
    vm.write(offset=2 * MIB, length=MIB // 2, kind="discard")
    expected = vm.content()
    lease = vm.snapshot().ExportSnapshot() if of_snapshot else vm.api.ExportVm()
    vm.write()
    (url,) = (one.url for one in eventually(lambda: lease.info, pause=0.01).deviceUrl if one.disk)
    (tmp_path / "got.vmdk").write_bytes(vm.http("GET", url).content)
    subprocess.run(["qemu-img", "convert", "got.vmdk", "got.raw"], cwd=tmp_path, check=True)
    assert (tmp_path / "got.raw").read_bytes() == expected


def test_the_export_of_a_changed_disk_can_be_held_halfway(add):
    vm = add(".raw", hold=[0])
    snapshot = vm.snapshot()
    lease = snapshot.ExportSnapshot()
    (url,) = (one.url for one in eventually(lambda: lease.info, pause=0.01).deviceUrl if one.disk)
    with vm.http("GET", url, stream=True) as answer:
        assert answer.raw.read(MIB).startswith(b"KDMV")
        vm.becomes(held=[0])
        vm.behave(exports_exclude_nfc=True)
        with pytest.raises(Refused):
            vm.reader(snapshot)
        lease.HttpNfcLeaseAbort()
    vm.remove(snapshot)
    assert not vm.api.runtime.consolidationNeeded


def test_folder_serves_a_disk_only_while_its_vm_is_off(add):
    vm = add()

    def get(file):
        url = f"https://*/folder/{vm.name}/{file}?dcPath=DC0&dsName=datastore1"
        return vm.http("GET", url, {"Range": "bytes=512-1023"})

    assert get("disk-0-flat.vmdk").status_code == 500
    vm.take_snapshot("one")
    files = ("disk-0-flat.vmdk", "disk-0-000001-sesparse.vmdk", "other.vmdk")
    assert [get(file).status_code for file in files] == [500, 500, 404]
    vm.switch("poweredOff")
    assert get("disk-0-flat.vmdk").content == vm.raw.read_bytes()[512:1024]


def test_a_disk_can_grow_move_and_get_a_neighbour(add):
    vm = add(change_tracking=True)
    before, identity, snapshot = vm.content(), vm.backing().uuid, vm.snapshot()
    vm.grow_disk(0, 5 * MIB)
    vm.add_disk(str(vm.raw))
    vm.move_to_datastore("other")
    assert [disk.capacityInKB for disk in vm.devices(snapshot)] == [4096]
    vm.remove(snapshot)
    snapshot = vm.snapshot()
    first, second = (disk.backing for disk in vm.devices(snapshot))
    assert first.fileName == f"[other] {vm.name}/disk-0.vmdk"
    assert first.datastore.summary.name == "other"
    assert first.uuid == identity != second.uuid
    assert second.changeId
    assert vm.reader(snapshot).read_all(5 * MIB) == vm.content() == before + bytes(MIB)

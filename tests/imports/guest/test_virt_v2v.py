"""The real virt-v2v on real guests, under emulation. Each takes minutes."""

import json

import pytest

from tests.support import phony_windows
from tests.support.imports import SourceVm
from tests.support.needs import need_program, need_root
from tests.support.objects import conditions
from tests.support.runs import play_demo, reconfigured
from tests.support.waiting import eventually
from wherry_lab.base import PACKAGES_IMAGE
from wherry_lab.debian.guests import ADDRESS, NIC, agent_packages, guest_disk, report_in
from wherry_lab.debian.layouts import PASSPHRASE
from wherry_lab.images import same_disk
from wherry_lab.kinds import SECRET, VM

pytestmark = [pytest.mark.slow, pytest.mark.long, pytest.mark.timeout(3600)]


@pytest.fixture(autouse=True)
def tools(patience, monkeypatch):
    need_root(), need_program("mmdebstrap"), need_program("virt-v2v-in-place")
    monkeypatch.setattr("tests.support.waiting.PATIENCE", 3000)


def add_vm(site, raw, name="a", **traits):
    name = f"{site.namespace}-{name}"
    site.lab.vsphere.add_vm(name, disks=[{"file": raw, "controller": "pvscsi"}], **traits)
    return SourceVm(name, [raw])


def has_ended(one, reason):
    status = one.ends()["status"]
    assert conditions(one.obj)["Ready"]["reason"] == reason, status["message"]
    return status


def assert_boots_as_itself(site, one, *programs):
    try:
        seen = eventually(lambda: report_in(site.lab.kubevirt.serial(site.namespace, one.vm.name)))
    finally:
        site.api.patch(VM, site.namespace, one.vm.name, {"spec": {"runStrategy": "Halted"}})
    assert (seen["disk"][0], seen["nic"]) == ("virtio_blk", ["virtio_net", *one.source["macs"]])
    assert (seen["address"], seen["programs"]) == ([NIC, ADDRESS], list(programs))


def test_the_demo():
    print(played := play_demo("guest"))
    assert f"the NIC is still {NIC}" in played


def test_a_uefi_guest_gets_a_fallback_loader_and_then_needs_nothing(site):
    """Its source says BIOS, as a bare disk does, and reports no address."""
    site.lab.containers.fill_image(PACKAGES_IMAGE, agent_packages())
    check = {"addresses": [ADDRESS.partition("/")[0]], "timeoutSeconds": 900}
    one = site.start(add_vm(site, guest_disk("uefi")[1]), convertGuest={}, guestCheck=check)
    assert has_ended(one, "Running")["conversion"]["hasGuestAgent"]
    assert_boots_as_itself(site, one, "sbin/qemu-ga")

    (converted,), nics = one.volume_files, [{"mac": one.source["macs"][0]}]
    site.api.delete(VM, site.namespace, one.vm.name)
    vm = add_vm(site, converted, "b", nics=nics, firmware="efi")
    again = site.start(vm, convertGuest={}, leaveHalted=True, networkMapping=[])
    assert has_ended(again, "Halted")["conversion"]["changes"] == []
    assert same_disk(*again.volume_files, converted)


def test_a_guest_on_lvm_and_luks_needs_its_key_and_is_told_of_the_missing_agent(site, tmp_path):
    site.lab.containers.fill_image(PACKAGES_IMAGE, tmp_path)
    vm, keys = add_vm(site, guest_disk("lvm")[1]), {"old": "wrong"}
    metadata = {"namespace": site.namespace, "name": "keys"}
    site.api.create(SECRET, {"metadata": metadata, "stringData": keys})
    one = site.start(vm, convertGuest={"luksSecret": "keys"})
    one.fails("GuestEncrypted")
    one.assert_rolled_back()

    site.api.patch(SECRET, site.namespace, "keys", {"stringData": {"root": f"{PASSPHRASE}\n"}})
    one = site.start(vm, convertGuest={"luksSecret": "keys"})
    assert PASSPHRASE not in json.dumps(has_ended(one, "Running"))
    assert "debian-12" in str(one.status["findings"])
    assert "GuestAgentMissing" in one.warnings()
    assert_boots_as_itself(site, one)


def test_phony_windows_gets_the_drivers_that_there_are_and_its_address(site, tmp_path):
    disk = phony_windows.make_disk(tmp_path)
    drivers = phony_windows.make_virtio_win(tmp_path / "virtio-win", "viostor")
    site.lab.containers.fill_image("virtio-win:lab", drivers)
    nic = {"addresses": [ADDRESS], "gateway": "192.0.2.1", "name_servers": ["192.0.2.53"]}
    vm = add_vm(site, disk, nics=[nic | {"origin": "manual"}], guest_os="Microsoft Windows")
    options = json.dumps({"virtioWin": {"image": "virtio-win:lab"}})
    with reconfigured(site.lab, "worker", conversion_pod=options):
        one = site.start(vm, convertGuest={}, leaveHalted=True)
        has_ended(one, "Halted")
    devices = one.domain["devices"]
    assert devices["disks"][0]["disk"]["bus"] == "virtio"
    assert devices["interfaces"][0]["model"] == "e1000e"
    assert "VirtioDriverMissing" in one.warnings()
    script = "cat /Windows/System32/drivers/viostor.sys\nglob cat /Program*/Guestfs/Firstboot/*/*"
    script += "\nglob cat /Windows/Temp/*.ps1"
    written = phony_windows.guestfish(*one.volume_files, script, "--ro", "-m", "/dev/sda1")
    mac = one.source["macs"][0].replace(":", "-")
    for words in ("viostor.sys", "uninstalling VMware Tools", mac, "192.0.2.1'", "192.0.2.53"):
        assert words in written

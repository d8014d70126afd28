"""A real Debian guest, from a vSphere that grants one lease at a time, to every destination."""

import pytest

from tests.support.imports import SourceVm
from tests.support.needs import need_program, need_root
from tests.support.objects import conditions
from tests.support.waiting import eventually
from wherry_lab.debian.guests import guest_disk, report_in
from wherry_lab.kinds import PVC, VM
from wherry_lab.releases import HARVESTER_RELEASES

pytestmark = [pytest.mark.slow, pytest.mark.long, pytest.mark.timeout(1200)]


def start(site, **spec):
    """With a second disk, for which the only lease must be waited for."""
    need_root(), need_program("mmdebstrap")
    (raw, vmdk), (data, data_vmdk) = guest_disk("stock"), site.disk()
    site.lab.vsphere.add_vm(
        site.namespace,
        disks=[{"file": vmdk, "used": 1 << 30}, {"file": data_vmdk}],
        guest_os="Debian GNU/Linux 12 (64-bit)",
        cores_per_socket=1,
        bios_uuid="42010203-0405-0607-0809-0a0b0c0d0e0f",
        leases=1,
    )
    return site.start(SourceVm(site.namespace, [raw, data]), **spec)


@pytest.mark.parametrize("release", [*HARVESTER_RELEASES, None], ids=lambda one: one or "cdi")
def test_it_arrives_with_the_same_bytes(site, release):
    if release:
        site.lab.harvester.install(release)
    one = start(site, leaveHalted=True, destination="Harvester" if release else "KubeVirt")
    assert conditions(one.ends())["Ready"]["reason"] == "Halted", one.status["message"]
    eventually(lambda: all(claim["status"]["phase"] == "Bound" for claim in one.made(PVC)))
    one.assert_same_bytes()
    assert (one.source["downloads"], one.source["mostLeases"]) == ([1, 1], 1)


def test_it_boots_on_the_devices_that_its_manifest_names(site):
    need_program("qemu-system-x86_64")
    one = start(site)
    one.succeeds()

    def report():
        printed = site.lab.kubevirt.serial(site.namespace, one.vm.name)
        assert report_in(printed), printed[-2000:]
        return report_in(printed)

    try:
        seen, devices = eventually(report, patience=900), one.domain["devices"]
    finally:
        site.api.patch(VM, site.namespace, one.vm.name, {"spec": {"runStrategy": "Halted"}})
    assert (devices["disks"][0]["disk"]["bus"], seen["disk"]) == ("sata", ["sd", "ahci"])
    assert devices["interfaces"][0]["model"] == "virtio"
    assert seen["nic"] == ["virtio_net", *one.source["macs"]]
    assert seen["uuid"] == ["03020142-0504-0706-0809-0a0b0c0d0e0f"]

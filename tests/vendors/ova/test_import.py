"""What is particular to an OVA, through the whole import."""

import re
import secrets

import pytest

from tests.support.disks import compress, converted, raw_disk
from tests.support.imports import SourceVm
from tests.support.needs import need_upstream
from tests.support.waiting import eventually
from wherry_lab.base import dig
from wherry_lab.guest import MIB
from wherry_lab.kinds import OVA_SOURCE
from wherry_lab.packages import descriptor, members, pack


@pytest.fixture
def ova(ova_site):
    return ova_site


def test_mixed_and_blank_disks_arrive_over_a_connection_that_breaks(ova, tmp_path):
    first, vmdk = ova.disk(data=3 * MIB)
    second = raw_disk(tmp_path / "second.raw", 4 * MIB, [(5, 70_000)])
    files = {"a.vmdk": vmdk.read_bytes(), "b.qcow2": converted(second, "qcow2", "-c").read_bytes()}
    disks = [
        {"href": "a.vmdk", "capacity": 8 * MIB},
        {"href": "b.qcow2", "capacity": 4 * MIB, "format": ""},
        {"capacity": 2, "capacityAllocationUnits": "byte * 2^20"},
    ]
    (file := tmp_path / "mixed.ova").write_bytes(pack(members("mixed", disks, files).items()))
    vm = ova.publish(
        f"vm-{secrets.token_hex(3)}", file, cuts=[2 * MIB, 2 * MIB + 99_000, 3 * MIB] * 2
    )
    vm.raws += [first, second, raw_disk(tmp_path / "blank.raw", 2 * MIB, [])]
    digests = [disk.get("sourceDigest") for disk in ova.start(vm).succeeds()["diskImportStatus"]]
    assert [digest and digest[:7] for digest in digests] == ["sha256:", "sha256:", None]


def test_real_packages_are_imported_or_refused_before_any_copy(ova):
    folder = need_upstream("import/ova")
    good = ova.publish("ubuntu", folder / "ubuntu.2.0.ova")
    runs = [ova.start(good), ova.start(good, targetName="twin")]
    cut = ova.start(ova.publish("ttylinux", folder / "ttylinux-pc_i486-16.1.ova"))
    assert "10595840" in cut.is_refused("SizeMismatch")["message"]
    for run in runs:
        assert run.reaches("virtualMachineRunning")["diskImportStatus"][0]["diskSize"] == 8 << 30


def test_each_vm_of_a_compressed_vapp_can_be_imported_by_its_name(ova, tmp_path):
    (raws, vmdks), names = zip(ova.disk(), ova.disk(), strict=True), ("web", "db")
    # The capacity is misstated, and a DataVolume is only as large as preflight has found.
    text = descriptor("web", [{"href": vmdk.name, "capacity": MIB} for vmdk in vmdks])
    system = re.search("<VirtualSystem .*</VirtualSystem>", text, re.S)[0]
    systems = [
        re.sub(f"<Item><rasd:HostResource>ovf:/disk/disk{1 - index}.*", "", system).replace(
            "web", name
        )
        for index, name in enumerate(names)
    ]
    text = text.replace(
        system, f"<VirtualSystemCollection>{''.join(systems)}</VirtualSystemCollection>"
    )
    files = {"shop.ovf": text.encode()} | {vmdk.name: vmdk.read_bytes() for vmdk in vmdks}
    (file := tmp_path / "shop.ova").write_bytes(compress(pack(files.items()), "xz"))
    unchosen = ova.start(ova.publish("shop", file))
    source = {"kind": "OvaSource", "name": "shop"}
    runs = [
        ova.start(SourceVm(name, [raw]), sourceCluster=source, destination="KubeVirt")
        for name, raw in zip(names, raws, strict=True)
    ]
    assert "'web', 'db'" in unchosen.is_refused("MultipleVms")["message"]
    for run in runs:
        run.succeeds()


def test_a_source_says_why_it_is_not_ready(ova, tmp_path):
    ova.vm("password", secret={"password": "wrong"})
    ova.vm("certificate", secret={"ca.crt": ""})
    ova.vm("insecure", secret={"ca.crt": ""}, spec={"insecureSkipTLSVerify": True})
    ova.vm("scheme", spec={"url": "ftp://127.0.0.1/a.ova"})
    ova.publish("absent", tmp_path / "absent.ova")
    expected = {
        "password": "401",
        "certificate": "under ca.crt",
        "insecure": "ready",
        "scheme": "spec.url must be",
        "absent": "404",
    }
    for name, words in expected.items():
        status = eventually(
            lambda name=name: dig(ova.api.get(OVA_SOURCE, ova.namespace, name), "status")
        )
        assert words in status["message"]
        assert status["status"] == ("clusterReady" if name == "insecure" else "clusterNotReady")


@pytest.mark.slow
def test_damage_on_the_way_is_fetched_again_and_damage_at_rest_rolls_back(ova):
    passing = ova.start(ova.vm(ranges=False, flips=[MIB] * 3))
    vm = ova.vm()
    with (ova.directory / f"{vm.name}.ova").open("r+b") as file:
        file.seek(MIB)
        file.write(b"rot")
    lasting = ova.start(vm)
    passing.succeeds()
    assert "SHA256 digest" in lasting.fails("DigestMismatch")["message"]
    lasting.assert_rolled_back()

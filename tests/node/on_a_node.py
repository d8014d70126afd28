"""What we ship imports VMs. Its name keeps pytest from collecting it outside the sandbox."""

import shutil

import pytest

from tests.node import images, node, sandbox, volumes
from tests.support.chart import CHART, helm
from tests.support.imports import Site, SourceVm
from tests.support.runs import wherry
from tests.support.waiting import eventually
from wherry_lab.base import LOOPBACK, dig
from wherry_lab.debian.guests import ADDRESS, NIC, agent_packages, guest_disk
from wherry_lab.guest import MIB
from wherry_lab.images import same_disk
from wherry_lab.kinds import IMAGE, NAMESPACE, POD, PVC, VM
from wherry_lab.lab import Lab
from wherry_lab.pki import NAME_FOR_PODS

pytestmark = pytest.mark.timeout(600)

SYSTEM, SIZE = "wherry-system", 256 * MIB
# Not `kubelet` or `containers`: they would report on the real node's pods.
PARTS = ("vsphere", "harvester", "kubevirt", "storage", "cdi")
ENDS = ("virtualMachineRunning", "virtualMachineImportInvalid", "VMMigrationFailed")
RESTRICTED = {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}


@pytest.fixture(scope="module")
def shared_lab(tmp_path_factory):
    sandbox.require_inside()
    lab = Lab(tmp_path_factory.mktemp("lab"))
    lab.up(*PARTS)
    for name in ("worker", "starter"):
        lab.process(name).kill()
    for command in ("rbac", "crds"):
        lab.kubectl("delete", "-f", "-", stdin=wherry(command).stdout)
    node.join(lab)
    volumes.offer(lab, "spool", tmp_path_factory.mktemp("spool"), 1 << 30, "Filesystem")
    lab.api.patch(NAMESPACE, None, SYSTEM, RESTRICTED)
    values = {
        "image.repository": images.WHERRY,
        "image.tag": images.TAG,
        "temporal.address": lab.env["TEMPORAL_ADDRESS"].replace(LOOPBACK, NAME_FOR_PODS),
        "imports.conversionPod.image": images.CONVERSION,
        "imports.conversionPod.packages.claimName": "packages",
        "worker.spool.size": "1Gi",
        "worker.spool.storageClass": "spool",
    }
    options = [f"--set={name}={value}" for name, value in values.items()]
    done = helm("install", "wherry", CHART, "-n", SYSTEM, "--wait", *options, env=lab.env)
    assert done.returncode == 0, done.stderr
    return lab


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    """With production's settings, a lost worker is noticed after half a minute."""
    monkeypatch.setattr("tests.support.waiting.PATIENCE", 90)


@pytest.fixture
def lab(shared_lab, request):
    """Unlike the usual one, it does not bring the lab's own worker back."""
    yield shared_lab
    for log in shared_lab.directory.glob("node/logs/*/*/*.log"):
        request.node.add_report_section("teardown", log.parts[-3], log.read_text()[-4000:])


@pytest.fixture
def site(lab, namespace, tmp_path):
    lab.api.patch(NAMESPACE, None, namespace, RESTRICTED)
    site = Site(lab, namespace, tmp_path)
    return site.connect(endpoint=site.source["spec"]["endpoint"].replace(LOOPBACK, NAME_FOR_PODS))


def host_for_pods(site):
    """vCenter names its ESXi host by a loopback address, which a pod cannot reach."""
    port = site.lab.vsphere.vm("web-01")["hostPort"]
    return {"overrides": {"esxiHost": f"{NAME_FOR_PODS}:{port}"}}


def start_halfway(site, **spec):
    return site.start_halfway(spec | host_for_pods(site), size=SIZE, data=32 * MIB, names_host=True)


def lose_the_worker(one):
    key = (POD, SYSTEM, "wherry-worker-0")
    old = one.api.get(*key)["metadata"]["uid"]
    one.api.delete(*key)
    eventually(lambda: dig(one.api.get(*key), "metadata", "uid") not in (None, old))


def test_the_doctor_finds_it_sound_from_inside_a_worker(lab):
    report = lab.kubectl("exec", "-n", SYSTEM, "wherry-worker-0", "--", "wherry", "doctor")
    assert "ok      workers" in report and "ok      spool" in report


def test_an_image_is_fetched_from_a_worker_that_was_deleted_halfway(site):
    one = start_halfway(site)
    lose_the_worker(one)
    assert one.finish() == [2, 1]
    for image in one.made(IMAGE):
        assert image["spec"]["url"].startswith(f"http://wherry-worker-0.wherry-worker.{SYSTEM}.svc")


def test_a_direct_transfer_outlives_its_worker_and_its_pod(site, tmp_path):
    (folder := tmp_path / "filesystem").mkdir()
    volumes.offer(site.lab, "filesystem", folder, 2 * SIZE, "Filesystem")
    with volumes.noisy_device(tmp_path / "device.raw", SIZE) as device:
        volumes.offer(site.lab, "block", device, SIZE, "Block")
        claims = [
            {"disk": 0, "storageClass": "block", "volumeMode": "Block"},
            {"disk": 1, "storageClass": "filesystem"},
        ]
        one = start_halfway(site, transfer="Direct", volumes=claims)
        lose_the_worker(one)
        eventually(lambda: one.source["downloads"] == [2, 1])
        site.api.delete(POD, site.namespace, one.made(POD)[0]["metadata"]["name"])
        site.lab.vsphere.behave(one.vm.name, hold=[])

        assert one.ends()["status"]["importStatus"] == "virtualMachineRunning"
        assert one.source["downloads"] == [2, 1]
        assert same_disk(tmp_path / "device.raw", one.vm.raws[0])
        assert same_disk(folder / "disk.img", one.vm.raws[1])
        assert (tmp_path / "device.raw").stat().st_blocks * 512 < 40 * MIB
        one.assert_never_together()
        one.assert_nothing_leaked()


@pytest.mark.timeout(3600)
def test_a_guest_is_converted_on_a_block_device_by_the_image_that_we_ship(site, tmp_path):
    raw, vmdk = guest_disk("vmware")
    packages = shutil.copytree(agent_packages(), tmp_path / "packages")
    volumes.offer(site.lab, "packages", packages, SIZE, "Filesystem")
    claim = {"storageClassName": "packages", "accessModes": ["ReadWriteOnce"]}
    claim["resources"] = {"requests": {"storage": "1Mi"}}
    metadata = {"namespace": site.namespace, "name": "packages"}
    site.api.create(PVC, {"metadata": metadata, "spec": claim})
    site.lab.vsphere.add_vm(
        site.namespace, disks=[{"file": vmdk}], nics=[{"addresses": [ADDRESS]}], names_host=True
    )
    with volumes.noisy_device(tmp_path / "device.raw", raw.stat().st_size) as device:
        volumes.offer(site.lab, "guest", device, raw.stat().st_size, "Block")
        one = site.start(
            SourceVm(site.namespace, [raw]),
            volumes=[{"storageClass": "guest", "volumeMode": "Block"}],
            convertGuest={},
            guestCheck={"sourceAddresses": True},
            **host_for_pods(site),
        )
        eventually(lambda: one.status.get("importStatus", "") in ENDS, patience=3000)
        site.api.patch(VM, site.namespace, one.vm.name, {"spec": {"runStrategy": "Halted"}})
        status = one.ends()["status"]
        assert f"the guest has {ADDRESS.partition('/')[0]}" in status["message"]
        assert list(status["conversion"]["nicNames"].values()) == [NIC]
        print(status["conversion"])
        one.assert_nothing_leaked()

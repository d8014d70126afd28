"""Each way to ask for a Direct transfer, and the places in which one works."""

import json

import pytest

from tests.support.disks import converted
from tests.support.ova import OvaSite
from tests.support.plans import Plan, wave
from tests.support.runs import assert_one_line_error, reconfigured, wherry
from wherry.client import ImportSpec, VolumeOptions, Wherry
from wherry_lab.kinds import IMAGE, POD, PVC, STORAGE_CLASS
from wherry_lab.lab import Lab
from wherry_lab.packages import members, pack
from wherry_lab.parts.storage import DEFAULT_CLASS


def classes(site):
    assert site.api.list(IMAGE, site.namespace) == []
    return sorted(one["spec"]["storageClassName"] for one in site.api.list(PVC, site.namespace))


@pytest.mark.slow
def test_from_the_command_line(site):
    def cli(*options):
        return wherry("import", "lab", vm.name, "-n", site.namespace, *options, env=site.lab.env)

    vm = site.vm(disks=[{}, {}])
    assert_one_line_error(cli("--volume", "fast"), "FIELD=VALUE")
    assert_one_line_error(cli("--volume", "class=fast"), "class")
    assert_one_line_error(cli("--bandwidth-limit", "50MB/s"), "bandwidthLimit")
    done = cli("--transfer", "direct", "--volume", "disk=1,storageClass=hostpath")
    assert done.returncode == 0, done.stderr
    assert classes(site) == ["harvester-longhorn", "hostpath"]


async def test_from_a_program(site, temporal):
    options = {"transfer": "Direct", "volumes": [VolumeOptions(storage_class="hostpath")]}
    spec = ImportSpec.model_validate(site.spec(site.vm()) | options)
    run = await Wherry(temporal).import_vm(spec, namespace=site.namespace)
    assert (await run.result()).outcome == "Running"
    assert classes(site) == ["hostpath"]


@pytest.mark.long
@pytest.mark.slow
def test_from_a_plan(site):
    vms = [site.vm(), site.vm()]
    plan = Plan(site, wave("all", *vms, allOrNothing=True), defaults={"transfer": "Direct"})
    imports = [plan.import_of(vm) for vm in vms]
    plan.ends()
    for one in imports:
        one.succeeds()
    assert classes(site) == ["harvester-longhorn"] * 2


@pytest.mark.slow
def test_by_the_operators_default_on_a_worker_without_a_spool(site, ova_site):
    pod = json.dumps(
        {
            "tolerations": [{"key": "storage", "operator": "Exists"}],
            "securityContext": {"runAsUser": None},
        }
    )
    settings = {"default_transfer": "Direct", "spool_limit": 0, "transfer_pod": pod}
    with reconfigured(site.lab, "worker", **settings):
        one = site.start_halfway()
        spec = one.made(POD)[0]["spec"]
        assert spec["tolerations"][0]["key"] == "storage"
        assert "runAsUser" not in spec["securityContext"]
        one.finish()
        assert classes(site) == ["harvester-longhorn"] * 2
        refused = site.start(site.vm(), transfer="Image").is_refused("NoSpoolRoom")
        assert "set transfer to Direct" in refused["message"]

        raw, _ = site.disk()
        disk = {"href": "d.qcow2", "format": "", "capacity": raw.stat().st_size}
        files = {"d.qcow2": converted(raw, "qcow2").read_bytes()}
        (file := raw.with_suffix(".ova")).write_bytes(pack(members("q", [disk], files).items()))
        refused = ova_site.start(ova_site.publish("q", file)).is_refused("NoSpoolRoom")
        assert "cannot be streamed" in refused["message"]


@pytest.mark.long
@pytest.mark.slow
def test_on_kubevirt_with_neither_cdi_nor_harvester(tmp_path):
    with Lab.temporary("ova", "kubevirt", "storage", "kubelet", "containers") as lab:
        site = OvaSite(lab, "default", tmp_path)
        site.start(site.vm(), transfer="Direct").is_refused("NoStorageClass")
        metadata = {"name": "local", "annotations": {DEFAULT_CLASS: "true"}}
        late = {"provisioner": "example.com/local", "volumeBindingMode": "WaitForFirstConsumer"}
        lab.api.create(STORAGE_CLASS, {"metadata": metadata} | late)
        site.start(site.vm(), transfer="Direct").succeeds()

"""Each of the doctor's checks passes on a sound installation, and fails on a broken one."""

from datetime import UTC, datetime

import pytest
from google.protobuf.duration_pb2 import Duration
from temporalio.api.workflowservice.v1 import RegisterNamespaceRequest
from temporalio.client import Client

from starter.cli.doctor import cluster, services
from tests.support.runs import assert_one_line_error, wherry
from wherry.settings import Settings
from wherry_lab.api import Resource
from wherry_lab.base import free_port
from wherry_lab.kinds import CRD, LEASE, PVC, SERVICE_ACCOUNT

DEPLOYMENT = Resource("apps/v1", "Deployment", "deployments")


def test_the_lab_is_healthy(lab, tmp_path):
    env = lab.env | {"WHERRY_KINDS": "import,vino", "WHERRY_SPOOL_DIR": str(tmp_path)}
    done = wherry("doctor", env=env)
    assert done.returncode == 0, done.stdout + done.stderr
    sound = ("Temporal", "search attributes", "workers", "CRDs", "permissions", "other controllers")
    for check in sound:
        assert f"ok      {check}: " in done.stdout
    assert "warning access to Temporal: it is open" in done.stdout


def test_without_servers_it_says_so_for_both(tmp_path):
    env = {"TEMPORAL_ADDRESS": f"127.0.0.1:{free_port()}", "KUBECONFIG": str(tmp_path / "absent")}
    done = wherry("doctor", env=env)
    assert_one_line_error(done, "Temporal, Kubernetes")
    assert done.stdout.count("remedy: ") == 2


async def test_a_missing_and_an_unprepared_temporal_namespace(lab, temporal, namespace):
    client = await Client.connect(lab.env["TEMPORAL_ADDRESS"], namespace=namespace)
    absent = await Client.connect(lab.env["TEMPORAL_ADDRESS"], namespace=f"no-{namespace}")
    assert (await services.namespace(absent, Settings())).state == "FAILED"
    await temporal.workflow_service.register_namespace(
        RegisterNamespaceRequest(
            namespace=namespace, workflow_execution_retention_period=Duration(seconds=86400)
        )
    )
    assert "--name WherryKind" in (await services.search_attributes(client, Settings())).remedy
    assert (await services.workers(client, Settings())).state == "FAILED"


async def test_a_crd_of_another_release(lab, kube):
    name = "vinoes.airship.airshipit.org"
    versions = lab.api.get(CRD, None, name)["spec"]["versions"]
    schema = versions[0]["schema"]["openAPIV3Schema"] | {"description": "another release's"}
    other = [versions[0] | {"schema": {"openAPIV3Schema": schema}}]
    lab.api.patch(CRD, None, name, {"spec": {"versions": other}})
    try:
        verdict = await cluster.crds(kube, Settings())
    finally:
        lab.api.patch(CRD, None, name, {"spec": {"versions": versions}})
    assert verdict.finding == f"{name} is upstream's or another release's"


async def test_accounts_without_roles(lab, kube, namespace):
    lab.api.create(SERVICE_ACCOUNT, {"metadata": {"namespace": namespace, "name": "wherry-worker"}})
    verdict = await cluster.permissions(kube, Settings(system_namespace=namespace, kinds="vino"))
    assert verdict.state == "FAILED" and "the starter may not create events" in verdict.finding


async def test_spools_that_cannot_work(lab, kube, namespace, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    assert (await cluster.spool(kube, Settings(spool_dir=tmp_path / "file/x"))).state == "FAILED"
    small = Settings(spool_dir=tmp_path, spool_limit="1GiB")
    assert (await cluster.spool(kube, small)).state == "warning"

    monkeypatch.setenv("HOME", str(tmp_path))
    metadata = {"namespace": namespace, "name": "spool-0", "labels": {"app": "wherry-worker"}}
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": "absent",
        "resources": {"requests": {"storage": "1Gi"}},
    }
    lab.api.create(PVC, {"metadata": metadata, "spec": spec})
    verdict = await cluster.spool(kube, Settings(system_namespace=namespace))
    assert verdict.finding == "spool-0: not bound"


@pytest.mark.parametrize(
    ("lifecycle", "image"),
    [
        ("import", "rancher/harvester-vm-import-controller:v1.5.0"),
        ("proxmox", "alperencelik/kubemox:latest"),
        ("vino", "quay.io/airshipit/vino"),
        ("virtink", "smartxworks/virt-controller:v0.17.0"),
    ],
)
async def test_an_upstream_controller_counts_until_it_is_scaled_down(
    lab, kube, namespace, lifecycle, image
):
    pod = {"nodeSelector": {"no": "node"}, "containers": [{"name": "it", "image": image}]}
    spec = {
        "selector": {"matchLabels": {"app": "old"}},
        "template": {"metadata": {"labels": {"app": "old"}}, "spec": pod},
    }
    lab.api.create(DEPLOYMENT, {"metadata": {"namespace": namespace, "name": "old"}, "spec": spec})
    try:
        assert f"{namespace}/old" in (await cluster.rivals(kube, Settings(kinds=lifecycle))).finding
        assert (await cluster.rivals(kube, Settings(kinds="migration"))).state == "ok"
    finally:
        lab.api.patch(DEPLOYMENT, namespace, "old", {"spec": {"replicas": 0}})
    assert (await cluster.rivals(kube, Settings(kinds=lifecycle))).state == "ok"


async def test_openshifts_controller_is_known_by_its_lease(lab, kube, namespace):
    metadata = {"namespace": namespace, "name": "cluster-api-provider-nutanix-leader"}
    now = datetime.now(UTC).isoformat(timespec="microseconds")
    for renewed, state in ((now, "FAILED"), ("2021-01-01T00:00:00.000000Z", "ok")):
        spec = {"holderIdentity": "old", "leaseDurationSeconds": 600, "renewTime": renewed}
        lab.api.apply(LEASE, {"metadata": metadata, "spec": spec})
        assert (await cluster.rivals(kube, Settings(kinds="nutanix"))).state == state

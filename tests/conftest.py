import asyncio
import re
import secrets
from contextlib import closing

import pytest
from hypothesis import HealthCheck, settings

from tests.support.imports import Site
from tests.support.migrations import Pool
from tests.support.operator import Runs
from tests.support.ova import OvaSite
from tests.support.runs import connect
from wherry.kube import client as kube_client
from wherry_lab.kinds import NAMESPACE
from wherry_lab.lab import Lab

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def patience(request, monkeypatch):
    """Slow tests wait for dead workers, for OpenStack, or for many runs at once."""
    if request.node.get_closest_marker("slow"):
        monkeypatch.setattr("tests.support.waiting.PATIENCE", 240)


@pytest.fixture(scope="session")
def shared_lab():
    with Lab.temporary() as lab:
        yield lab


@pytest.fixture
def lab(shared_lab, request):
    """This pytest process's lab. A test may kill its processes; they are back for the next."""
    logs = [shared_lab.process(name).log for name in ("worker", "starter", "parts")]
    marks = [log.stat().st_size for log in logs]
    api_server = shared_lab.process("apiserver").pid
    yield shared_lab
    for name in ("apiserver", "temporal", "worker", "starter"):
        if shared_lab.process(name).pid is None:
            shared_lab.start(name)
    shared_lab.host.reset()
    refused = set()
    for log, mark in zip(logs, marks, strict=True):
        text = log.read_bytes()[mark:].decode(errors="replace")
        request.node.add_report_section("teardown", log.name, text[-6000:])
        refused.update(re.findall(r"serviceaccount:wherry-system:\S+ cannot [^;]*", text))
    # Watches and Events fail quietly. An API server that is starting refuses everyone.
    if refused and shared_lab.process("apiserver").pid == api_server:
        pytest.fail(f"wherry/features.py lacks a right: {sorted(refused)}")


@pytest.fixture
def namespace(lab):
    name = f"t-{secrets.token_hex(4)}"
    lab.api.create(NAMESPACE, {"metadata": {"name": name}})
    return name


@pytest.fixture
async def kube(lab, monkeypatch):
    """The product's own Kubernetes client, on the lab."""
    monkeypatch.setenv("KUBECONFIG", lab.env["KUBECONFIG"])
    async with kube_client.connect() as client:
        yield client


@pytest.fixture
async def temporal(lab):
    return await asyncio.wait_for(connect(lab), 60)


@pytest.fixture
def runs(lab):
    """Temporal, for a plain test."""
    with closing(Runs(lab)) as made:
        yield made


@pytest.fixture
def bare_site(lab, namespace, tmp_path):
    """A place to import into, whose Secret and VmwareSource are not applied yet."""
    return Site(lab, namespace, tmp_path)


@pytest.fixture
def site(bare_site):
    return bare_site.connect()


@pytest.fixture
def ova_site(lab, namespace, tmp_path):
    return OvaSite(lab, namespace, tmp_path)


@pytest.fixture
def pool(lab, namespace):
    """Nodes of its own, to migrate VMs between."""
    with closing(Pool(lab, namespace)) as made:
        yield made

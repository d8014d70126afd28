"""All of kubemox's kinds together: the examples, kubemox's samples, the API's schemas, idling."""

import pytest

from tests.crash.programs import with_temporal
from tests.machines.schemas import proxmox_violations
from tests.support.files import EXAMPLES
from tests.support.kubemox import url_of
from tests.support.machines import unique
from tests.support.needs import upstream_documents
from tests.support.waiting import eventually
from wherry.kube.client import path_of
from wherry.resources.models import parse
from wherry.resources.registry import all_kinds
from wherry.vendors.proxmox.members import Members
from wherry_lab.parts.proxmox.part import DOWNLOAD, PROXMOX_VM

KINDS = {kind.kind: kind for kind in all_kinds() if "proxmox" in kind.features}
SAMPLES = (
    "container", "container-oci", "storagedownloadurl", "talos-masters", "talos-template",
    "talos-workers", "virtualMachineTemplate", "virtualmachineset", "virtualmachineset-2",
    "virtualmachinesnapshot", "virtualmachinesnapshotpolicy",
)  # fmt: skip


@pytest.mark.parametrize("sample", SAMPLES)
def test_kubemoxs_sample_is_accepted(lab, sample):
    for manifest in upstream_documents(f"machines/proxmox/samples/{sample}.yaml"):
        kind = KINDS[manifest["kind"]]
        options = {"dryRun": "All", "fieldValidation": "Strict"}
        stored = lab.api.call("POST", path_of(kind, "default"), manifest, **options)
        spec = parse(kind.schema.spec, stored["spec"], sample)
        if kind.schema.scalable:
            members = [Members(stored).manifest(name) for name in Members(stored).specs]
            assert len(members) == spec.replicas
            lab.api.call("POST", PROXMOX_VM.path(), PROXMOX_VM.manifest(members[0]), **options)


@pytest.mark.slow
def test_the_examples_become_ready_fit_the_schemas_and_then_cost_no_runs(lab):
    def runs(query):
        return with_temporal(lab, lambda client: client.count_workflows(query)).count

    def await_a_survey():
        # By the listing of the next one, the first has woken whom it would.
        before = lab.proxmox.calls().get("GET cluster/resources", 0)
        eventually(lambda: lab.proxmox.calls()["GET cluster/resources"] > before + 1, pause=0.5)

    kinds = "vm", "set", "container", "snapshot", "download"
    files = [f"--filename={EXAMPLES}/proxmox-{kind}.yaml" for kind in kinds]
    lab.kubectl("apply", *files)
    lab.api.patch(DOWNLOAD, None, "debian-installer", {"spec": {"url": url_of(unique("a"))}})
    lab.kubectl("wait", "--for=condition=Ready", "--timeout=200s", *files)
    for name in ("workers-0", "workers-1", "workers-2", "proxy"):
        assert [guest["status"] for guest in lab.proxmox.guests(name)] == ["running"]
    assert list(lab.proxmox.guests("web")[0]["snapshots"]) == ["before-upgrade"]
    assert "local:iso/debian-13.iso" in lab.proxmox.files()

    names = "workers", "workers-0", "ubuntu-24.04", "nightly", "proxy", "before-upgrade"
    theirs = f"WherryName IN {(*names, 'debian-installer')}"
    await_a_survey()
    before = runs(theirs)
    # As a survey does, when it refreshes a member's uptime.
    lab.api.patch(PROXMOX_VM, None, "workers-0", {"status": {"status": {"uptime": "1d"}}}, "status")
    await_a_survey()
    assert runs(theirs) == before >= 7

    lab.kubectl("delete", "--timeout=200s", files[3])
    lab.kubectl("delete", "--timeout=200s", "--ignore-not-found", *files)
    exchanges = lab.proxmox.exchanges()
    ends = {exchange["path"].rpartition("/")[2] for exchange in exchanges}
    assert {"download-url", "oci-registry-pull", "template", "snapshot", "before-upgrade"} <= ends
    assert proxmox_violations(exchanges) == []
    assert lab.proxmox.guests("workers-0") == lab.proxmox.guests("ubuntu-24.04") == []

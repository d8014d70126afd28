"""LiveMigration on KubeVirt."""

import json

import jsonschema

from tests.support.needs import need_upstream
from tests.support.waiting import eventually
from wherry_lab.kinds import VMI
from wherry_lab.parts.kubevirt_migrations import VMIM

GPU = {"hostDevices": [{"name": "gpu", "deviceName": "example.com/gpu"}]}


def hold(pool, phase, name):
    pool.lab.kubevirt_migrations.hold(pool.namespace, phase, name)


def test_a_vm_moves_to_the_named_node_and_then_to_any(pool):
    pool.add_kubevirt_vms("vm")
    status = pool.migrate("vm", targetNode=pool.nodes[2]).ends("Succeeded")
    assert (status["backend"], status["targetNodeName"]) == ("KubeVirt", pool.nodes[2])
    assert pool.migrate("vm", targetNode=pool.nodes[2]).ends("Succeeded")["reason"] == "NotNeeded"
    assert pool.kubevirt_node("vm") == pool.nodes[2]

    # The instance still shows the success of the first migration.
    pool.lab.kubevirt_migrations.fail(pool.namespace, "vm", "send")
    status = pool.migrate("vm", retries=0).ends("Failed")
    assert (status["reason"], pool.kubevirt_node("vm")) == ("TransferFailed", pool.nodes[2])
    assert "the stream was closed" in status["message"]


def test_requests_and_replies_fit_kubevirts_api(pool):
    swagger = json.loads(need_upstream("migration/kubevirt/swagger.json").read_text())
    for definition in swagger["definitions"].values():
        if "properties" in definition:
            definition["additionalProperties"] = False
    pool.add_kubevirt_vms("vm")
    pool.migrate("vm", targetNode=pool.nodes[1]).ends("Succeeded")

    [request] = pool.api.list(VMIM, pool.namespace)
    schema = {"$ref": "#/definitions/v1.VirtualMachineInstanceMigration"}
    validator = jsonschema.Draft4Validator(schema | {"definitions": swagger["definitions"]})
    validator.validate(request)


def test_a_cancel_aborts_unless_it_comes_too_late(pool):
    phases = {"early": "Scheduling", "sending": "Running", "late": "Running"}
    pool.add_kubevirt_vms(*phases)
    pool.lab.kubevirt_migrations.fail(pool.namespace, "late", "abort")
    for name, phase in phases.items():
        hold(pool, phase, name)
    requests = {name: pool.migrate(name) for name in phases}
    for name, phase in phases.items():
        requests[name].reaches(phase)
        requests[name].cancel()

    for name in ("early", "sending"):
        requests[name].ends("Cancelled")
        assert pool.kubevirt_node(name) == pool.nodes[0]
    requests["late"].reports("Stopping")
    hold(pool, None, "late")
    assert requests["late"].ends("Succeeded")["targetNodeName"] == pool.kubevirt_node("late")
    eventually(lambda: pool.api.list(VMIM, pool.namespace) == [])


def test_refusals_and_a_crash_have_reasons(pool):
    pool.add_kubevirt_vms("busy", "twin", "vm")
    pool.add_kubevirt_vms("gpu", **GPU)
    pool.add_vms("twin")
    hold(pool, "Scheduling", "busy")
    (first := pool.migrate("busy")).reaches("Scheduling")
    refused = {
        "VMBusy": pool.migrate("busy"),
        "NotMigratable": pool.migrate("gpu"),
        "AmbiguousVM": pool.migrate("twin"),
        "NodeNotFound": pool.migrate("vm", targetNode="nowhere"),
    }
    for reason, request in refused.items():
        assert request.ends("Failed")["reason"] == reason
    assert pool.migrate("twin", backend="KubeVirt").ends("Succeeded")["backend"] == "KubeVirt"

    pool.api.delete(VMI, pool.namespace, "busy")
    assert first.ends("Failed")["reason"] == "VMStopped"


def test_a_terminated_run_finds_its_request_again(pool):
    pool.add_kubevirt_vms("vm")
    hold(pool, "Running", "vm")
    (request := pool.migrate("vm")).reaches("Running")
    request.terminate()
    hold(pool, None, "vm")

    assert request.ends("Succeeded")["targetNodeName"] == pool.kubevirt_node("vm")
    assert len(pool.api.list(VMIM, pool.namespace)) == 1

"""A Machine's life on the simulated Prism Central."""

import base64
import json

import pytest

from tests.support.files import example
from tests.support.machines import Machine, NutanixMachine, unique
from tests.support.waiting import eventually
from wherry_lab.api import Resource
from wherry_lab.base import dig
from wherry_lab.kinds import NODE, POD, SECRET
from wherry_lab.parts.nutanix.inventory import ext_id
from wherry_lab.parts.nutanix.part import MACHINE

BUDGET = Resource("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets")
PREFIX = "machine.openshift.io/"
T4 = {"type": "Name", "name": "Tesla T4"}


def named(name):
    return {"type": "name", "name": name}


def said(machine, words):
    return any(words in f"{event['reason']} {event['message']}" for event in machine.events())


@pytest.fixture
def home(lab, namespace):
    lab.nutanix.add_secrets(namespace)
    return namespace


def test_the_example_becomes_a_linked_node(lab):
    machine = Machine(lab, MACHINE, example("nutanix-machine.yaml"))
    machine.reaches("Running")
    obj, (vm,) = machine.obj, lab.nutanix.vms(machine.name)
    node = lab.api.get(NODE, None, machine.name)

    assert obj["spec"]["providerID"] == node["spec"]["providerID"] == f"nutanix://{vm['extId']}"
    assert obj["status"]["nodeRef"]["uid"] == node["metadata"]["uid"]
    assert "node-role.kubernetes.io/worker" in node["metadata"]["labels"]
    labels = obj["metadata"]["labels"]
    places = [labels[PREFIX + name] for name in ("region", "zone", "instance-type")]
    assert places == ["Unnamed", "pe1", "AHV"]
    assert obj["metadata"]["annotations"][f"{PREFIX}instance-power-state"] == "ON"
    types = [address["type"] for address in obj["status"]["addresses"]]
    assert types == ["InternalIP", "InternalDNS", "Hostname"]
    provider = {one["type"]: one["status"] for one in obj["status"]["providerStatus"]["conditions"]}
    assert provider["MachineCreation"] == provider["MachineInstanceReady"] == "True"
    assert vm["categories"] == [{"extId": ext_id("kubernetes-io-cluster-lab=owned")}]
    script = vm["guestCustomization"]["config"]["cloudInitScript"]["value"]
    ignition = json.loads(base64.b64decode(script))
    assert ignition["kernelArguments"] == {"shouldExist": ["quiet"]}
    assert ignition["storage"]["files"][0]["contents"]["source"] == f"data:,{machine.name}"

    machine.delete().is_gone()
    assert not lab.nutanix.vms(machine.name)
    assert lab.api.get(NODE, None, machine.name) is None


def test_every_field_reaches_the_vm(lab, home):
    lab.nutanix.misbehave(versions=["v4.0", "v4.2"], stale_etags=2)
    storage = {"diskMode": "Flash", "storageContainer": {"type": "uuid", "uuid": ext_id("fast")}}
    cdrom = {"deviceType": "CDRom", "adapterType": "SATA", "deviceIndex": 2}
    full = NutanixMachine(
        lab,
        home,
        bootType="SecureBoot",
        image={"type": "uuid", "uuid": ext_id("rhcos")},
        project=named("ops"),
        gpus=[T4],
        subnets=[named("machines"), named("overlay")],
        categories=[{"key": "app", "value": value} for value in ("web", "db")],
        dataDisks=[
            {"diskSize": "1.5Gi", "storageConfig": storage},
            {"diskSize": "1Gi", "dataSource": named("Bob's tools"), "deviceProperties": cdrom},
        ],
    )
    placed = NutanixMachine(lab, home, failureDomain={"name": "rack-2"}, project={"type": ""})
    vm = full.ready().vm
    assert (vm["powerState"], vm["machineType"]) == ("ON", "Q35")
    assert vm["project"] == {"extId": ext_id("ops")}
    assert (len(vm["categories"]), len(vm["nics"]), vm["gpus"][0]["deviceId"]) == (3, 2, 7864)
    assert vm["disks"][1]["diskAddress"] == {"busType": "SCSI", "index": 1}
    assert vm["disks"][1]["backingInfo"]["diskSizeBytes"] == 1536 << 20
    assert vm["cdRoms"][0]["diskAddress"] == {"busType": "SATA", "index": 2}
    assert len(full.status["addresses"]) == 3, "both NICs report one address"
    subnet = placed.ready().vm["nics"][0]["networkInfo"]["subnet"]["extId"]
    assert subnet == ext_id("Rack 2/machines")
    assert placed.obj["metadata"]["labels"][f"{PREFIX}zone"] == "Rack-2"

    placed.patch(spec={"providerSpec": {"value": {"failureDomain": {"name": "gone"}}}})
    eventually(lambda: said(placed, "SpecChangeIgnored"))
    lab.api.delete(SECRET, home, "nutanix-credentials")
    for machine in (full.delete(), placed.delete()):
        machine.is_gone()
        assert not machine.vms()


def test_what_cannot_be_made_fails_with_its_cause_and_others_are_left_alone(lab, home):
    cases = {
        "memorySize: must be at least 2Gi": {"memorySize": "1Gi"},
        "no image nope": {"image": named("nope")},
        "named twin": {"image": named("twin")},
        f"no image {ext_id('nope')}": {"image": {"type": "uuid", "uuid": ext_id("nope")}},
        "no cluster Unnamed": {"cluster": named("Unnamed")},
        "no failure domain": {"failureDomain": {"name": "nope"}},
        "no category app=nope": {"categories": [{"key": "app", "value": "nope"}]},
        "v4.2": {"project": named("ops")},
    }
    aws = NutanixMachine(lab, home, kind="AWSMachineProviderConfig")
    greedy = NutanixMachine(lab, home, gpus=[T4, T4])
    failed = {words: NutanixMachine(lab, home, **changes) for words, changes in cases.items()}
    for words, machine in failed.items():
        status = machine.reaches("Failed")
        assert words in status["errorMessage"]
        assert status["errorReason"] == "InvalidConfiguration"
    eventually(lambda: said(greedy, "too few unused GPUs"))
    assert "finalizers" not in aws.obj["metadata"]
    assert not aws.status
    for machine in [one.delete() for one in (aws, greedy, *failed.values())]:
        machine.is_gone()
        assert not machine.vms()


def test_deletion_waits_for_hooks_budgets_and_volumes_in_turn(lab, home):
    hook = [{"name": "backup", "owner": "storage-team"}]
    taint = {"key": "only-for", "value": home, "effect": "NoSchedule"}
    spec = {"lifecycleHooks": {"preDrain": hook, "preTerminate": hook}, "taints": [taint]}
    machine = NutanixMachine(lab, home, spec=spec, joins=True).ready("Running")
    pod = {"nodeName": machine.name, "containers": [{"name": "app", "image": "app"}]}
    meta = {"namespace": home, "name": "app", "labels": {"app": "app"}}
    eventually(lambda: lab.api.create(POD, {"metadata": meta, "spec": pod}))
    budget = {"minAvailable": 1, "selector": {"matchLabels": meta["labels"]}}
    lab.api.create(BUDGET, {"metadata": meta, "spec": budget})
    eventually(lambda: dig(lab.api.get(BUDGET, home, "app"), "status", "currentHealthy") == 1)
    attached = {"volumesAttached": [{"name": "data", "devicePath": ""}]}
    lab.api.patch(NODE, None, machine.name, {"status": attached}, "status")

    def node():
        return lab.api.get(NODE, None, machine.name)

    machine.delete()
    eventually(lambda: said(machine, "DrainBlocked"))
    assert machine.status["phase"] == "Deleting"
    assert machine.condition("Drainable")["reason"] == "HookPresent"
    assert not node()["spec"].get("unschedulable")

    machine.patch(spec={"lifecycleHooks": {"preDrain": None}})
    eventually(lambda: "disruption budget" in machine.condition("Drained").get("message", ""))
    assert node()["spec"]["unschedulable"]
    assert "deletionTimestamp" not in lab.api.get(POD, home, "app")["metadata"]

    lab.api.delete(BUDGET, home, "app")
    eventually(lambda: machine.condition("Drained")["status"] == "True")
    assert lab.api.get(POD, home, "app") is None
    machine.patch(spec={"lifecycleHooks": None})
    eventually(lambda: said(machine, "volumes to detach"))
    assert machine.vm["powerState"] == "ON"

    lab.api.patch(NODE, None, machine.name, {"status": {"volumesAttached": None}}, "status")
    machine.is_gone()
    assert (machine.vms(), node()) == ([], None)


def test_a_pod_that_a_webhook_keeps_does_not_shield_the_others(lab, home):
    machine = NutanixMachine(lab, home, joins=True).ready("Running")
    pod = {"nodeName": machine.name, "containers": [{"name": "app", "image": "app"}]}
    for name in ("a-vm", "b-app"):
        meta = {"namespace": home, "name": name}
        eventually(lambda meta=meta: lab.api.create(POD, {"metadata": meta, "spec": pod}))
    lab.kubelet.refuse_eviction(home, "a-vm")
    machine.delete()
    eventually(lambda: "migrated first" in machine.condition("Drained").get("message", ""))
    eventually(lambda: lab.api.get(POD, home, "b-app") is None)
    lab.api.delete(POD, home, "a-vm")
    machine.is_gone()


def test_vms_are_known_by_id_and_a_missing_one_is_never_made_again(lab, home):
    names = [unique(stem) for stem in ("old", "twin")]
    crowd = lab.nutanix.add_vms(*(f"crowd-{index}" for index in range(110)))
    old_id, namesake = lab.nutanix.add_vms(*names)
    adopted = NutanixMachine(lab, home, names[0], {"providerID": f"nutanix://{old_id}"})
    twin = NutanixMachine(lab, home, names[1])
    own_id = twin.ready().status["providerStatus"]["vmUUID"]
    assert own_id != namesake
    assert adopted.ready().vm["extId"] == old_id
    copied = NutanixMachine(lab, home, spec={"providerID": f"nutanix://{old_id}"})
    copied.reaches("Failed")
    copied.delete().is_gone()

    lab.nutanix.tamper(old_id, on=False)
    lab.nutanix.remove_vms(own_id)
    assert twin.reaches("Failed")["errorMessage"] == "can't find created instance"
    assert twin.condition("InstanceExists")["reason"] == "InstanceMissing"
    eventually(lambda: said(adopted, f"ExternalDrift VM {old_id} is stopped"))
    eventually(lambda: "OFF" in adopted.obj["metadata"]["annotations"].values())
    assert adopted.vm["powerState"] == "OFF"

    for machine in (adopted.delete(), twin.delete()):
        machine.is_gone()
    assert (adopted.vms(), twin.vm["extId"]) == ([], namesake)
    lab.nutanix.remove_vms(namesake, *crowd)


def test_a_copied_reservation_does_not_lead_to_the_originals_vm(lab, home):
    original = NutanixMachine(lab, home).ready()
    vm_id = original.vm["extId"]
    lab.nutanix.tamper(vm_id, on=False)
    copy = NutanixMachine(lab, home, annotations=original.obj["metadata"]["annotations"]).ready()
    assert copy.vm["extId"] != vm_id
    copy.delete().is_gone()
    assert original.vm["powerState"] == "OFF"
    original.delete().is_gone()


@pytest.mark.slow
def test_control_planes_drain_in_turn_and_a_dead_node_holds_nothing_up(lab, home):
    role = {"metadata": {"labels": {"node-role.kubernetes.io/master": ""}}}
    first, second = both = [NutanixMachine(lab, home, spec=role, joins=True) for _ in range(2)]
    for machine in both:
        machine.reaches("Running")
    lab.api.patch(NODE, None, first.name, {"spec": {"unschedulable": True}})
    second.delete()
    eventually(lambda: first.name in second.condition("Drained").get("message", ""))
    assert not lab.api.get(NODE, None, second.name)["spec"].get("unschedulable")

    dead = {
        "conditions": [{"type": "Ready", "status": "Unknown"}],
        "volumesAttached": [{"name": "data", "devicePath": ""}],
    }
    lab.api.patch(NODE, None, first.name, {"status": dead}, "status")
    long_ago = {"status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"}
    passed = [{"type": type_} | long_ago for type_ in ("Drained", "Terminable")]
    first.patch("status", status={"conditions": passed}).delete().is_gone()
    assert said(first, "DetachTimedOut")
    second.is_gone()
    assert (first.vms(), second.vms()) == ([], [])


def test_nothing_is_made_while_cluster_api_is_authoritative(lab, home):
    machine = NutanixMachine(lab, home, spec={"authoritativeAPI": "ClusterAPI"})
    eventually(lambda: machine.condition("Paused").get("status") == "True")
    assert not machine.vms()
    for named_api in ("Migrating", "MachineAPI"):
        machine.patch("status", status={"authoritativeAPI": named_api})
    assert machine.ready().condition("Paused")["reason"] == "AuthoritativeAPIMachineAPI"
    machine.delete().is_gone()

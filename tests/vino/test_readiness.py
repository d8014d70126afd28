"""Ready means ready, and until then status says what is missing."""

import itertools

import pytest

from tests.support.objects import conditions, holds
from tests.support.runs import on_run
from tests.support.vino import from_template, template
from tests.support.waiting import eventually
from wherry_lab.kinds import NAMESPACE, NODE, POD
from wherry_lab.parts.vino import DAEMON_SET, VINO


def pod_on(pool, node):
    return next(name for name, pod in pool.pods().items() if pod["spec"].get("nodeName") == node)


def test_status_names_the_node_the_pod_and_the_cause_and_follows_a_crash(pool):
    good, bad = pool.nodes
    pool.lab.kubelet.misbehave(bad, "pull")
    pool.apply()
    vino = pool.reaches("Reconciling", "1 of 2", "ImagePullBackOff")
    assert f"pod {pod_on(pool, bad)} on {bad}" in vino["status"]["message"]
    assert good not in vino["status"]["message"]
    assert vino["status"]["configMapReady"] and "daemonSetReady" not in vino["status"]

    pool.lab.kubelet.misbehave(bad, None)
    workflow_id = pool.ready()["status"]["workflowId"]
    on_run(pool.lab, workflow_id, lambda run: run.result())
    pool.lab.kubelet.misbehave(good, "crash")
    assert not holds(pool.reaches("Reconciling", good, "CrashLoopBackOff", "exit code 1"), "Ready")
    pool.lab.kubelet.misbehave(good, None)
    pool.ready()


def test_old_pods_do_not_make_a_new_generation_ready(pool):
    # With a surge the old pods stay ready throughout, which satisfied upstream's check.
    surge = {"rollingUpdate": {"maxSurge": 2, "maxUnavailable": 0}}
    pool.put_template(template(updateStrategy=surge))
    pool.apply(**from_template())
    pool.ready()
    for node in pool.nodes:
        pool.lab.kubelet.misbehave(node, "slow")
    pool.apply(**from_template(), configuration={"cpuExclude": "1"})
    pool.reaches("Reconciling", "0 of 2", "ContainerCreating")
    assert sum(holds(pod, "Ready") for pod in pool.pods().values()) == 2


def test_on_delete_names_the_pods_to_delete(pool):
    pool.put_template(template(updateStrategy={"type": "OnDelete"}))
    pool.apply(**from_template())
    pool.ready()
    pool.apply(**from_template(), configuration={"cpuExclude": "1"})
    old = list(pool.pods())
    pool.reaches("Stalled", "OnDelete", *old)
    for name in old:
        pool.api.delete(POD, pool.namespace, name)
    pool.ready()


def test_a_selector_without_nodes_is_named_and_a_new_node_is_noticed(pool):
    pool.apply(nodeSelector={"matchLabels": {"rack": pool.namespace}})
    vino = pool.reaches("Stalled", f"no node matches the selector rack={pool.namespace}")
    assert conditions(vino)["Ready"]["reason"] == "ReconciliationFailed"
    assert vino["status"]["message"].startswith("Could not reconcile Daemonset: ")
    for count, node in enumerate(pool.nodes, 1):
        pool.api.patch(NODE, None, node, {"metadata": {"labels": {"rack": pool.namespace}}})
        pool.ready(f"{count} of {count}")


def test_tainted_nodes_are_named(pool):
    for node in pool.nodes:
        taints = [{"key": "reserved", "effect": "NoSchedule"}]
        pool.api.patch(NODE, None, node, {"spec": {"taints": taints}})
    pool.apply()
    pool.reaches("Stalled", "no selected node may run", *pool.nodes)
    pool.add_node()
    pool.ready("1 of 1", f"{pool.nodes[0]} is left out by its taint reserved")


def test_pod_securitys_refusal_is_passed_on(pool):
    enforce = {"pod-security.kubernetes.io/enforce": "baseline"}
    pool.api.patch(NAMESPACE, None, pool.namespace, {"metadata": {"labels": enforce}})
    pool.apply()
    pool.reaches("Reconciling", f"{pool.nodes[0]} has no pod", "violates PodSecurity")


def test_a_late_pod_stalls_the_vino_but_the_wait_goes_on(pool):
    pool.lab.kubelet.misbehave(pool.nodes[0], "slow")
    pool.apply(readyTimeoutSeconds=1)
    pool.reaches("Stalled", "not ready after 1 s", pool.nodes[0])
    pool.lab.kubelet.misbehave(pool.nodes[0], None)
    pool.ready()


def test_a_wait_holds_up_no_other_vino_no_edit_and_no_deletion(pool):
    slow, local_first = pool.nodes
    pool.lab.kubelet.misbehave(slow, "slow")
    for name in ("edited", "deleted"):
        pool.apply(name)
    for name in ("edited", "deleted"):
        pool.reaches("Reconciling", "ContainerCreating", name=name)
    elsewhere = {"matchLabels": {"kubernetes.io/hostname": local_first}}
    for name in ("other", "edited"):
        pool.apply(name, nodeSelector=elsewhere)
    pool.delete("deleted")
    for name in ("other", "edited"):
        pool.ready("1 of 1", name=name)
    assert pool.daemon_set("deleted") is None


def test_a_template_is_awaited_and_each_fault_in_it_is_named(pool):
    pool.apply(**from_template())
    vino = pool.reaches("Stalled", f"{pool.namespace}/template does not exist")
    assert vino["status"]["configMapReady"] and pool.daemon_set() is None
    pool.put_template("x", key="other")
    pool.reaches("Stalled", "has no key 'template'")
    pool.put_template("spec: [")
    pool.reaches("Stalled", "not valid YAML")
    pool.put_template(template())
    pool.ready()
    pool.put_template(template(minReadySecond=5))
    pool.reaches("Stalled", 'unknown field "spec.minReadySecond"')
    assert pool.daemon_set()["metadata"]["generation"] == 1


@pytest.mark.parametrize(
    ("reference", "words"),
    [
        ({"namespace": "default"}, "has a namespace but no name"),
        ({"namespace": "default", "name": "x"}, "WHERRY_SHARED_NAMESPACES"),
    ],
)
def test_a_bad_reference_does_not_select_the_built_in_daemon_set(pool, reference, words):
    pool.apply(daemonSetOptions={"namespacedName": reference})
    pool.reaches("Stalled", words)
    assert pool.daemon_set() is None
    pool.delete()


def test_a_refused_status_write_is_repeated(pool):
    policy = {
        "matchConstraints": {
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": pool.namespace}},
            "resourceRules": [
                {
                    "apiGroups": [VINO.group],
                    "apiVersions": ["*"],
                    "operations": ["UPDATE"],
                    "resources": ["vinoes/status"],
                }
            ],
        },
        "validations": [{"expression": "false"}],
    }
    binding = {"policyName": pool.namespace, "validationActions": ["Deny"]}
    group = "/apis/admissionregistration.k8s.io/v1"
    rules = {
        f"{group}/validatingadmissionpolicies": policy,
        f"{group}/validatingadmissionpolicybindings": binding,
    }
    for path, spec in rules.items():
        pool.api.call("POST", path, {"metadata": {"name": pool.namespace}, "spec": spec})
    log, edits = pool.lab.process("worker").log, itertools.count(600)

    def refused():
        # A new policy takes a moment to apply, so keep giving cause for a write.
        pool.apply(readyTimeoutSeconds=next(edits))
        return f"Vino {pool.namespace}/vino was refused" in log.read_text()

    eventually(refused)
    for path in rules:
        pool.api.call("DELETE", f"{path}/{pool.namespace}")
    pool.ready()


@pytest.mark.slow
def test_what_happens_while_worker_and_starter_are_dead_is_caught_up(pool):
    pool.apply("drifts")
    pool.ready(name="drifts")
    pool.lab.kubelet.misbehave(pool.nodes[0], "slow")
    for name in ("waits", "goes", "terminated"):
        pool.apply(name)
        vino = pool.reaches("Reconciling", "ContainerCreating", name=name)
    for name in ("worker", "starter"):
        pool.lab.process(name).kill()
    on_run(pool.lab, vino["status"]["workflowId"], lambda run: run.terminate())
    pool.api.delete(DAEMON_SET, pool.namespace, "drifts")
    pool.api.delete(VINO, pool.namespace, "goes")
    pool.lab.kubelet.misbehave(pool.nodes[0], None)
    pool.lab.start("worker", "starter")
    eventually(lambda: pool.daemon_set("drifts") and not pool.vino("goes"))
    for name in ("waits", "drifts", "terminated"):
        pool.ready(name=name)

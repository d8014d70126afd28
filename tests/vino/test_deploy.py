"""What is deployed, and that edits and repairs reach it."""

import pytest
import yaml

from tests.support.files import EXAMPLES
from tests.support.needs import need_upstream
from tests.support.objects import conditions, events
from tests.support.runs import on_run, reconfigured
from tests.support.vino import from_template, template
from tests.support.waiting import eventually
from wherry_lab.kinds import CONFIG_MAP
from wherry_lab.parts.vino import DAEMON_SET, VINO


def reasons(pool):
    return {event["reason"]: event for event in events(pool.lab, pool.namespace, "vino")}


def images(pool):
    return [pod["spec"]["containers"][0]["image"] for pod in pool.pods().values()]


def nodes_with_pods(pool):
    return {pod["spec"].get("nodeName") for pod in pool.pods().values()}


def test_the_built_in_daemon_set_runs_on_the_selected_nodes(pool):
    pool.apply(configuration={"cpuExclude": "0-4"})
    vino = pool.ready("2 of 2")
    assert vino["metadata"]["finalizers"] == ["vino.airshipit.org"]
    assert conditions(vino)["Ready"]["reason"] == "ReconciliationSucceeded"
    assert vino["status"]["configMapReady"] is vino["status"]["daemonSetReady"] is True
    assert sorted(pod["spec"]["nodeName"] for pod in pool.pods().values()) == pool.nodes
    passed_on = yaml.safe_load(pool.config_map()["data"]["vino-spec"])
    assert passed_on == vino["spec"]

    pod = pool.pod_spec()
    (container,) = pod["containers"]
    assert pod["hostNetwork"] and pod["hostPID"] and container["securityContext"]["privileged"]
    assert container["image"] == "quay.io/teoyaomiqui/libvirt"
    mount = {"name": "vino-spec", "mountPath": "/vino/spec", "subPath": "vino-spec"}
    assert mount | {"readOnly": True} in container["volumeMounts"]
    paths = {v["name"]: v["hostPath"]["path"] for v in pod["volumes"] if "hostPath" in v}
    assert paths["var-lib-libvirt-images"] == "/var/lib/libvirt/images"
    assert reasons(pool)["UntrustedImage"]["type"] == "Warning"

    done = on_run(pool.lab, vino["status"]["workflowId"], lambda run: run.result())
    assert (done["outcome"], done["readyNodes"]) == ("Ready", 2)
    assert pool.daemon_set()["metadata"]["generation"] == 1


def test_edits_to_the_spec_and_the_template_roll_the_pods(pool):
    pool.put_template(template())
    pool.apply(**from_template())
    pool.ready()
    first = pool.pods().keys()
    pool.apply(**from_template(), configuration={"cpuExclude": "7"})
    pool.ready()
    assert not first & pool.pods().keys()
    assert "cpuExclude: '7'" in pool.config_map()["data"]["vino-spec"]

    # With other labels too, though a DaemonSet's selector cannot change.
    uid = pool.daemon_set()["metadata"]["uid"]
    pool.put_template(template("example.com/libvirt:2", selector={"matchLabels": {"app": "new"}}))
    eventually(lambda: images(pool) == ["example.com/libvirt:2"] * 2)
    assert pool.daemon_set()["metadata"]["uid"] == uid
    assert "UntrustedImage" not in reasons(pool)


def test_edited_and_deleted_objects_are_repaired(pool):
    pool.apply()
    pool.ready()
    pod, data = pool.pod_spec(), pool.config_map()["data"]
    added = {"template": {"spec": {"hostPID": False, "priorityClassName": "stranger"}}}
    pool.api.patch(DAEMON_SET, pool.namespace, "vino", {"spec": added})
    eventually(lambda: pool.pod_spec() == pod)
    edit = {"metadata": {"labels": None}, "data": {"vino-spec": "{}", "more": "x"}}
    pool.api.patch(CONFIG_MAP, pool.namespace, "vino", edit)
    eventually(lambda: pool.config_map()["data"] == data)
    pool.api.delete(CONFIG_MAP, pool.namespace, "vino")
    eventually(pool.config_map)
    pool.api.delete(DAEMON_SET, pool.namespace, "vino")
    eventually(lambda: pool.pod_spec() == pod)


def test_rollout_restart_is_not_undone(pool):
    pool.apply()
    pool.ready()
    pool.lab.kubelet.misbehave(pool.nodes[0], "slow")
    pool.lab.kubectl("rollout", "restart", "-n", pool.namespace, "daemonset/vino")
    pool.reaches("Reconciling", "ContainerCreating")
    assert pool.daemon_set()["metadata"]["generation"] == 2


def test_images_apply_to_a_template_or_are_listed_as_ignored(pool):
    pool.put_template(template())
    pool.apply(**from_template(libvirtImage="example.com/mine", sushyImage="example.com/sushy"))
    assert pool.ready()["status"]["ignoredFields"] == ["daemonSetOptions.sushyImage"]
    assert pool.pod_spec()["containers"][0]["image"] == "example.com/mine"


def test_no_selector_means_every_node(pool):
    pool.api.apply(VINO, pool.metadata("vino"))
    eventually(lambda: nodes_with_pods(pool) >= {*pool.nodes, "worker-1"})


@pytest.mark.parametrize(
    "files",
    [
        ["2021-01/vino_cr.yaml"],
        ["2021-01/vino_cr_daemonset_template.yaml", "2021-01/daemonset_template.yaml"],
    ],
)
def test_upstreams_older_samples_get_libvirt(pool, files):
    texts = [need_upstream(f"migration/vino/{file}").read_text() for file in files]
    text = "\n---\n".join(texts).replace("namespace: default", f"namespace: {pool.namespace}")
    pool.lab.kubectl("apply", "-n", pool.namespace, "-f", "-", stdin=text)
    sample = yaml.safe_load(texts[0])
    name = sample["metadata"]["name"]
    status = pool.ready(name=name)["status"]
    assert status["readyNodes"] == status["desiredNodes"] > 0

    passed_on = pool.config_map(name)["data"]["vino-spec"]
    assert yaml.safe_load(passed_on).get("networks") == sample["spec"].get("networks")
    assert status["ignoredFields"] == ["configuration.redfishCredentialSecret"]


def test_the_older_schemas_single_objects_are_passed_on(pool):
    network = {"name": "one", "routes": {"to": "10.0.0.0/24", "via": "10.0.0.1"}}
    node = {"name": "worker", "count": 3, "diskDrives": {"name": "root"}}
    pool.apply(networks=network, nodes=[node | {"vncPassword": "hunter2"}])
    passed_on = yaml.safe_load(eventually(pool.config_map)["data"]["vino-spec"])
    assert (passed_on["networks"], passed_on["nodes"]) == (network, [node])


def test_the_example_applies_unchanged(lab):
    file = str(EXAMPLES / "vino.yaml")
    lab.kubectl("apply", "-f", file)
    lab.kubectl("wait", "--for=condition=Ready", "--timeout=120s", "-f", file)
    assert lab.api.get(VINO, "default", "vino")["status"]["readyNodes"] == 2
    lab.kubectl("delete", "--timeout=120s", "-f", file)


@pytest.mark.slow
def test_the_operator_can_change_the_default_image(pool):
    with reconfigured(pool.lab, "worker", vino_image="example.com/trusted"):
        pool.apply()
        pool.ready()
        assert pool.pod_spec()["containers"][0]["image"] == "example.com/trusted"
        assert "UntrustedImage" not in reasons(pool)

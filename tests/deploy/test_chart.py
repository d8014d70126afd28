"""The chart, with the real helm and on the real API server. No pod of it runs."""

import os
import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path
from unittest import mock

import pytest
import yaml

from starter.watcher.enabled import enabled_features, enabled_triggers
from tests.support.chart import CHART, helm
from tests.support.files import ROOT
from tests.support.needs import need_commit
from tests.support.release import RELEASE
from tests.support.runs import wherry
from tests.support.waiting import eventually
from wherry.features import FEATURES, policies, rbac
from wherry.settings import Settings
from wherry_lab.base import LabError, wait_for
from wherry_lab.kinds import NAMESPACE, NETWORK_POLICY, POD, SECRET
from wherry_lab.lab import Lab

REQUIRED = ("--set", "image.repository=example.com/wherry,temporal.address=temporal.example:7233")
LIFECYCLES = [f"lifecycles.{one.name}=true" for one in FEATURES if one.kinds]
ALL_ON = ("--set", ",".join([*LIFECYCLES, "imports.jobs=true"]))


def render(*args, chart=CHART):
    done = helm("template", "wherry", chart, "-n", "ops", *REQUIRED, *args)
    assert done.returncode == 0, done.stderr
    return by_name(filter(None, yaml.safe_load_all(done.stdout)))


def by_name(manifests):
    return {(one["kind"], one["metadata"]["name"]): one for one in manifests}


def environment(workload):
    (container,) = workload["spec"]["template"]["spec"]["containers"]
    return {one["name"]: one.get("value") or one["valueFrom"] for one in container["env"]}


def settings_of(workload):
    ours = {name: value for name, value in environment(workload).items() if "WHERRY_" in name}
    with mock.patch.dict(os.environ, ours):
        return Settings()


@pytest.mark.parametrize(
    ("command", "file"), [("crds", "crds/crds.yaml"), ("rbac --policy", "rbac.yaml")]
)
def test_the_generated_files_have_not_drifted(command, file):
    same = wherry(*command.split()).stdout == (CHART / file).read_text()
    assert same, f"deploy/wherry/{file} is out of date; run `make chart`"


def test_every_watched_kind_belongs_to_a_lifecycle_that_may_watch_it():
    covered = []
    for one in (one for one in FEATURES if one.kinds):
        settings = Settings(kinds=one.name)
        assert enabled_features(settings) == [one]
        for route in enabled_triggers(settings):
            covered.append(id(route))
            for kind in (route.kind, *(related.selection.kind for related in route.related)):
                assert "list watch" in one.rules("starter")[kind.resource]
    assert sorted(covered) == sorted(map(id, enabled_triggers(Settings(kinds="all"))))


def test_the_chart_grants_what_the_lab_runs_under():
    granted = {k: v for k, v in render(*ALL_ON).items() if re.search("Role|Account", k[0])}
    assert granted == by_name(rbac("ops"))


def test_the_policy_for_target_namespaces_is_installed_where_the_cluster_has_that_kind():
    served = "--api-versions=admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy"
    wanted = by_name(policies())
    assert wanted.items() <= render(served).items()
    assert not wanted.keys() & render().keys()
    assert not wanted.keys() & render(served, "--set", "imports.admissionPolicy=false").keys()


def test_a_lifecycle_that_is_off_has_no_rights_and_no_watch():
    chart = render("--set", "lifecycles.migration=false")
    roles = {name for kind, name in chart if "Role" in kind}
    assert roles == {"wherry-worker-import", "wherry-starter-import"}
    assert environment(chart["Deployment", "wherry-starter"])["WHERRY_KINDS"] == "import"


def test_the_variables_are_settings_and_the_credentials_are_mounted():
    secrets = "temporal.apiKeySecret=key,temporal.tls.caSecret=ca,temporal.tls.clientSecret=me"
    chart = render("--set", f"{secrets},env.WHERRY_SPOOL_LIMIT=5000000000")
    worker = chart["StatefulSet", "wherry-worker"]
    env, pod = environment(worker), worker["spec"]["template"]["spec"]
    settings = settings_of(worker)
    assert (settings.spool_limit, settings.system_namespace) == (5000000000, "ops")
    assert settings.disk_url == "http://$(POD_NAME).wherry-worker.ops.svc:8080"
    assert env["TEMPORAL_API_KEY"]["secretKeyRef"] == {"name": "key", "key": "apiKey"}
    mounts = {one["mountPath"]: one["name"] for one in pod["containers"][0]["volumeMounts"]}
    volumes = {one["name"]: one.get("secret") for one in pod["volumes"]}
    for variable, secret in (("SERVER_CA_CERT", "ca"), ("CLIENT_CERT", "me"), ("CLIENT_KEY", "me")):
        folder = str(Path(env[f"TEMPORAL_TLS_{variable}_PATH"]).parent)
        assert volumes[mounts[folder]] == {"secretName": secret}


def test_the_conversion_pods_values_are_settings():
    values = "imports.conversionPod.image=v2v:1,imports.conversionPod.virtioWin.claimName=drivers"
    settings = settings_of(render("--set", values)["StatefulSet", "wherry-worker"])
    options = settings.conversion_pod
    assert (settings.conversion_image, options.packages) == ("v2v:1", None)
    assert options.virtio_win.claim_name == "drivers"


def test_each_pod_can_be_placed_and_the_workers_have_a_disruption_budget(tmp_path):
    placing = {
        "affinity": {"podAntiAffinity": {}},
        "tolerations": [{"key": "infra", "operator": "Exists"}],
        "priorityClassName": "high",
    }
    more = {"podAnnotations": {"a": "b"}, "extraVolumes": [{"name": "ca", "emptyDir": {}}]}
    more |= {"extraVolumeMounts": [{"name": "ca", "mountPath": "/ca"}]}
    values = {"worker": placing | more | {"disruptionBudget": {"maxUnavailable": 0}}}
    values |= {"starter": placing | more, "imports": {"transferPod": placing}}
    (tmp_path / "values.yaml").write_text(yaml.safe_dump(values))
    chart = render("-f", tmp_path / "values.yaml")
    worker = chart["StatefulSet", "wherry-worker"]
    for workload in (worker, chart["Deployment", "wherry-starter"]):
        pod = workload["spec"]["template"]
        assert placing.items() <= pod["spec"].items()
        assert pod["metadata"]["annotations"] == more["podAnnotations"]
        assert more["extraVolumes"][0] in pod["spec"]["volumes"]
        assert more["extraVolumeMounts"][0] in pod["spec"]["containers"][0]["volumeMounts"]
    assert placing.items() <= settings_of(worker).transfer_pod.model_dump(by_alias=True).items()
    assert settings_of(worker).transfer_image == pod["spec"]["containers"][0]["image"]
    budget = chart["PodDisruptionBudget", "wherry-worker"]["spec"]
    assert (budget["maxUnavailable"], budget["selector"]) == (0, worker["spec"]["selector"])


def test_openshift_may_choose_the_transfer_pods_user():
    chart = render("--set", "imports.transferPod.securityContext.runAsUser=null")
    options = settings_of(chart["StatefulSet", "wherry-worker"]).transfer_pod
    assert options.security_context == {"runAsUser": None}


@pytest.mark.parametrize(("scratch", "limit"), [("", 0), ("2Gi", 2 << 30)])
def test_a_worker_without_a_spool_has_no_claim_and_transfers_directly(scratch, limit):
    chart = render("--set", f"worker.spool.enabled=false,worker.spool.scratch={scratch}")
    settings = settings_of(worker := chart["StatefulSet", "wherry-worker"])
    assert "volumeClaimTemplates" not in worker["spec"]
    assert (settings.default_transfer, settings.spool_limit) == ("Direct", limit)


def test_the_values_of_the_release_can_be_reused(tmp_path):
    # `helm upgrade --reuse-values` puts them in the place of the new defaults.
    shown = ["git", "-C", ROOT, "show", f"{need_commit(RELEASE)}:deploy/wherry/values.yaml"]
    chart = shutil.copytree(CHART, tmp_path / "chart")
    (chart / "values.yaml").write_bytes(subprocess.check_output(shown))
    worker = render(chart=chart)["StatefulSet", "wherry-worker"]
    assert worker["spec"]["volumeClaimTemplates"]
    assert settings_of(worker) == settings_of(render()["StatefulSet", "wherry-worker"])


def test_no_clients_means_nobody_and_not_everybody():
    policy = render("--set-json", "networkPolicy.diskClients=[]")["NetworkPolicy", "wherry"]
    assert [rule["ports"] for rule in policy["spec"]["ingress"]] == [[{"port": 9090}]]


def test_the_alerts_reach_the_prometheus_operator_unchanged():
    chart = render("--set", "metrics.alerts=true,metrics.podMonitor=true")
    assert chart["PrometheusRule", "wherry"]["spec"] == yaml.safe_load(
        (CHART / "alerts.yaml").read_text()
    )
    assert ("PodMonitor", "wherry") in chart


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("temporal.address=", "set temporal.address"),
        ("image.repository=", "set image.repository"),
        ("lifecycles.imports=true", "imports"),
        ("worker.spool.sise=4Ti", "sise"),
        ("worker.spool.size=4TB", "size"),
        ("starter.afinity.nodeAffinity.a=b", "afinity"),
        ("worker.resources.limit.memory=1Gi", "limit"),
        ("imports.defaultTransfer=direct", "defaultTransfer"),
        ("imports.defaultTransfer=Image,worker.spool.enabled=false", "needs worker.spool.enabled"),
        ("lifecycles.import=false,lifecycles.migration=false", "at least one"),
    ],
)
def test_a_mistake_in_the_values_is_named(change, words):
    done = helm("template", CHART, *REQUIRED, "--set", change)
    assert done.returncode != 0 and words in done.stderr


def assert_the_worker_is_confined(lab):
    def refusal(*args, stdin=None):
        worker = "--as=system:serviceaccount:wherry-system:wherry-worker"
        try:
            lab.kubectl(*args, worker, "--dry-run=server", stdin=stdin)
        except LabError as error:
            return str(error)
        return ""

    def creating(kind, **fields):
        metadata = {"name": "made", "labels": {"wherry.dev/transfer-pod": "wherry-system"}}
        manifest = kind.manifest({"metadata": metadata} | fields)
        return refusal("create", "-f", "-", stdin=yaml.safe_dump(manifest))

    lab.kubectl("create", "secret", "generic", "theirs")
    eventually(lambda: "only transfer pods" in refusal("delete", "secret", "theirs"))
    spec = {"automountServiceAccountToken": False, "containers": [{"name": "a", "image": "a"}]}
    assert creating(POD, spec=spec) == creating(SECRET) == ""
    assert "must be Opaque" in creating(SECRET, type="example.com/other")
    token = {"name": "token", "projected": {"sources": [{"serviceAccountToken": {"path": "t"}}]}}
    for more in ({"hostPID": True}, {"automountServiceAccountToken": True}, {"volumes": [token]}):
        assert "no access to its node" in creating(POD, spec=spec | more)
    policy = {"podSelector": {"matchLabels": {"wherry.dev/conversion": "a"}}}
    assert creating(NETWORK_POLICY, spec=policy) == ""
    for more in ({"podSelector": {}}, {"egress": [{}]}):
        assert "only cut a conversion pod off" in creating(NETWORK_POLICY, spec=policy | more)


def assert_the_worker_may_write_a_vinos_secrets(lab):
    worker = "--as=system:serviceaccount:wherry-system:wherry-worker"
    lab.kubectl("create", "secret", "generic", "hosts")
    lab.kubectl("label", "secret", "hosts", "vino.airshipit.org/cr-name=vino")

    def deletes(name):
        with suppress(LabError):
            return lab.kubectl("delete", "secret", name, worker, "--dry-run=server")

    eventually(lambda: deletes("hosts") and not deletes("theirs"))


@pytest.mark.slow
def test_it_installs_upgrades_and_uninstalls_under_restricted_pod_security():
    # A lab of its own, since the release replaces the lab's roles.
    with Lab.temporary("kubelet") as lab:
        for name in ("worker", "starter"):
            lab.process(name).kill()
        for command in ("rbac --policy", "crds"):
            lab.kubectl("delete", "-f", "-", stdin=wherry(*command.split()).stdout)
        levels = {f"pod-security.kubernetes.io/{m}": "restricted" for m in ("enforce", "warn")}
        lab.api.patch(NAMESPACE, None, "wherry-system", {"metadata": {"labels": levels}})
        release = ("wherry", CHART, "-n", "wherry-system", *REQUIRED)

        done = helm("install", *release, env=lab.env)
        assert done.returncode == 0 and "PodSecurity" not in done.stderr, done.stderr
        wait_for(lambda: lab.api.list(POD, "wherry-system"), "the starter's pod to be admitted")
        assert "ok      CRDs" in (report := wherry("doctor", env=lab.env).stdout), report
        assert "ok      permissions: the service accounts" in report
        assert_the_worker_is_confined(lab)
        with_vino = lab.env | {"WHERRY_KINDS": "vino"}
        assert "FAILED  permissions" in wherry("doctor", env=with_vino).stdout

        assert helm("upgrade", *release, *ALL_ON, env=lab.env).returncode == 0
        assert "ok      permissions" in wherry("doctor", env=with_vino).stdout
        assert_the_worker_may_write_a_vinos_secrets(lab)
        assert helm("uninstall", "wherry", "-n", "wherry-system", env=lab.env).returncode == 0
        assert "wherry" not in lab.kubectl("get", "clusterroles")
        assert "vinoes" in lab.kubectl("get", "crds")

"""Templates as people write them."""

import pytest
import yaml

from tests.support.needs import need_upstream
from tests.support.vino import template
from wherry.errors import Permanent
from wherry.resources.vino import VinoSpec
from wherry.vino.manifests import containers, daemon_set
from wherry.vino.template import parse_template

PLAIN = yaml.safe_dump(template())


def made_from(text):
    return daemon_set(parse_template(text, "it"), "vino", VinoSpec(), None)


@pytest.mark.parametrize(
    "text",
    [
        f"---\n{PLAIN}---\n",
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        PLAIN + "metadata:\n  name: other\n  creationTimestamp: 2021-01-01T00:00:00Z\n  labels:\n",
        PLAIN + "status:\n  numberReady: 3\n",
    ],
)
def test_other_spellings_give_the_same_daemon_set(text):
    assert made_from(text) == made_from(PLAIN)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "exactly one DaemonSet"),
        (f"{PLAIN}---\n{PLAIN}", "exactly one DaemonSet"),
        ("spec:\n\ttemplate: {}", "line 2"),
        ("&a [*a]", "not valid YAML"),
        (PLAIN.replace("DaemonSet", "Deployment"), "holds a Deployment"),
        ("spec: {template: {spec: {containers: []}}}", "spec.template.spec.containers"),
        (PLAIN.replace("app: libvirt", "app: 1"), "matchLabels.app"),
    ],
)
def test_a_malformed_template_is_explained(text, words):
    with pytest.raises(Permanent, match=words):
        made_from(text)


def test_only_what_is_missing_is_added():
    made = made_from("""
        spec:
          template:
            spec:
              nodeSelector: {overwritten: always}
              volumes: [{name: vino-spec, emptyDir: {}}]
              initContainers: [{name: init}]
              containers:
                - {name: own, volumeMounts: [{name: vino-spec, mountPath: /mine}]}
                - {name: bare}
    """)
    pod = made["spec"]["template"]["spec"]
    assert pod["volumes"] == [{"name": "vino-spec", "emptyDir": {}}]
    assert (pod["initContainers"], pod["nodeSelector"]) == ([{"name": "init"}], {})
    paths = [[mount["mountPath"] for mount in one["volumeMounts"]] for one in pod["containers"]]
    assert paths == [["/mine"], ["/vino/spec"]]
    assert made["spec"]["selector"] == {"matchLabels": {"vino-id": "vino"}}


def test_the_last_revisions_template_is_read():
    made = made_from(need_upstream("migration/vino/2021-07/daemonset-template.yaml").read_text())
    assert [one["name"] for one in containers(made)] == ["libvirt", "sushy", "vino-builder"]

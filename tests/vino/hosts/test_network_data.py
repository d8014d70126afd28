"""Network data templates. Helm, which embeds Go's engine and Sprig, says what they should give."""

import json

import pytest
import yaml

from tests.support.chart import helm
from tests.support.needs import upstream_documents
from tests.support.vino_hosts import network, vm_set
from wherry.vino.gotemplate.execute import Struct, render
from wherry.vino.gotemplate.parse import TemplateError, parse

_INTERFACE = {
    "Name": "eth0",
    "NetworkName": "one",
    "MTU": "1500",
    "MACAddress": "02:00:00:00:00:01",
    "IPAddress": "10.0.0.2",
    "NetMask": "255.0.0.0",
    "Options": {"b": "{{ .Text }}", "a": "1"},
}
_ROUTES = [{"Network": "0.0.0.0", "Netmask": "", "Gateway": "10.0.0.1"}]
VALUES = {
    "BuilderDomain": {"Interfaces": [_INTERFACE]},
    "Networks": [{"Name": "one", "Type": "ipv4", "DNSServers": ["10.0.0.53"], "Routes": _ROUTES}],
    "Text": "Some }} text",
    "Items": ["a", "b", "c"],
    "Empty": [],
}
TEMPLATES = [
    'a \n {{- .Text -}} \n b {{/* }} */}} {{- /* x */ -}} c {{ -3 }} {{ `}}` }}{{ "\\"}}" }}',
    "{{ range $i, $x := .Items }}{{ if $i }}, {{ end }}{{ $x | upper }}{{ len $.Items }}{{ end }}",
    "{{ range .Empty }}x{{ else }}none{{ end }} {{ with .Text }}{{ . | quote }}{{ end }}",
    '{{ range .Items }}{{ if eq . "x" "a" }}1{{ else if ne . "b" }}2{{ else }}3{{ end }}{{ end }}',
    '{{ $n := "" }}{{ range .Items }}{{ $n = . }}{{ $m := 1 }}{{ end }}{{ $n }}',
    "{{ $n := 1 }}{{ if true }}{{ $n := 2 }}{{ $n }}{{ end }}{{ $n }}",
    '{{ (index .Networks 0).Name }} {{ join "-" (list 1 "b") }} {{ "" | default "d" | lower }}',
    '{{ $d := dict "k" 1 }}{{ and (hasKey $d "k") (not .Empty) }} {{ or 0 $d.k }} {{ lt 1 2 }}',
]


def upstreams_template():
    (secret,) = upstream_documents("migration/vino/2021-07/network-template-secret.yaml")
    return secret["stringData"]["template"]


@pytest.mark.slow
def test_templates_give_what_go_gives(tmp_path):
    templates = [*TEMPLATES, upstreams_template()]
    (tmp_path / "templates").mkdir()
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: oracle, version: 1.0.0}")
    (tmp_path / "values.yaml").write_text(json.dumps(VALUES))
    for number, text in enumerate(templates):
        define = '{{ define "t%d" }}%s{{ end }}' % (number, text)  # noqa: UP031
        (tmp_path / f"templates/_{number}.tpl").write_text(define)
    lines = (f'- {{{{ include "t{n}" .Values | toJson }}}}\n' for n in range(len(templates)))
    (tmp_path / "templates/all.yaml").write_text("results:\n" + "".join(lines))
    done = helm("template", tmp_path)
    assert done.returncode == 0, done.stderr
    ours = [render(parse(text), Struct(VALUES)) for text in templates]
    assert ours == yaml.safe_load(done.stdout)["results"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('\n{{ env "HOME" }}', "line 2: env is not supported"),
        ("{{ .Txet }}", "no field Txet"),
        ("{{ .Text.__class__ }}", "no field __class__"),
        ('{{ index (dict) "a" }}', "no such value"),
        ("{{ $x }}", "undefined variable $x"),
        ("{{ if .Text }}", "if has no end"),
        ("{{ end }}", "unexpected end"),
        ("{{ .Text", "unclosed action"),
        ("{{ (.Text }}", "unclosed ("),
        ("{{ len 3 }}", "len cannot take"),
        ("{{ " + "(" * 999 + " }}", "nested too deeply"),
        ("{{ range $.Items }}" * 20 + "{{ end }}" * 20, "too much work"),
    ],
    ids=lambda value: value[:24],
)
def test_what_is_not_understood_is_an_error(text, words):
    with pytest.raises(TemplateError) as refused:
        render(parse(text), Struct(VALUES))
    assert words in str(refused.value)


@pytest.mark.slow
def test_the_faults_of_upstreams_template_do_not_reach_the_vm(rack):
    rack.put_secret("template", template=upstreams_template())
    servers = ["10.0.0.53", "10.0.0.54"]
    rack.apply(
        networks=[network(rack.octets, dns_servers=servers), network(rack.octets, "unused")],
        nodes=[vm_set(networkDataTemplate={"name": "template"})],
    )
    rack.ready()
    data = yaml.safe_load(rack.secret(f"{rack.host_name()}-network-data")["networkData"])
    assert [(one["id"], one["dns_nameservers"]) for one in data["networks"]] == [
        ("management", servers)
    ]
    assert data["links"][0]["mtu"] == 1500


@pytest.mark.slow
def test_output_that_yaml_cannot_read_stalls_the_vino_and_is_not_quoted(rack):
    rack.put_secret("template", template="mtu: !!int confidential")
    rack.apply(nodes=[vm_set(networkDataTemplate={"name": "template"})])
    vino = rack.reaches("Stalled", "its output is not valid YAML")
    assert "confidential" not in json.dumps(vino["status"])

"""The worker and the starter as an operator sees them: probes, logs, metrics and signals."""

import json
import re
import signal
import subprocess
from contextlib import suppress

import pytest
import requests
import yaml

from tests.support.files import ROOT
from tests.support.runs import http_get, metrics, port_of
from tests.support.waiting import eventually
from wherry_lab.base import free_port
from wherry_lab.guest import MIB
from wherry_lab.programs import install

ALERTS = ROOT / "deploy/wherry/alerts.yaml"
SERVICES = ("worker", "starter")


def probe(lab, service, path):
    return http_get(port_of(lab, service, "HEALTH"), path)


def total(text, name, *labels):
    samples = re.findall(rf"^{name}(\{{.*\}})? (\S+)$", text, re.M)
    return sum(float(value) for had, value in samples if all(one in had for one in labels))


def lines(lab, service):
    text = lab.process(service).log.read_text()
    return [json.loads(line) for line in text.splitlines() if line.startswith("{")]


def test_a_good_and_a_refused_import_show_in_metrics_and_logs(site):
    lab = site.lab
    before = metrics(lab)
    good, bad = site.start(site.vm()), site.start(site.vm(), virtualMachineName="absent")
    good.succeeds()
    bad.ends()

    def grew(name, *labels):
        now = metrics(lab)
        return total(now, name, *labels) - total(before, name, *labels)

    imports = 'workflow_type="ImportVirtualMachine"'
    for outcome in ("Running", "Failed"):
        eventually(lambda o=outcome: grew("wherry_runs_total", imports, f'outcome="{o}"') >= 1)
    assert grew("wherry_run_duration_seconds_bucket", imports, 'le="86400"') >= 2
    assert grew("wherry_import_downtime_seconds_bucket", 'le="86400"') >= 1
    assert grew("wherry_exported_bytes_total") >= 8 * MIB
    assert grew("wherry_served_bytes_total") >= MIB / 2
    assert grew("wherry_stalls_total", 'kind="VirtualMachineImport"') >= 1

    site.start(site.vm(cut=[0])).succeeds()
    for name in set(re.findall(r"wherry_\w+", ALERTS.read_text())):
        assert re.search(rf"^{name}\b", metrics(lab), re.M), name

    named = f"VirtualMachineImport {site.namespace}/{good.name}", good.status["workflowId"]
    for service in SERVICES:
        assert named in {(one.get("object"), one.get("workflowId")) for one in lines(lab, service)}


@pytest.mark.parametrize("service", SERVICES)
def test_a_working_service_is_alive_and_ready(lab, service):
    for path in ("/healthz", "/readyz"):
        eventually(lambda path=path: probe(lab, service, path).ok)


@pytest.mark.slow
def test_an_outage_makes_them_unready_but_not_dead(lab):
    lab.process("temporal").kill()
    for service in SERVICES:
        answer = probe(lab, service, "/readyz")
        assert (answer.status_code, answer.text) == (503, "Temporal does not answer\n")
        assert probe(lab, service, "/healthz").ok
    lab.start("temporal")
    for service in SERVICES:
        eventually(lambda service=service: probe(lab, service, "/readyz").ok)


@pytest.mark.slow
def test_sigterm_stops_both_cleanly_and_rolls_nothing_back(site):
    one = site.start(site.vm(hold=[0]))
    one.is_held(0)
    for service in SERVICES:
        site.lab.process(service).kill(signal.SIGTERM)
        assert lines(site.lab, service)[-1]["message"].startswith("stopped")
    one.assert_source_is("poweredOff")
    site.lab.vsphere.behave(one.vm.name, hold=[])
    site.lab.start(*SERVICES)
    one.succeeds()


@pytest.mark.long
@pytest.mark.slow
def test_prometheus_scrapes_the_worker_and_alerts_on_a_first_failure(site, tmp_path):
    worker = f"127.0.0.1:{port_of(site.lab, 'worker', 'METRICS')}"
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(ALERTS)],
        "scrape_configs": [{"job_name": "wherry", "static_configs": [{"targets": [worker]}]}],
    }
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
    port = free_port()
    command = [install("prometheus") / "bin/prometheus", f"--web.listen-address=127.0.0.1:{port}"]

    def alerts():
        with suppress(requests.RequestException):
            (group,) = http_get(port, "/api/v1/rules").json()["data"]["groups"]
            assert {rule["health"] for rule in group["rules"]} == {"ok"}
            states = {rule["name"]: rule["state"] for rule in group["rules"]}
            assert states["WherryRunFailed"] == states["WherryObjectStalled"] == "firing"
            return states["WherryNoWorker"] == "inactive"
        return False

    with subprocess.Popen(command, cwd=tmp_path) as prometheus:
        try:
            site.start(site.vm(), virtualMachineName="absent").ends()
            eventually(alerts)
        finally:
            prometheus.kill()

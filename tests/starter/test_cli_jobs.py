"""Starting, following and steering from the command line."""

import asyncio
import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress

import pytest
import yaml

from tests.support.migrations import UNMIGRATABLE
from tests.support.plans import Plan, wave
from tests.support.runs import assert_one_line_error, connect, wherry
from wherry.client import Wherry
from wherry_lab.kinds import IMPORT, VM


@pytest.fixture
def cli(lab, namespace):
    def run(*args, ok=True):
        scope = [] if args[0] == "evacuate" else ["-n", namespace]
        done = wherry(*args, *scope, env=lab.env)
        assert not ok or done.returncode == 0, done.stdout + done.stderr
        return done.stdout if ok else done

    return run


@pytest.mark.slow
def test_from_listing_to_dry_run_to_import(site, cli):
    vm, mute = site.vm(), site.vm(tools=False)
    rows = {line.split()[0]: line for line in cli("vms", "lab").splitlines()}
    assert rows[vm.name].split()[1:8] == ["/", "on", "2", "2.0", "GiB", "8.0", "MiB"]
    assert "VMware Tools is not running" in rows[mute.name]
    assert_one_line_error(cli("import", "lab", mute.name, "--dry-run", ok=False), "VMware Tools")
    assert site.api.list(IMPORT, site.namespace) == []

    printed = cli("import", "vmware/lab", vm.name, "--network", "VM Network=vlan")
    assert printed.endswith(f"{vm.name} is running\n")
    assert f"{site.lab.ui}/namespaces/default/workflows/import%2F{site.namespace}" in printed
    assert "\x1b" not in printed


@pytest.mark.slow
def test_a_terminal_gets_bars_and_ctrl_c_detaches(site, cli):
    vm = site.vm(hold=[0])
    assert "to be shut down" in cli("import", "lab", vm.name, "--dry-run")
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "starter.cli", "import", "lab", vm.name, "-n", site.namespace]
    env = os.environ | site.lab.env | {"TERM": "xterm", "COLUMNS": "120", "TTY_INTERACTIVE": "1"}
    # A shell's background job ignores SIGINT, and so would its children.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, env=env, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        seen = b""
        while b"disk 0 exported" not in seen:
            seen += os.read(ours, 4096)
        process.send_signal(signal.SIGINT)
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                seen += chunk
    os.close(ours)
    assert process.returncode == 130
    assert "━" in seen.decode()
    assert f"wherry status --follow import/{vm.name} -n {site.namespace}" in seen.decode()

    assert "is already there" in cli("import", "lab", vm.name, "--detach")
    assert "is running at the source" in cli("cancel", "-f", vm.name)
    assert_one_line_error(cli("cancel", vm.name, ok=False), "already ended")
    site.lab.vsphere.behave(vm.name, hold=[])
    assert cli("retry", "-f", f"import/{vm.name}").endswith("is running\n")
    assert_one_line_error(cli("retry", vm.name, ok=False), "succeeded")


@pytest.mark.slow
def test_objects_and_a_programs_runs_are_listed_and_steered(site, cli):
    async def start(vm):
        spec = site.spec(vm, gate={"requireApproval": True})
        return (await Wherry(await connect(site.lab)).import_vm(spec, namespace=site.namespace)).id

    run, vm = asyncio.run(start(site.vm())), site.vm("=1+" + site.namespace)
    plan = Plan(site, wave("all", vm), gate={"requireApproval": True})
    plan.says("waiting for approval")
    listed = {one["name"]: one for one in json.loads(cli("list", "-o", "json"))}
    assert {name for name in listed if site.namespace in listed[name].get("workflowId")} == {
        run,
        f"plan/{plan.name}",
    }
    assert site.namespace in cli("list", "-A")

    cli("plan", "pause", plan.name)
    cli("approve", plan.name)
    cli("approve", "-f", run)
    assert yaml.safe_load(cli("status", run, "-o", "yaml"))["result"]["outcome"] == "Running"
    assert ["State:", "Paused"] in map(str.split, cli("status", plan.name).splitlines())
    cli("plan", "resume", plan.name)
    assert cli("status", "-f", plan.name).endswith("1 VM has moved\n")
    assert f'"all","\'{vm.name}","","Succeeded"' in cli("plan", "report", plan.name, "-o", "csv")


@pytest.mark.slow
def test_migrate_and_evacuate(pool, cli):
    pool.add_vms("a")
    pool.add_vms("stuck", **UNMIGRATABLE)
    moves = json.loads(cli("evacuate", pool.nodes[0], "--dry-run", "-o", "json"))
    assert [move["to"] for move in moves] == ["any", None]
    assert pool.nodes[0] in cli("migrate", "a", "--dry-run")
    assert json.loads(cli("migrate", "a", "-o", "json"))["status"]["phase"] == "Succeeded"
    assert_one_line_error(cli("evacuate", pool.nodes[0], ok=False), "still on", "stuck")


def test_the_namespace_comes_from_the_context_and_names_are_completed(site, tmp_path):
    one = site.start(site.vm(), dryRun=True)
    config = yaml.safe_load((site.lab.directory / "kubeconfig").read_text())
    context = config["contexts"][0]["context"] | {"namespace": site.namespace}
    config["contexts"].append({"name": "other", "context": context})
    (tmp_path / "config").write_text(yaml.safe_dump(config))
    env = site.lab.env | {"KUBECONFIG": str(tmp_path / "config")}
    words = {"COMP_WORDS": "wherry status --context other imp", "COMP_CWORD": "4"}
    completed = wherry(env=env | words | {"_WHERRY_COMPLETE": "complete_bash"})
    assert completed.stdout.split() == [f"import/{one.name}"]
    assert_one_line_error(wherry("status", "x", "--context", "other", env=env), site.namespace)
    assert_one_line_error(wherry("list", "--context", "absent", env=env), "no context named")


@pytest.mark.slow
def test_an_import_whose_vm_is_gone_is_not_reported_as_running(site, cli):
    vm = site.vm()
    cli("import", "lab", vm.name)
    site.lab.kubectl("delete", "virtualmachines.kubevirt.io", vm.name, "-n", site.namespace)
    assert "but that VirtualMachine is gone" in cli("status", vm.name)
    assert_one_line_error(cli("status", "-f", vm.name, ok=False), "is gone")
    assert f"import/{vm.name}-2 created" in cli("import", "lab", vm.name)
    assert site.api.get(VM, site.namespace, vm.name)["status"]["ready"]


@pytest.mark.slow
def test_a_command_with_a_hold_does_not_join_an_import_that_has_none(site, cli):
    command = "import", "lab", site.vm().name, "--require-approval", "--detach"
    cli(*command)
    cli(*command, "--hold", "BeforeStart")
    holds = [one["spec"].get("hold", "") for one in site.api.list(IMPORT, site.namespace)]
    assert sorted(holds) == ["", "BeforeStart"]

"""The Python client and the documented workflow inputs."""

import os
import re
import subprocess
import sys

import pytest
from temporalio.client import Client

from tests.support.files import ROOT
from tests.support.machines import guest_spec
from tests.support.vino import node_pool
from tests.support.waiting import soon
from wherry.client import WORKFLOWS, RunFailed, Wherry, WherryError

PAGE = (ROOT / "docs/client.md").read_text()


@pytest.fixture
async def wherry(lab):
    """On a connection with the SDK's own converter, as a program would have."""
    return Wherry(await Client.connect(lab.env["TEMPORAL_ADDRESS"]))


def examples(language, site, vm):
    blocks = re.findall(rf"```{language}\n(.*?)```", PAGE, re.S)
    names = {"web-01": vm.name, "build-01": f"b-{vm.name}", '"default"': f'"{site.namespace}"'}
    return [re.sub("|".join(names), lambda found: names[found[0]], block) for block in blocks]


def run_in(lab, command, **options):
    path = f"{lab.directory / 'bin'}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | lab.env | {"PATH": path, "PYTHONPATH": str(ROOT)}
    return subprocess.run(command, env=env, capture_output=True, text=True, check=False, **options)


@pytest.mark.slow
def test_the_examples_run_beside_a_programs_own_modules_and_load_no_vendor_sdk(site, tmp_path):
    for name in ("workflows", "activities", "worker", "starter"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the program\\'s own module')")
    vm, printed = site.vm(), ""
    for example in examples("python", site, vm):
        (tmp_path / "main.py").write_text(f"{example}\nimport sys\nprint(*sys.modules)")
        done = run_in(site.lab, [sys.executable, "main.py"], cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        printed += done.stdout
    assert f"{vm.name} is Running after" in printed
    assert f"b-{vm.name} is running" in printed
    assert not {"pyVmomi", "openstack", "kubernetes"} & set(printed.split())
    assert f"b-{vm.name}" not in str(site.lab.state()["proxmox"]["guests"])


def test_the_temporal_command_starts_an_import_and_bad_input_fails_at_once(site):
    (example,) = examples("sh", site, site.vm())
    done = run_in(site.lab, ["sh", "-c", example])
    assert done.returncode == 0, done.stdout + done.stderr
    assert '"outcome":"DryRun"' in done.stdout
    done = run_in(site.lab, ["sh", "-c", example.replace("dryRun", "dryrun")])
    assert done.returncode != 0
    assert "spec.dryrun: Extra inputs" in done.stdout


@pytest.mark.parametrize(
    ("name", "given", "gives"), re.findall(r"^\| `([A-Z]\w+)` \| (.*) \| (.*) \|$", PAGE, re.M)
)
def test_each_documented_workflow_has_those_fields_and_refuses_nonsense(lab, name, given, gives):
    for model, cell in ((WORKFLOWS[name].input, given), (WORKFLOWS[name].result, gives)):
        known = {field.alias for field in getattr(model, "model_fields", {}).values()}
        assert set(re.findall(r"`(\w+)`", cell)) <= known
    command = ["temporal", "workflow", "execute", "-t", "wherry", "--type", name, "-i", "{}"]
    done = run_in(lab, [*command, "-o", "json"])
    assert done.returncode != 0
    assert "BadInput" in done.stdout


async def test_one_request_is_one_run_that_can_be_found_approved_followed_and_cancelled(
    site, wherry
):
    vm = site.vm(hold=[0])
    spec = site.spec(vm, gate={"requireApproval": True})
    run = await wherry.import_vm(spec, namespace=site.namespace)
    assert (await wherry.import_vm(spec, namespace=site.namespace)).id == run.id
    run = await wherry.attach(run.id)
    cancelled = False
    async for update in run.progress(0.1):
        if update.doing == ["waiting for approval"]:
            assert site.lab.vsphere.vm(vm.name)["powerState"] == "poweredOn"
            await run.approve()
        if update.transfers and not cancelled:
            # A transfer is shown before its download begins.
            await soon(lambda: site.lab.vsphere.vm(vm.name)["held"])
            assert update.transfers[0].total == vm.raws[0].stat().st_size
            await run.cancel()
            cancelled = True
    assert (update.state, update.reason) == ("Stalled", "Cancelled")
    assert "is running at the source" in update.message
    with pytest.raises(RunFailed, match="cancelled"):
        await (await wherry.import_vm(spec, namespace=site.namespace)).result()
    assert run.id in [one.id for one in await wherry.list(namespace=site.namespace)]
    assert site.lab.vsphere.vm(vm.name)["downloads"] == [1]


@pytest.mark.slow
async def test_the_same_request_resumes_a_terminated_run(site, wherry, temporal):
    vm = site.vm(hold=[0])
    run = await wherry.import_vm(site.spec(vm), namespace=site.namespace)
    await soon(lambda: site.lab.vsphere.vm(vm.name)["held"])
    await temporal.get_workflow_handle(run.id).terminate()
    with pytest.raises(RunFailed, match="terminated"):
        await run.result()
    site.lab.vsphere.behave(vm.name, hold=[])
    run = await wherry.import_vm(site.spec(vm), namespace=site.namespace)
    assert (await run.result()).outcome == "Running"


async def test_mistakes_are_named(wherry):
    with pytest.raises(WherryError, match=r"spec\.vmName: Field required"):
        await wherry.migrate({})
    with pytest.raises(WherryError, match=r"template\.core: Extra inputs"):
        spec = guest_spec("typo", template={"core": 4})
        await wherry.create_machine({"provider": "proxmox", "name": "typo", "spec": spec})
    with pytest.raises(WherryError, match="there is no run nothing"):
        await wherry.attach("nothing")


@pytest.mark.slow
async def test_a_finished_migration_is_repeated_only_on_request(pool, wherry):
    pool.add_vms("a")

    async def migrate(**again):
        run = await wherry.migrate({"vmName": "a"}, namespace=pool.namespace, **again)
        return await run.result()

    first = await migrate()
    assert await migrate() == first
    second = await migrate(again=True)
    assert second.source_node == first.target_node
    emptied = await (await wherry.evacuate({"nodeName": second.target_node})).result()
    assert (emptied.outcome, [vm.state for vm in emptied.vms]) == ("Evacuated", ["Moved"])


async def test_vino_is_deployed_and_removed(lab, namespace, wherry):
    with node_pool(lab, namespace) as nodes:
        run = await wherry.deploy_vino("vino", nodes.spec(), namespace=namespace)
        assert (await run.result()).ready_nodes > 0
        run = await wherry.remove_vino("vino", namespace=namespace)
        assert (await run.result()).outcome == "Removed"


async def test_a_different_request_for_a_busy_machine_is_refused(lab, namespace):
    unserved = Wherry(await Client.connect(lab.env["TEMPORAL_ADDRESS"]), task_queue=namespace)
    spec = {"name": namespace, "nodeName": "pve1", "template": {"name": "debian"}}
    machine = {"provider": "proxmox", "name": namespace, "spec": spec}
    run = await unserved.create_machine(machine)
    assert (await unserved.create_machine(machine)).id == run.id
    with pytest.raises(WherryError, match="busy with another CreateMachine"):
        await unserved.delete_machine(machine)
    await run.cancel()

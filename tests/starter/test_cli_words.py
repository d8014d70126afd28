"""What the command line and the Temporal UI say, in words that people can act on."""

import uuid

import pytest
from temporalio.client import WorkflowFailureError

from starter.cli.actions.outline import outline_rows
from starter.cli.actions.words import state_word
from tests.support.imports import Import
from tests.support.runs import assert_one_line_error, on_run, wherry
from tests.support.waiting import eventually
from wherry.contracts.imports import ResolvedImport
from wherry.contracts.sources import SourceAddress, SourceDisk, SourceNic, SourceVm
from wherry.imports.manifest import build_manifest, resolve_disks
from wherry.resources.imports import ImportSpec
from wherry_lab.kinds import IMPORT


@pytest.mark.parametrize(
    ("state", "reason", "word"),
    [
        ("Stalled", "Cancelled", "Cancelled"),
        ("Stalled", "RollbackFailed", "Failed"),
        ("Reconciling", "AtGate", "Waiting"),
        ("Reconciling", "HeldBeforeFinish", "Held"),
        ("Ready", "DryRunPassed", "Checked"),
        ("Ready", "Running", "Moved"),
    ],
)
def test_a_state_has_a_plain_word(state, reason, word):
    assert state_word(state, reason, "Moved") == word


def test_a_dry_run_shows_where_each_nic_goes():
    mapping = [{"sourceNetwork": "DMZ", "destinationNetwork": "vlan"}]
    source = {"kind": "VmwareSource", "name": "lab"}
    spec = ImportSpec(source_cluster=source, virtual_machine_name="db", network_mapping=mapping)
    nics = [SourceNic(network="Backup"), SourceNic(network="DMZ", mac="00:50:56:00:00:01")]
    disk = SourceDisk(id="1", name="one", capacity=2**30, used=1)
    hardware = {"cpus": 4, "cores_per_socket": 2, "memory_mib": 512, "firmware": "efi"}
    vm = SourceVm(id="1", name="db", disks=[disk], nics=nics, secure_boot=True, **hardware)
    disks = resolve_disks(vm, spec, "key")
    plan = ResolvedImport(
        namespace="ns",
        spec=spec,
        source=SourceAddress(namespace="ns", spec={}, **source),
        vm=vm,
        destination="Harvester",
        storage_class="fast",
        disks=disks,
        manifest=build_manifest(vm, spec, "ns", disks, "key")[0],
    ).outline()
    assert outline_rows(plan, spec, [])[2:8] == [
        ("CPU:", "4 vCPUs (sockets: 2, cores in each: 2)"),
        ("Memory:", "512.0 MiB"),
        ("Firmware:", "EFI, Secure Boot"),
        ("Disk:", "1.0 GiB on virtio, in fast"),
        ("NIC:", "DMZ -> ns/vlan, virtio, 00:50:56:00:00:01"),
        ("NIC:", "Backup -> the pod network, virtio, a new MAC"),
    ]


@pytest.mark.slow
def test_a_failed_run_says_how_things_are_left_and_a_resumed_one_keeps_its_times(site):
    one = site.start(site.vm(), hold="BeforeFinish")
    before = one.says("hold")
    one.terminate()
    eventually(lambda: one.run(lambda run: run.describe()).close_time is None)
    site.lab.kubectl("delete", "virtualmachines.kubevirt.io", one.vm.name, "-n", site.namespace)
    after = one.edit(hold=None).fails("TargetDeleted")
    for field in ("startTime", "shutdownTime", "bytesToCopy"):
        assert after[field] == before[field]
    assert "completionTime" in after.keys() - before.keys()
    with pytest.raises(WorkflowFailureError) as raised:
        on_run(site.lab, one.workflow_id, lambda run: run.result())
    failure = raised.value.cause.failure
    assert "is running at the source" in failure.message
    assert "these are kept" in failure.message
    assert (failure.stack_trace, failure.HasField("cause")) == ("", False)


@pytest.mark.slow
@pytest.mark.long
def test_a_hold_is_released_and_a_run_with_no_name_shows_its_vm(site, runs):
    def cli(*args):
        return wherry(*args, "-n", site.namespace, env=site.lab.env)

    vm, run_id = site.vm(), str(uuid.uuid4())
    request = {"namespace": site.namespace, "spec": site.spec(vm, dryRun=True)}
    start = runs.client.execute_workflow
    runs.do(start("ImportVirtualMachine", request, id=run_id, task_queue="wherry"))
    assert "The dry run passed" in cli("import", "lab", vm.name, "--dry-run").stdout

    cli("import", "lab", vm.name, "--hold", "beforefinish", "--label", "team=web", "--detach")
    one = Import(site.lab, site.api.get(IMPORT, site.namespace, vm.name), vm)
    one.says("hold")
    rows = {row[0]: row[1:] for row in map(str.split, cli("list").stdout.splitlines())}
    assert rows[f"import/{vm.name}"][0] == "Held"
    assert [rows[run_id][0], *rows[run_id][-2:]] == ["Checked", "ImportVirtualMachine", vm.name]
    assert cli("release", "-f", vm.name).stdout.endswith("is running\n")
    one.succeeds()
    assert_one_line_error(cli("migrate", "absent"), f"{site.namespace}/absent")
    assert not site.lab.kubectl("get", "livemigrations", "-n", site.namespace, "-o", "name")

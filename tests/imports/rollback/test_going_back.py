"""A finished import is taken back, from the command line and by a program, and imported again."""

import json
import os
import pty

import pytest
from temporalio.client import Client

from tests.support.imports import Import
from tests.support.openstack import ON_OPENSTACK, OpenstackSite
from tests.support.release import released
from tests.support.rollback import Rollback, imported
from tests.support.runs import assert_one_line_error, wherry
from tests.support.warm import start_warm
from wherry.client import Wherry, WherryError
from wherry_lab.kinds import IMPORT, PVC, VM

pytestmark = pytest.mark.slow


def cli(site, *args, **options):
    return wherry(*args, "-n", site.namespace, env=site.lab.env, **options)


def test_the_source_takes_over_and_the_vm_is_imported_again_beside_the_kept_volumes(site):
    site.lab.kubevirt.misbehave(site.namespace, "writes")
    vm = site.vm(disks=[{}, {}])
    one, rollback = imported(site, vm, gate={"requireApproval": True, "approved": True})
    status = one.status
    assert status["startTime"] <= status["shutdownTime"] <= status["completionTime"]
    assert status["bytesToCopy"] > 0
    one.edit(cancelled=True)
    assert "spec.rollback" in one.reports("AlreadyFinished")

    # As KubeVirt does for a dataVolumeTemplate.
    owner = {"apiVersion": VM.api_version, "kind": VM.kind, "name": vm.name}
    owners = [owner | {"uid": one.target["metadata"]["uid"]}]
    site.api.patch(PVC, site.namespace, one.claims[0], {"metadata": {"ownerReferences": owners}})
    site.lab.vsphere.rename(vm.name, f"zz-{vm.name}")
    done = cli(site, "rollback", one.name, input="")
    assert done.returncode == 0, done.stderr
    assert "does not return" in done.stderr
    assert rollback.succeeds() in done.stdout
    assert not site.api.get(PVC, site.namespace, rollback.claims[0])["metadata"].get(
        "ownerReferences"
    )

    site.lab.kubevirt.misbehave(site.namespace)
    site.lab.vsphere.rename(vm.name, vm.name)
    assert cli(site, "retry", one.name).returncode == 0
    again = Import(site.lab, site.api.get(IMPORT, site.namespace, one.name), vm)
    again.says("waiting for approval")
    again.assert_source_is("poweredOn")
    again.edit(gate={"approved": True}).succeeds()
    rollback.assert_volumes_kept()


@pytest.mark.long
def test_what_the_rollback_finds_off_stays_off_and_a_file_is_refused(site, ova_site):
    file = ova_site.start(ova_site.vm())
    never_ran, halted = site.start(site.vm(running=False)), site.start(site.vm(), leaveHalted=True)
    unfinished = site.start(site.vm(hold=[0]))
    rollbacks = [Rollback(one).ask() for one in (file, never_ran, halted) if one.ends()]
    unfinished.is_held(0)
    unfinished.edit(rollback=True).fails("Cancelled")
    unfinished.assert_rolled_back()
    assert "no VM to go back to" in rollbacks[0].fails("NoSourceVm")
    assert rollbacks[0].target_history() == ["on"]
    assert "is off, as it was before the import" in rollbacks[1].succeeds("poweredOff")
    rollbacks[2].succeeds()


@pytest.mark.long
def test_the_command_asks_on_a_terminal_and_fails_with_the_rollback(site):
    one, rollback = imported(site)
    ours, theirs = pty.openpty()
    os.write(ours, b"n\n")
    declined = cli(site, "rollback", one.name, stdin=theirs)
    assert declined.returncode == 1
    assert "back to the source?" in declined.stderr
    assert "rollback" not in one.obj["spec"]
    assert_one_line_error(cli(site, "rollback", one.name[:-1]), f"did you mean '{one.name}'")
    assert_one_line_error(cli(site, "rollback", one.name, "--wave", "a"), "not a plan")
    assert_one_line_error(cli(site, "cancel", one.name), "wherry rollback")

    site.lab.vsphere.behave(one.vm.name, power_on_fails=True)
    failed = cli(site, "rollback", one.name, "--yes", stdin=theirs)
    assert failed.returncode == 1
    assert rollback.fails("SourceNotStarted") in failed.stderr
    rollback.assert_target_runs()
    site.lab.vsphere.behave(one.vm.name, power_on_fails=False)
    os.write(ours, b"y\n")
    assert cli(site, "rollback", one.name, stdin=theirs).returncode == 0
    os.close(ours), os.close(theirs)
    rollback.succeeds()
    assert "Rolled back" in cli(site, "list").stdout
    listed = {job["name"]: job for job in json.loads(cli(site, "list", "-o", "json").stdout)}
    assert listed[f"import/{one.name}"]["state"] == "Stalled"


@pytest.mark.long
async def test_a_program_rolls_back_and_imports_again(site, runs):
    client = Wherry(await Client.connect(site.lab.env["TEMPORAL_ADDRESS"]))
    vm = site.vm()
    first = await client.import_vm(site.spec(vm), namespace=site.namespace)
    await first.result()
    rollback = await client.roll_back(first.id)
    (kept,) = (await rollback.result()).kept_volumes
    uid = site.api.get(PVC, site.namespace, kept)["metadata"]["uid"]
    assert site.lab.vsphere.vm(vm.name)["powerState"] == "poweredOn"
    assert site.api.list(VM, site.namespace) == []

    with pytest.raises(WherryError, match="again=True"):
        await client.import_vm(site.spec(vm), namespace=site.namespace)
    await (await client.import_vm(site.spec(vm), namespace=site.namespace, again=True)).result()
    before = site.lab.host.timeline()
    runs.reset(rollback.id, min)
    with pytest.raises(WherryError, match="is gone"):
        await rollback.result()
    assert site.lab.host.timeline() == before
    assert site.api.get(PVC, site.namespace, kept)["metadata"]["uid"] == uid
    assert await client.is_rolled_back(first.id)


@pytest.mark.long
def test_a_warm_import_is_rolled_back_and_its_claims_do_not_block_the_next(site):
    one = start_warm(site, site.vm())
    one.shows(inSync=True)
    assert "shutdownTime" not in one.status
    status = one.edit(gate={"approved": True}).ends()["status"]
    assert status["startTime"] <= status["shutdownTime"] <= status["completionTime"]
    rollback = Rollback(one)
    rollback.ask().succeeds()
    site.start(one.vm, transfer="Direct").succeeds()
    rollback.assert_volumes_kept()


@pytest.mark.long
def test_an_import_of_the_first_release_is_rolled_back_only_to_the_same_vm(site):
    with released(site.lab, "worker", "starter"):
        one, rollback = imported(site)
    assert "origin" not in one.status
    name = one.vm.name
    site.lab.vsphere.rename(name, f"old-{name}")
    impostor = site.vm(running=False)
    site.lab.vsphere.rename(impostor.name, name)
    assert "another VM has taken the name" in rollback.ask().fails("SourceChanged")
    site.lab.vsphere.remove_vm(impostor.name)
    site.lab.vsphere.rename(name, name)
    rollback.ask().succeeds()
    one.assert_never_together()


@pytest.mark.parametrize("boot", [pytest.param("image", marks=[*ON_OPENSTACK, pytest.mark.long])])
def test_a_server_of_openstack_takes_over_again(lab, namespace, tmp_path, boot):
    site = OpenstackSite(lab, namespace, tmp_path).connect()
    one, rollback = imported(site, site.vm(boot=boot))
    rollback.ask().succeeds()
    one.assert_never_together()

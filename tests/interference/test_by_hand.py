"""People who start, stop, remove or import a VM while wherry is at it."""

import base64
import json
import re
import shutil

import pytest

from tests.support.imports import SourceVm
from tests.support.runs import metrics
from tests.support.waiting import eventually
from wherry.imports.journal import import_key
from wherry_lab.kinds import NAMESPACE, PVC, SECRET, VM

pytestmark = pytest.mark.slow


def held(site, point, **spec):
    one = site.start(site.vm(), hold=point, **spec)
    one.says("the hold on")
    return one


def test_a_copy_whose_source_is_gone_is_started(site):
    one = held(site, "BeforeStart")
    site.lab.vsphere.remove_vm(one.vm.name)
    assert one.edit(hold=None).ends()["status"]["importStatus"] == "virtualMachineRunning"
    one.assert_same_bytes()


@pytest.mark.parametrize("point", ["BeforeStart", "BeforeFinish"])
def test_a_rollback_keeps_the_only_copy(site, point):
    one = held(site, point)
    site.lab.vsphere.remove_vm(one.vm.name)
    assert "the only whole copy" in one.edit(cancelled=True).fails("Cancelled")["message"]
    assert bool(one.target["status"].get("ready")) == (point == "BeforeFinish")
    one.assert_same_bytes()


def test_a_spool_that_is_the_only_copy_outlives_its_import(site):
    site.lab.harvester.hold(site.namespace)
    one = site.start(site.vm())
    one.reaches("diskImageSubmitted")
    site.lab.vsphere.remove_vm(one.vm.name)
    assert "stays until you delete it" in one.edit(cancelled=True).reports("LastCopyKept")
    one.delete().is_gone()
    spool = site.lab.directory / "spools/worker"
    (orphan := spool / ("0" * 16)).mkdir()
    eventually(lambda: not orphan.exists())
    assert list((spool / one.key).glob("*/sealed.json"))
    shutil.rmtree(spool / one.key)


@pytest.mark.parametrize(
    "spec", [{"hold": "BeforeFinish"}, {"hold": "BeforeStart", "leaveHalted": True}]
)
def test_a_vm_that_was_deleted_during_a_hold_is_no_success(site, spec):
    one = held(site, spec.pop("hold"), **spec)
    site.api.delete(VM, site.namespace, one.vm.name)
    one.edit(hold=None).fails("TargetDeleted")
    one.assert_source_is("poweredOn")
    one.assert_never_together()


def test_a_vm_that_was_stopped_during_a_hold_is_no_success(site):
    one = held(site, "BeforeFinish")
    site.api.patch(VM, site.namespace, one.vm.name, {"spec": {"runStrategy": "Halted"}})
    one.edit(hold=None).fails("TargetStopped")
    one.assert_rolled_back(volumes=1)


def test_when_both_run_nothing_is_changed_and_a_person_is_asked(site):
    one = held(site, "BeforeFinish")
    site.lab.vsphere.switch(one.vm.name, "poweredOn")
    assert "stop one of them" in one.edit(hold=None).fails("BothRunning")["message"]
    assert one.target["status"]["ready"] and one.source["powerState"] == "poweredOn"


def test_a_halted_copy_is_made_anew_if_its_source_ran_during_the_hold(site):
    one = held(site, "BeforeStart", leaveHalted=True)
    raw, file = site.disk()
    site.lab.vsphere.switch(one.vm.name, "poweredOn")
    site.lab.vsphere.switch(one.vm.name, "poweredOff", [{"file": file}])
    one.vm = SourceVm(one.vm.name, [raw])
    assert "halted" in one.edit(hold=None).ends()["status"]["message"]
    eventually(lambda: one.made(PVC)[0]["status"]["phase"] == "Bound")
    one.assert_same_bytes()


def test_a_vm_is_imported_a_second_time_only_on_request(site):
    vm = site.vm()
    site.start(vm, networkMapping=[]).succeeds()
    refused = site.start(vm, targetName="again")
    status = refused.fails("AlreadyImported", "virtualMachineImportInvalid")
    assert f"{site.namespace}/{vm.name}" in status["message"]
    assert refused.edit(allowSecondCopy=True).ends()["status"]["message"] == "again is running"


def test_an_import_whose_claim_was_deleted_is_not_robbed_of_a_source_that_it_has_shut_down(site):
    one = site.start(site.vm(hold=[0]), networkMapping=[])
    one.is_held(0)
    site.delete_locks()
    second = site.start(one.vm, networkMapping=[], targetName="again")
    assert (
        "another import has shut"
        in second.fails("AlreadyBeingImported", "virtualMachineImportInvalid")["message"]
    )
    one.edit(cancelled=True).fails("Cancelled")
    one.assert_source_is("poweredOn")


def test_a_new_password_is_enough_to_roll_back_when_the_namespace_is_deleted(bare_site):
    site = bare_site

    def set_password(password):
        site.lab.vsphere.set_password(site.namespace, password)
        site.secret["stringData"] |= {"username": site.namespace, "password": password}
        site.connect()

    set_password("old")
    one = site.start(site.vm(hold=[0]))
    one.is_held(0)
    refused = site.lab.vsphere.logins()["refused"]
    typo = {"data": {"password": base64.b64encode(b"mistyped").decode()}}
    site.api.patch(SECRET, site.namespace, site.secret["metadata"]["name"], typo)
    eventually(lambda: site.lab.vsphere.logins()["refused"] > refused)
    assert one.journal["credentials"]["password"] == "old"
    set_password("new")
    eventually(lambda: one.journal["credentials"]["password"] == "new")
    site.api.delete(NAMESPACE, None, site.namespace)
    one.is_gone()
    one.assert_rolled_back()


def test_a_source_that_is_off_is_counted_and_comes_back_when_its_time_is_up(site):
    def sources_off():
        return int(re.search(r"^wherry_sources_off\S* (\d+)", metrics(site.lab), re.M)[1])

    before = sources_off()
    one = site.start(site.vm(hold=[0]), timeouts={"sourceOffSeconds": 10}, onFailure="Keep")
    eventually(lambda: sources_off() > before)
    one.fails("SourceOffTooLong")
    one.assert_rolled_back()
    eventually(lambda: sources_off() <= before)


def test_a_vm_that_came_up_while_no_worker_ran_is_not_rolled_back_as_too_late(site):
    site.lab.kubevirt.misbehave(site.namespace, "never-ready")
    one = site.start(site.vm(), timeouts={"sourceOffSeconds": 40})
    eventually(lambda: [vm for vm in one.made(VM) if vm["spec"]["runStrategy"] != "Halted"])
    site.lab.process("worker").kill()
    site.lab.kubevirt.misbehave(site.namespace)

    def time_is_up():
        events = one.run(lambda run: run.fetch_history()).events
        return any(event.HasField("timer_fired_event_attributes") for event in events)

    eventually(lambda: one.target["status"].get("ready") and time_is_up(), pause=1)
    site.lab.start("worker")
    one.succeeds()


def test_a_resumed_import_does_not_wait_for_a_slot_past_its_time(bare_site):
    site = bare_site.connect(maxConcurrentExports=1)
    one = held(site, "BeforeStart", timeouts={"sourceOffSeconds": 30})
    other = site.start(site.vm(hold=[0]))
    other.is_held(0)
    one.terminate()
    one.fails("SourceOffTooLong")
    one.assert_source_is("poweredOn")
    other.delete().is_gone()


def test_a_source_that_is_switched_off_as_soon_as_it_is_back_stays_off(site):
    one = site.start(site.vm(hold=[0], stays_on=False))
    one.is_held(0)
    assert "is off again" in one.edit(cancelled=True).fails("Cancelled")["message"]
    assert one.history()[-3:] == ["shut down", "on", "switched off by hand"]


def test_power_is_never_cut_if_the_import_says_so(site):
    spec = {"onShutdownTimeout": "Fail", "gracefulShutdownTimeoutSeconds": 1}
    one = site.start(site.vm(shutdown="ignored"), **spec)
    one.fails("ShutdownTimedOut")
    assert one.history() == ["on", "asked to shut down"]
    one.assert_rolled_back()


def test_an_import_outlives_the_spools_folder(site):
    one = site.start(site.vm(hold=[0]))
    one.is_held(0)
    spool = site.lab.directory / "spools/worker"
    identity = (spool / "worker-id").read_text()
    shutil.rmtree(spool)
    site.lab.vsphere.behave(one.vm.name, hold=[])
    one.succeeds()
    (spool / "worker-id").write_text(identity)


def test_a_journal_goes_when_temporal_has_forgotten_its_run_unless_the_source_is_off(site):
    one = site.start(site.vm(), paused=True)
    one.says("spec.paused")

    def orphan(key, **fields):
        journal = json.dumps(one.journal | {"workflowId": key, **fields})
        metadata = {"namespace": "wherry-system", "name": f"wherry-import-{import_key(key)}"}
        metadata["labels"] = {"wherry.dev/owner": import_key(key)}
        site.api.create(SECRET, {"metadata": metadata, "stringData": {"journal.json": journal}})
        return SECRET, "wherry-system", metadata["name"]

    off = orphan(f"{site.namespace}/off", shutdownAskedAt="2020-01-01T00:00:00Z")
    for turn in range(2):
        untouched = orphan(f"{site.namespace}/{turn}")
        eventually(lambda untouched=untouched: site.api.get(*untouched) is None)
    assert site.api.get(*off) and one.journal
    site.api.delete(*off)
    one.delete().is_gone()

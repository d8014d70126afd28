from contextlib import suppress

from temporalio.service import RPCError

from tests.crash.scenarios import scenario, scenario_on_request
from tests.crash.scenarios.imports import site_of
from tests.support.objects import holds
from tests.support.plans import Plan, wave
from tests.support.rollback import Rollback
from tests.support.waiting import eventually


@scenario
def an_all_or_nothing_plan(stage):
    site = site_of(stage)
    vms = [site.vm(host=stage.tag) for _ in range(2)]
    gate = {"requireApproval": True, "notBefore": "2020-01-01T00:00:00Z"}
    plan = Plan(site, wave("db", *vms, allOrNothing=True), gate=gate)

    def approve():
        # Again and again: a signal is lost if its run is terminated before recording it.
        if plan.status.get("phase") == "AtGate":
            with suppress(RPCError, RuntimeError):
                plan.run(lambda run: run.signal("approve"))
        return plan.obj["spec"]["gate"].get("approved") or holds(plan.obj, "Stalled")

    eventually(approve)
    status = plan.ends()
    assert status["phase"] == "Succeeded" or stage.may_be_cancelled, status
    for vm in (vm for vm in vms if vm.name in plan.imports()):
        one = plan.import_of(vm)
        eventually(lambda one=one: not one.obj["metadata"].get("finalizers"))
        if one.status.get("importStatus") == "virtualMachineRunning":
            one.succeeds()
        else:
            assert status["phase"] != "Succeeded"
            one.assert_rolled_back(volumes=one.used_volumes())


@scenario_on_request
def a_plan_that_is_paused_and_taken_back(stage):
    site = site_of(stage)
    vms = first, _ = site.vm(host=stage.tag, hold=[0]), site.vm(host=stage.tag)
    plan = Plan(site, wave("db", *vms, allOrNothing=True), concurrency=1)
    plan.says("importing wave db")
    plan.import_of(first).is_held(0)
    plan.edit(paused=True).says("no VM is down")
    assert {stage.lab.vsphere.vm(vm.name)["powerState"] for vm in vms} == {"poweredOn"}

    stage.lab.vsphere.behave(first.name, hold=[])
    plan.edit(paused=None).ends("Succeeded")
    rollbacks = [Rollback(plan.import_of(vm)) for vm in vms]
    plan.edit(rollback=True).ends("RolledBack")
    for rollback in rollbacks:
        rollback.succeeds()
        rollback.one.assert_never_together()

"""Runs that are reset, and workers that wake from a long freeze."""

import asyncio
from contextlib import closing

import pytest

from tests.interference.disasters import Disasters
from tests.interference.search import lab_of_two_workers
from tests.support.imports import Site
from tests.support.machines import guest_spec, nutanix_spec, unique
from tests.support.operator import Runs
from tests.support.runs import extra_service
from tests.support.waiting import eventually
from wherry.client import Wherry
from wherry_lab.kinds import IMAGE, NAMESPACE, PVC, VM

pytestmark = pytest.mark.slow


def reset_to_each_task(runs, workflow_id, and_then=lambda: None):
    first = runs.describe(workflow_id).run_id
    tasks = runs.tasks(workflow_id)
    assert len(tasks) > 1
    for task in tasks:
        assert runs.reset_to(workflow_id, first, task)
        and_then()
        eventually(lambda: not runs.is_open(workflow_id))


@pytest.mark.parametrize("cancelled", [False, True])
def test_a_finished_import_stays_finished_wherever_it_is_reset_to(site, runs, cancelled):
    one = site.start(site.vm())
    status, history, uid = one.succeeds(), one.history(), one.target["metadata"]["uid"]
    reset_to_each_task(runs, one.workflow_id, lambda: cancelled and runs.cancel(one.workflow_id))
    assert (one.succeeds(), one.history(), one.target["metadata"]["uid"]) == (status, history, uid)


def test_a_cancelled_import_stays_cancelled_wherever_it_is_reset_to(site, runs):
    one = site.start(site.vm(hold=[0]))
    one.is_held(0)
    status, history = one.edit(cancelled=True).fails("Cancelled"), one.history()
    reset_to_each_task(runs, one.workflow_id)
    assert (one.status, one.history()) == (status, history)
    one.assert_rolled_back()


def test_restoring_temporal_to_the_middle_of_finished_imports_changes_nothing(tmp_path):
    with lab_of_two_workers() as lab, closing(Runs(lab)) as runs:
        lab.api.create(NAMESPACE, {"metadata": {"name": "restored"}})
        site, disasters = Site(lab, "restored", tmp_path).connect(), Disasters(lab)
        imports = [site.start(site.vm(hold=[0])) for _ in range(3)]
        for one in imports:
            one.is_held(0)
        disasters.back_up_temporal()
        for one in imports:
            lab.vsphere.behave(one.vm.name, hold=[])
        results = [one.succeeds() for one in imports]
        disasters.restore_temporal()
        for one in imports:
            eventually(lambda one=one: runs.describe(one.workflow_id).status.name == "FAILED")
        assert [one.succeeds() for one in imports] == results


@pytest.mark.long
def test_a_thawed_worker_does_not_start_the_source_beside_a_later_import(site):
    lab, disasters = site.lab, Disasters(site.lab)
    first = site.start(site.vm(shutdown="held"))
    first.says("to shut down")
    first.edit(cancelled=True).reports("RollingBack")
    first.says("to shut down")
    disasters.freeze("worker")
    try:
        with extra_service(lab, "worker-2"):
            lab.vsphere.behave(first.vm.name, shutdown="prompt")
            first.fails("Cancelled")
            second = site.start(first.vm)
            second.ends()
            logins = lab.vsphere.logins()["open"]
    finally:
        disasters.thaw()
    # The frozen attempt logs out when it ends.
    eventually(lambda: lab.vsphere.logins()["open"] < logins)
    second.succeeds()


@pytest.mark.parametrize("provider", ["proxmox", "nutanix"])
def test_a_programs_machine_is_neither_doubled_nor_destroyed(lab, runs, provider):
    name, wherry = unique("kept"), Wherry(runs.client)
    spec = guest_spec(name) if provider == "proxmox" else nutanix_spec()
    given = {"provider": provider, "name": name, "namespace": "default", "spec": spec}

    async def see_through(request):
        run = await request(given)
        return run.id, await asyncio.wait_for(run.result(), 200)

    def count():
        return len(lab.proxmox.guests(name) + lab.nutanix.vms(name))

    lab.nutanix.misbehave(list_lag=3600)
    workflow_id, vm = runs.do(see_through(wherry.create_machine))
    reset_to_each_task(runs, workflow_id, lambda: runs.cancel(workflow_id))
    assert (runs.do(see_through(wherry.create_machine))[1].id, count()) == (vm.id, 1)
    runs.do(see_through(wherry.delete_machine))
    assert count() == 0


def test_a_finished_evacuation_does_not_cordon_its_node_again(pool, runs):
    pool.add_vms("vm")
    request = pool.evacuate()
    status = request.ends("Succeeded")
    pool.lab.kubectl("uncordon", pool.nodes[0])
    reset_to_each_task(runs, request.workflow_id)
    assert request.status == status and not pool.is_cordoned(pool.nodes[0])
    assert pool.has_moved("vm") and pool.guest("vm")["sends"] == 1


def test_a_terminated_move_of_an_evacuation_is_taken_up_again(pool, runs):
    pool.evacuate_and_terminate_the_move("vm", runs).ends("Succeeded")
    assert pool.has_moved("vm") and pool.guest("vm")["sends"] == 1


def test_a_run_that_is_reset_after_its_import_and_its_vm_were_deleted_ends(site, runs):
    one = site.start(site.vm())
    one.succeeds()
    workflow_id = one.workflow_id
    one.delete().is_gone()
    site.api.delete(VM, site.namespace, one.vm.name)
    eventually(lambda: not site.api.get(VM, site.namespace, one.vm.name))
    runs.reset_to_before(workflow_id, "ClaimSource")
    eventually(lambda: runs.describe(workflow_id).status.name == "FAILED", patience=45)


def test_an_image_that_is_gone_when_the_vm_is_created_starts_the_rollback(site, runs):
    one = site.start(site.vm(), hold="BeforeStart")
    one.says("the hold on")
    for kind in (VM, PVC, IMAGE):
        (made,) = site.api.list(kind, site.namespace)
        site.api.delete(kind, site.namespace, made["metadata"]["name"])
        eventually(lambda kind=kind: not site.api.list(kind, site.namespace))
    runs.reset_to_before(one.workflow_id, "CreateTarget")
    one.fails("VolumeFailed")
    assert one.source["powerState"] == "poweredOn"

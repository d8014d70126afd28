"""A rollback keeps the promise whatever people, and stale histories, do to it."""

import pytest

from activities.imports.rollback.look import PATIENCE
from tests.support.objects import holds
from tests.support.rollback import imported
from tests.support.waiting import eventually
from wherry_lab.kinds import SECRET, VM, VMWARE_SOURCE

pytestmark = [pytest.mark.slow, pytest.mark.long]


def set_strategy(one, strategy):
    one.api.patch(VM, one.namespace, one.vm.name, {"spec": {"runStrategy": strategy}})


def attempt(runs, rollback):
    pending = runs.describe(rollback.workflow_id).raw_description.pending_activities
    return max((activity.attempt for activity in pending), default=0)


def test_all_that_can_be_checked_is_checked_before_the_halt(site):
    one, rollback = imported(site)
    spec = one.target["spec"]
    metadata = {"namespace": site.namespace, "name": "clone"}
    spec["template"]["spec"] |= {"volumes": [], "networks": []}
    spec["template"]["spec"]["domain"]["devices"] = {}
    site.api.create(VM, {"metadata": metadata, "spec": spec})
    assert "/clone may be a copy" in rollback.ask().fails("AlreadyImported")
    site.api.delete(VM, site.namespace, "clone")

    site.api.delete(VMWARE_SOURCE, site.namespace, "lab")
    assert "to be created" in rollback.ask().fails("SourceNotReady")
    site.connect()
    eventually(lambda: holds(site.api.get(VMWARE_SOURCE, site.namespace, "lab"), "Ready"))
    site.lab.vsphere.remove_vm(one.vm.name)
    assert "nothing was changed" in rollback.ask().fails("SourceVmNotFound")
    assert rollback.target_history() == ["on"]


def test_it_goes_on_when_it_is_terminated_withdrawn_and_deleted_with_its_source(site, runs):
    one, rollback = imported(site)
    rollback.ask_and_stall()
    assert one.condition("Ready")["reason"] == "RollingBack"
    runs.cancel(rollback.workflow_id)
    runs.terminate(rollback.workflow_id)
    site.api.delete(VMWARE_SOURCE, site.namespace, "lab")
    site.api.delete(SECRET, site.namespace, site.secret["metadata"]["name"])
    one.edit(rollback=None).delete()
    one.assert_source_is("poweredOff")
    rollback.go_on()
    one.is_gone()
    rollback.assert_done()
    one.assert_never_together()


def test_the_new_vm_runs_on_if_someone_starts_it_or_the_source_goes(site):
    one, rollback = imported(site)
    rollback.ask_and_stall()
    set_strategy(one, "RerunOnFailure")
    eventually(lambda: "to stop" not in one.status["message"])
    rollback.go_on().fails("TargetRestarted")
    eventually(lambda: rollback.target_history() == ["on", "off", "on"])
    one.assert_source_is("poweredOff")

    rollback.ask_and_stall()
    site.lab.vsphere.remove_vm(one.vm.name)
    assert "is running" in rollback.go_on().fails("SourceVmNotFound")
    rollback.assert_target_runs()


def test_neither_vm_starts_while_the_source_cannot_be_seen(site, runs):
    _, rollback = imported(site)
    rollback.ask_and_stall()
    site.lab.vsphere.outage(True)
    rollback.go_on()
    # More failures than would make it give up before the halt.
    eventually(lambda: attempt(runs, rollback) > PATIENCE + 1)
    assert rollback.target_history() == ["on", "off"]
    site.lab.vsphere.outage(False)
    rollback.succeeds()


def test_the_source_starts_if_someone_deletes_the_new_vm(site):
    (before, first), (midway, second) = imported(site), imported(site)
    site.api.delete(VM, site.namespace, before.vm.name)
    stranger = {"metadata": {"namespace": site.namespace, "name": before.vm.name}}
    template = {"spec": {"domain": {"devices": {}, "memory": {"guest": "1Gi"}}}}
    eventually(lambda: first.target_history() == ["on", "off"])
    made = site.api.create(VM, stranger | {"spec": {"runStrategy": "Halted", "template": template}})
    first.ask().succeeds()
    now = site.api.get(VM, site.namespace, before.vm.name)["metadata"]
    assert (now["uid"], now["generation"]) == (made["metadata"]["uid"], 1)

    second.ask_and_stall()
    site.api.delete(VM, site.namespace, midway.vm.name)
    second.go_on().succeeds()
    for one in (before, midway):
        one.assert_never_together()


def test_a_source_that_someone_has_started_is_left_running_alone(site):
    one, rollback = imported(site)
    site.lab.vsphere.switch(one.vm.name, "poweredOn")
    rollback.ask().succeeds()


def test_without_its_journal_it_changes_nothing_and_can_be_asked_again(site):
    one, rollback = imported(site)
    rollback.ask_and_stall()
    site.api.delete(SECRET, "wherry-system", rollback.journal)
    rollback.go_on()
    assert rollback.ends()["status"]["message"].endswith("one of the VMs runs")
    one.assert_source_is("poweredOff")
    rollback.ask().succeeds()


def test_no_reset_of_an_old_rollback_or_import_touches_a_later_import(site, runs):
    one, rollback = imported(site)
    rollback.ask().succeeds()
    eventually(lambda: not runs.is_open(rollback.workflow_id))
    later = site.start(one.vm)
    later.succeeds()
    timeline, status = site.lab.host.timeline(), one.status
    for workflow_id, every in ((rollback.workflow_id, 1), (one.workflow_id, 4)):
        first = runs.describe(workflow_id).run_id
        for point in runs.tasks(workflow_id)[::every]:
            assert runs.reset_to(workflow_id, first, point)
            eventually(lambda: not runs.is_open(workflow_id))  # noqa: B023
    assert site.lab.host.timeline() == timeline
    assert one.status == status
    assert not one.obj["metadata"].get("finalizers")
    later.succeeds()
    rollback.assert_volumes_kept()

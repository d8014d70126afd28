"""This checkout and a real install of the last release, each reading what the other wrote."""

import json

import pytest
from temporalio.api.enums.v1 import EventType

from tests.support.plans import Plan, wave
from tests.support.release import RELEASE, released, run_current, run_released
from tests.support.runs import extra_service
from tests.support.waiting import eventually
from wherry_lab.kinds import VM

pytestmark = pytest.mark.slow

PROGRAM = """
import asyncio, json, sys
from wherry.client import Wherry

async def main(namespace, spec):
    run = await (await Wherry.connect()).import_vm(json.loads(spec), namespace=namespace)
    print(json.dumps([run.id, (await run.result()).wire()]))

asyncio.run(main(*sys.argv[1:]))
"""


def halfway(site, **spec):
    one = site.start(site.vm(disks=[{}, {}], hold=[0], host=site.namespace), **spec)
    one.is_held(0)
    one.has_exported(1)
    return one


def finish_one_and_roll_back_two(finished, deleted, resumed):
    """`resumed` has only its journal to go by."""
    resumed.terminate()
    for one in (deleted, resumed):
        one.delete()
    finished.lab.vsphere.behave(finished.vm.name, hold=[])
    finished.succeeds()
    assert finished.source["downloads"] == [2, 1]
    for one in (deleted, resumed):
        one.is_gone()
        one.assert_rolled_back()


def test_the_release_is_not_this_checkout(lab):
    where = run_released(lab, "-c", "import wherry; print(wherry.__file__)")
    assert f"release-{RELEASE}" in where


def test_after_a_downgrade_the_release_finishes_and_rolls_back_our_imports(site):
    imports = [halfway(site, timeouts={"bootSeconds": 500}) for _ in range(3)]
    spec = imports[0].journal["plan"]["spec"]
    assert spec.keys() == {"virtualMachineName", "sourceCluster", "networkMapping", "timeouts"}
    assert spec["timeouts"] == {"bootSeconds": 500}
    with released(site.lab, "worker"):
        finish_one_and_roll_back_two(*imports)


def test_after_an_upgrade_we_finish_and_roll_back_the_releases_imports(site):
    with released(site.lab, "worker", "starter"):
        imports = [halfway(site) for _ in range(3)]
        assert "dryRun" in imports[0].journal["plan"]["spec"]
    finish_one_and_roll_back_two(*imports)


def test_workers_of_both_versions_share_imports(site):
    with extra_service(site.lab, "worker-2"), released(site.lab, "worker"):
        imports = [site.start(site.vm(disks=[{}, {}], host=site.namespace)) for _ in range(6)]
        for one in imports:
            one.succeeds()
    workers = set()
    for one in imports:
        for event in one.run(lambda run: run.fetch_history()).events:
            assert event.event_type != EventType.EVENT_TYPE_WORKFLOW_EXECUTION_FAILED
            workers.add(event.activity_task_started_event_attributes.identity)
    assert len(workers - {""}) == 2


@pytest.mark.long
def test_workers_of_both_versions_report_the_findings_of_a_failed_preflight(site):
    with extra_service(site.lab, "worker-2"), released(site.lab, "worker"):
        imports = [site.start(site.vm(), storageClass="absent") for _ in range(10)]
        for one in imports:
            findings = one.is_refused("StorageClassNotFound")["findings"]
            assert findings[0]["reason"] == "StorageClassNotFound"
    events = [event for one in imports for event in one.run(lambda run: run.fetch_history()).events]
    # Only our activity fails. The release's returns its findings.
    ends = {EventType.EVENT_TYPE_ACTIVITY_TASK_FAILED, EventType.EVENT_TYPE_ACTIVITY_TASK_COMPLETED}
    assert ends <= {event.event_type for event in events}


def test_the_releases_client_reads_our_results_and_names_the_same_run(site):
    dry, real = (site.spec(site.vm(), dryRun=dry_run) for dry_run in (True, False))
    _, result = json.loads(run_released(site.lab, "-c", PROGRAM, site.namespace, json.dumps(dry)))
    assert (result["outcome"], result["plan"]["spec"]["dryRun"]) == ("DryRun", True)
    asked = "-c", PROGRAM, site.namespace, json.dumps(real)
    theirs = json.loads(run_released(site.lab, *asked))
    assert theirs[1]["outcome"] == "Running"
    assert json.loads(run_current(site.lab, *asked)) == theirs


def test_our_client_starts_an_import_on_the_releases_worker(site):
    vm = site.vm()
    with released(site.lab, "worker"):
        run_current(site.lab, "-c", PROGRAM, site.namespace, json.dumps(site.spec(vm)))
    assert site.api.get(VM, site.namespace, vm.name)["status"]["ready"]


def test_a_journal_from_a_later_release_is_kept_whole_and_is_enough_to_roll_back(site):
    one = halfway(site)
    site.lab.process("worker").kill()
    plan = one.journal["plan"]
    plan["spec"]["yetToCome"] = True
    one.edit_journal(plan=plan)
    one.terminate()
    site.lab.start("worker")
    one.says("needs a newer worker")
    site.lab.vsphere.behave(one.vm.name, power_on_fails=True)
    one.delete()
    assert eventually(lambda: "failure" in one.journal) and one.journal["plan"] == plan
    site.lab.vsphere.behave(one.vm.name, power_on_fails=False)
    one.is_gone()
    one.assert_rolled_back()


def test_a_plan_that_the_release_left_open_finishes(site):
    copied, slow, later = site.vm(), site.vm(hold=[0]), site.vm()
    waves = wave("db", copied, slow, allOrNothing=True), wave("app", later)
    with released(site.lab, "worker", "starter"):
        plan = Plan(site, *waves, gate={"requireApproval": True, "approved": True})
        plan.import_of(copied).says("the hold on")
        plan.import_of(slow).is_held(0)
    site.lab.vsphere.behave(slow.name, hold=[])
    plan.ends("Succeeded")
    for vm in (copied, slow, later):
        plan.import_of(vm).succeeds()
